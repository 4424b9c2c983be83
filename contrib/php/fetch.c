/* Lookups, and the computation that follows a miss.
 *
 * Every flight is in the table of flights while PHP code runs, and whoever takes it out ends it.
 * So a request that dies, in whichever Fiber, frees its keys before its shutdown functions run.
 */
#include "php_sekali.h"

/* Copying this much again is cheaper than guarding an allocation against a fatal error. */
enum {
    SMALL_VALUE_BYTES = 1024
};

/* Where a hit lands: a small one in `small`, any other straight in the string that is returned. */
struct landing {
    sekali_value value;
    zend_string *large;
    bool out_of_memory;
    char small[SMALL_VALUE_BYTES + 1]; /* the unserializer wants a NUL at the end */
};

/* A fatal error is stopped here, and raised again once the library has returned. */
static void *grow_landing(sekali_value *value, size_t capacity)
{
    struct landing *landing = (struct landing *)value;
    if (landing->out_of_memory)
        return NULL;
    SEKALI_G(inside_library) = true;
    zend_try
    {
        zend_string *larger = zend_string_alloc(capacity, false);
        memcpy(ZSTR_VAL(larger), value->data, MIN(value->size, capacity));
        if (landing->large)
            zend_string_efree(landing->large);
        landing->large = larger;
    }
    zend_catch
    {
        landing->out_of_memory = true;
    }
    zend_end_try();
    SEKALI_G(inside_library) = false;
    return landing->out_of_memory ? NULL : ZSTR_VAL(landing->large);
}

static zend_always_inline void prepare_landing(struct landing *landing)
{
    landing->value = (sekali_value){
        .data = landing->small,
        .capacity = SMALL_VALUE_BYTES,
        .resize = grow_landing,
    };
    landing->large = NULL;
    landing->out_of_memory = false;
}

static zend_never_inline bool decode(const struct ext_call *call, const sekali_value *stored,
                                     zval *result)
{
    char why[SEKALI_TEXT_SIZE];
    if (ext_decode(stored, result, why))
        return true;
    if (!EG(exception))
        ext_log_once(call->name_space, "cannot read a stored value", why);
    return false;
}

/* Ends a lookup. True if it was a hit that `result` now holds. */
static zend_always_inline bool finish_lookup(const struct ext_call *call, sekali_result outcome,
                                             struct landing *landing, zval *result)
{
    sekali_value *value = &landing->value;
    if (UNEXPECTED(landing->out_of_memory)) {
        ext_abandon_flights();
        zend_bailout();
    }
    if (UNEXPECTED(call->store->trouble[0]))
        ext_log_trouble(call->store);
    if (UNEXPECTED(outcome == SEKALI_BYPASS) && sekali_key_status(SEKALI_G(key)) != SEKALI_OK)
        ext_log_once(call->name_space, "cannot use the key", sekali_key_status_text(SEKALI_G(key)));

    bool hit = outcome == SEKALI_HIT;
    if (hit && value->tag == SEKALI_TAG_RAW && !landing->large) {
        ZVAL_STRINGL(result, landing->small, value->size);
        return true;
    }
    if (hit) {
        ((char *)value->data)[value->size] = '\0';
        if (value->tag == SEKALI_TAG_RAW) {
            ZSTR_LEN(landing->large) = value->size;
            ZVAL_NEW_STR(result, landing->large);
            return true;
        }
        hit = decode(call, value, result);
    }
    if (landing->large)
        zend_string_efree(landing->large);
    return hit;
}

bool ext_get(struct ext_call *call, zval *result)
{
    struct landing landing;
    prepare_landing(&landing);
    sekali_key *key = ext_key(call->name_space, call->fields);
    sekali_result outcome =
        sekali_get_with(call->store->handle, key, &call->policy, &landing.value);
    return finish_lookup(call, outcome, &landing, result);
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
                                                zend_fcall_info *compute,
                                                zend_fcall_info_cache *target, zval *result)
{
    zend_try
    {
        compute->retval = result;
        zend_call_function(compute, target);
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
static int engine_interrupts(void *waited_ms, const sekali_flight_info *flight, double seconds)
{
    (void)flight;
    *(int64_t *)waited_ms = (int64_t)(seconds * 1000);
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

void ext_fetch(struct ext_call *call, zend_fcall_info *compute, zend_fcall_info_cache *target,
               zval *result)
{
    sekali_policy *policy = &call->policy;
    int64_t waited_ms = 0;
    policy->waiting = engine_interrupts;
    policy->context = &waited_ms;
    do {
        struct landing landing;
        prepare_landing(&landing);
        sekali_flight *flight = NULL;
        sekali_key *key = ext_key(call->name_space, call->fields);
        sekali_result outcome =
            sekali_begin(call->store->handle, key, policy, &landing.value, &flight);
        zend_ulong ticket = flight ? hold_flight(flight) : 0;
        if (finish_lookup(call, outcome, &landing, result) || EG(exception))
            break;

        if (outcome == SEKALI_INTERRUPTED) {
            serve_interrupt();
            if (policy->wait_ms != SEKALI_FOREVER)
                policy->wait_ms -= MIN(waited_ms, policy->wait_ms);
        } else if (outcome == SEKALI_HIT && !(policy->flags & SEKALI_FORCE)) {
            policy->flags |= SEKALI_FORCE; /* to replace the value that PHP cannot read */
        } else {
            compute_and_store(call, ticket, compute, target, result);
            break;
        }
    } while (!EG(exception));
    policy->context = NULL;
}
