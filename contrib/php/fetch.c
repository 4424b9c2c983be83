/* Lookups, and the computation that follows a miss.
 *
 * Every flight is in the table of flights while PHP code runs, and whoever takes it out ends it.
 * So a request that dies, in whichever Fiber, frees its keys before its shutdown functions run.
 */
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
    call->policy.flags = SEKALI_RAW_IS_USABLE;
    call->policy.usable = is_usable;
    call->policy.context = lookup;
    return ext_key(call->name_space, call->fields);
}

/* After a hit, the result holds the value. */
static zend_always_inline void finish_lookup(struct lookup *lookup, struct ext_call *call,
                                             sekali_result outcome)
{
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
    if (outcome != SEKALI_HIT || lookup->value.tag != SEKALI_TAG_RAW) {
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

bool ext_get(struct ext_call *call, zval *result)
{
    struct lookup lookup;
    sekali_key *key = start_lookup(&lookup, call, result);
    sekali_result outcome = sekali_get_with(call->store->handle, key, &call->policy, &lookup.value);
    finish_lookup(&lookup, call, outcome);
    return outcome == SEKALI_HIT;
}

/* Gives a ticket for the flight, which is never 0. */
static zend_ulong hold_flight(sekali_flight *flight)
{
    zend_hash_index_add_new_ptr(&SEKALI_G(flights), ++SEKALI_G(last_ticket), flight);
    return SEKALI_G(last_ticket);
}

/* NULL if there was no flight, or it has been abandoned since. */
static sekali_flight *take_flight(zend_ulong ticket)
{
    sekali_flight *flight = zend_hash_index_find_ptr(&SEKALI_G(flights), ticket);
    zend_hash_index_del(&SEKALI_G(flights), ticket);
    return flight;
}

void ext_abandon_flights(void)
{
    sekali_flight *flight;
    ZEND_HASH_FOREACH_PTR (&SEKALI_G(flights), flight) {
        sekali_abandon(flight);
    }
    ZEND_HASH_FOREACH_END();
    zend_hash_clean(&SEKALI_G(flights));
}

static void store_result(const struct ext_call *call, zend_ulong ticket, zval *result)
{
    char why[SEKALI_TEXT_SIZE];
    sekali_tag tag;
    zend_string *bytes = ext_encode(result, &tag, why);
    if (bytes) {
        sekali_result outcome =
            sekali_commit(take_flight(ticket), ZSTR_VAL(bytes), ZSTR_LEN(bytes), tag);
        zend_string_release(bytes);
        if (outcome == SEKALI_TOO_LARGE)
            ext_log_once(call->name_space, "cannot store a result", sekali_describe(outcome));
    } else if (!EG(exception)) {
        sekali_decline(take_flight(ticket), SEKALI_OK);
        ext_log_once(call->name_space, "cannot serialize a result", why);
    }
}

static zend_never_inline void compute_and_store(const struct ext_call *call, zend_ulong ticket,
                                                zval *compute, zval *result)
{
    zend_try
    {
        call_user_function(NULL, NULL, compute, result, 0, NULL);
        if (Z_ISREF_P(result))
            zend_unwrap_reference(result);
        if (ticket && !EG(exception))
            store_result(call, ticket, result);
    }
    zend_catch
    {
        ext_abandon_flights();
        zend_bailout();
    }
    zend_end_try();
    sekali_abandon(take_flight(ticket)); /* still there after an exception or exit() */
    ext_log_trouble(call->store);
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

void ext_fetch(struct ext_call *call, zval *compute, zval *result)
{
    sekali_policy *policy = &call->policy;
    policy->waiting = engine_interrupts;
    do {
        struct lookup lookup;
        sekali_flight *flight;
        sekali_key *key = start_lookup(&lookup, call, result);
        sekali_result outcome =
            sekali_begin(call->store->handle, key, policy, &lookup.value, &flight);
        zend_ulong ticket = flight ? hold_flight(flight) : 0;
        finish_lookup(&lookup, call, outcome);
        if (outcome == SEKALI_HIT)
            return;
        if (outcome != SEKALI_INTERRUPTED) {
            compute_and_store(call, ticket, compute, result);
            return;
        }
        serve_interrupt();
        if (policy->wait_ms != SEKALI_FOREVER)
            policy->wait_ms -= MIN((int64_t)(lookup.waited_seconds * 1000), policy->wait_ms);
    } while (!EG(exception));
}
