/* Lookups, and what follows a miss: a wait, a computation or a stale value. */
#include "php_sekali.h"

/* Copying this much again is cheaper than guarding an allocation against a fatal error. */
enum { SMALL_VALUE_BYTES = 1024 };

/* One lookup. A small hit lands in `small`, any other straight in the string that is returned. */
struct lookup {
    sekali_value value;
    zend_string *large;
    const struct ext_call *call;
    zval *result;
    double waited_seconds;
    bool bailed_out; /* a fatal error was stopped, to be raised once the library has returned */
    char small[SMALL_VALUE_BYTES + 1]; /* the unserializer wants a NUL at the end */
};

static void *grow_value(sekali_value *value, size_t capacity)
{
    struct lookup *lookup = (struct lookup *)value;
    if (lookup->bailed_out)
        return NULL;
    SEKALI_G(inside_library) = true;
    zend_try
    {
        zend_string *larger = zend_string_alloc(capacity, false);
        memcpy(ZSTR_VAL(larger), value->data, MIN(value->size, capacity));
        if (lookup->large)
            zend_string_efree(lookup->large);
        lookup->large = larger;
    }
    zend_catch
    {
        lookup->bailed_out = true;
    }
    zend_end_try();
    SEKALI_G(inside_library) = false;
    return lookup->bailed_out ? NULL : ZSTR_VAL(lookup->large);
}

static zend_never_inline bool decode(struct lookup *lookup)
{
    /* Autoloaders and __wakeup() may call the cache, and must build their keys elsewhere. */
    sekali_key *key_in_use = SEKALI_G(key);
    SEKALI_G(key) = NULL;
    volatile bool decoded = false;
    zend_try
    {
        char why[SEKALI_TEXT_SIZE];
        ((char *)lookup->value.data)[lookup->value.size] = '\0';
        decoded = ext_decode(&lookup->value, lookup->result, why);
        if (!decoded && !EG(exception))
            ext_log_once(lookup->call->name_space, "cannot read a stored value", why);
    }
    zend_catch
    {
        lookup->bailed_out = true;
    }
    zend_end_try();
    sekali_key_free(SEKALI_G(key));
    SEKALI_G(key) = key_in_use;
    return decoded;
}

/* A script that is ending accepts any value, so that it neither claims the key nor waits. */
static int is_usable(void *context, const sekali_value *value)
{
    struct lookup *lookup = context;
    (void)value;
    return decode(lookup) || lookup->bailed_out || EG(exception);
}

void *ext_keep_result(void *context, const sekali_value *stored, size_t *bytes)
{
    const struct lookup *lookup = context;
    return lookup->bailed_out || EG(exception) ? NULL : ext_keep(stored, lookup->result, bytes);
}

/* Gives the key to look up. */
static zend_always_inline sekali_key *start_lookup(struct lookup *lookup, struct ext_call *call,
                                                   zval *result)
{
    lookup->value = (sekali_value){
        .data = lookup->small,
        .capacity = SMALL_VALUE_BYTES,
        .resize = grow_value,
    };
    lookup->large = NULL;
    lookup->call = call;
    lookup->result = result;
    lookup->bailed_out = false;
    call->policy.flags |= SEKALI_RAW_IS_USABLE;
    call->policy.usable = is_usable;
    call->policy.context = lookup;
    call->policy.keeper = &SEKALI_G(keeper);
    return ext_key(call);
}

static zend_always_inline void give_kept(struct ext_kept *kept, zval *result)
{
    kept->given_in = SEKALI_G(request);
    ZVAL_COPY_VALUE(result, &kept->value);
}

/* Serves a kept value without building the key. If it cannot, it leaves the alias in the policy. */
static zend_always_inline bool recall(struct ext_call *call, struct ext_alias *room, zval *result)
{
    const sekali_alias *alias = call->policy.alias = ext_alias(room, call);
    /* A computation has to learn what it used, which takes the key. */
    if (UNEXPECTED(!alias || SEKALI_G(computations) || call->policy.verify > 0))
        return false;
    struct ext_kept *kept =
        sekali_recall(call->store->handle, &SEKALI_G(keeper), alias, call->policy.ttl_ms);
    if (!kept)
        return false;
    give_kept(kept, result);
    if (UNEXPECTED(call->store->trouble[0]))
        ext_log_trouble(call->store);
    return true;
}

/* After a hit, the result holds the value. */
static zend_always_inline void finish_lookup(struct lookup *lookup, struct ext_call *call,
                                             sekali_result outcome)
{
    struct ext_kept *kept =
        outcome == SEKALI_HIT && call->policy.keeper ? SEKALI_G(keeper).found : NULL;
    if (kept)
        give_kept(kept, lookup->result);
    call->policy.context = NULL;
    if (UNEXPECTED(lookup->bailed_out)) {
        ext_abandon_flights();
        zend_bailout();
    }
    if (UNEXPECTED(call->store->trouble[0]))
        ext_log_trouble(call->store);
    if (UNEXPECTED(outcome == SEKALI_BYPASS) && sekali_key_status(SEKALI_G(key)) != SEKALI_OK)
        ext_log_once(call->name_space, "cannot use the key", sekali_key_status_text(SEKALI_G(key)));

    size_t size = lookup->value.size;
    if (kept || outcome != SEKALI_HIT || lookup->value.tag != SEKALI_TAG_RAW) {
        if (lookup->large)
            zend_string_efree(lookup->large);
    } else if (lookup->large) {
        ZSTR_LEN(lookup->large) = size;
        ZSTR_VAL(lookup->large)[size] = '\0';
        ZVAL_NEW_STR(lookup->result, lookup->large);
    } else {
        ZVAL_STRINGL(lookup->result, lookup->small, size);
    }
}

static zend_always_inline struct ext_computation *join(struct ext_call *call)
{
    return UNEXPECTED(SEKALI_G(computations)) ? ext_join_computation(call) : NULL;
}

static zend_always_inline void leave(struct ext_computation *joined)
{
    if (UNEXPECTED(joined))
        ext_computation_release(joined);
}

static zend_never_inline bool get_by_key(struct ext_call *call, zval *result)
{
    /* It cannot compute, so it takes a result on the terms of the fetch() that stored it. */
    call->policy.flags |= SEKALI_OUTSIDE_IS_CONSTANT;
    struct ext_computation *enclosing = join(call);
    struct lookup lookup;
    sekali_key *key = start_lookup(&lookup, call, result);
    sekali_result outcome = sekali_get_with(call->store->handle, key, &call->policy, &lookup.value);
    finish_lookup(&lookup, call, outcome);
    leave(enclosing);
    return outcome == SEKALI_HIT;
}

bool ext_get(struct ext_call *call, zval *result)
{
    struct ext_alias room;
    return recall(call, &room, result) || get_by_key(call, result);
}

/* Replaces the callback's exception with the stale value, if there still is one. */
static ZEND_COLD void fall_back(struct ext_call *call, sekali_flight *flight, zval *result)
{
    zend_object *exception = EG(exception);
    EG(exception) = NULL;
    zval_ptr_dtor(result);
    ZVAL_NULL(result);
    struct lookup lookup;
    start_lookup(&lookup, call, result);
    call->policy.keeper = NULL; /* the flight's policy has none */
    sekali_result outcome = sekali_fall_back(flight, &lookup.value);
    if (outcome == SEKALI_HIT && lookup.value.tag != SEKALI_TAG_RAW && !decode(&lookup))
        outcome = SEKALI_FAILED;
    finish_lookup(&lookup, call, outcome);
    if (outcome == SEKALI_HIT)
        ext_log_failed_refresh(call->name_space, exception);
    else if (EG(exception))
        OBJ_RELEASE(exception);
    else
        EG(exception) = exception;
}

/* A value that goes into another result is not deferred: it would stay there for that one's TTL. */
static zend_never_inline void after_miss(struct ext_call *call, struct ext_computation *computation,
                                         zval *compute, bool may_defer, zval *result)
{
    bool allows_stale = call->policy.stale_ms > 0;
    if (may_defer && allows_stale && computation->flight && !computation->enclosing &&
        ext_can_defer(compute)) {
        call->policy.flags |= SEKALI_UNCOUNTED;
        if (get_by_key(call, result)) {
            ext_defer(computation, call->name_space, compute);
            return;
        }
    }
    ext_compute(computation, call->name_space, compute, result);
    if (allows_stale && computation->flight && EG(exception) && !ext_is_exit(EG(exception)))
        fall_back(call, ext_take_flight(computation), result);
    sekali_abandon(ext_take_flight(computation));
    ext_computation_release(computation);
}

/* The engine asks for attention when max_execution_time is up or a signal handler is due. */
static int engine_interrupts(void *context, const sekali_flight_info *flight, double waited_seconds)
{
    (void)flight;
    ((struct lookup *)context)->waited_seconds = waited_seconds;
    return zend_atomic_bool_load_ex(&EG(vm_interrupt));
}

static ZEND_COLD void serve_interrupt(void)
{
    zend_atomic_bool_store_ex(&EG(vm_interrupt), false);
    if (zend_atomic_bool_load_ex(&EG(timed_out)))
        zend_timeout();
    if (zend_interrupt_function)
        zend_interrupt_function(EG(current_execute_data));
}

static zend_never_inline void fetch_by_key(struct ext_call *call, zval *compute, bool may_defer,
                                           zval *result)
{
    struct ext_computation *enclosing = join(call);
    sekali_policy *policy = &call->policy;
    policy->waiting = engine_interrupts;
    do {
        struct lookup lookup;
        sekali_flight *flight;
        sekali_key *key = start_lookup(&lookup, call, result);
        sekali_result outcome =
            sekali_begin(call->store->handle, key, policy, &lookup.value, &flight);
        struct ext_computation *computation =
            outcome == SEKALI_HIT || outcome == SEKALI_INTERRUPTED
                ? NULL
                : ext_computation_new(call->store, flight, enclosing);
        finish_lookup(&lookup, call, outcome);
        if (computation)
            after_miss(call, computation, compute, may_defer, result);
        if (outcome != SEKALI_INTERRUPTED)
            break;
        serve_interrupt();
        if (policy->wait_ms != SEKALI_FOREVER)
            policy->wait_ms -= MIN((int64_t)(lookup.waited_seconds * 1000), policy->wait_ms);
    } while (!EG(exception));
    leave(enclosing);
}

void ext_fetch(struct ext_call *call, zval *compute, bool may_defer, zval *result)
{
    struct ext_alias room;
    if (!recall(call, &room, result))
        fetch_by_key(call, compute, may_defer, result);
}
