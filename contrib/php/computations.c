/* The callbacks that are under way, and what each inherits from the calls made inside it.
 *
 * Every flight is in this list while PHP code runs, and whoever takes it out ends it. So a request
 * that dies, in whichever Fiber, frees its keys before its shutdown functions run. A computation is
 * counted by its users, because a Fiber that it started may outlive it.
 */
#include "php_sekali.h"

#include <zend_fibers.h>

/* A Fiber with no computation of its own works for one that is waiting for it to suspend. */
struct ext_computation *ext_current_computation(void)
{
    struct ext_computation *waiting = NULL;
    for (struct ext_computation *each = SEKALI_G(computations); each; each = each->next) {
        if (!each->is_running)
            continue;
        if (each->fiber == EG(active_fiber))
            return each;
        if (!waiting && (!each->fiber || each->fiber->caller))
            waiting = each;
    }
    return waiting;
}

sekali_inputs *ext_inputs_of(struct ext_computation *computation)
{
    if (computation && !computation->inputs) {
        computation->inputs = sekali_inputs_new(ext_inputs_of(computation->enclosing));
        computation->is_discarded |= !computation->inputs;
    }
    return computation ? computation->inputs : NULL;
}

struct ext_computation *ext_join_computation(struct ext_call *call)
{
    struct ext_computation *computation = ext_current_computation();
    call->policy.used_by = ext_inputs_of(computation);
    if (computation)
        computation->users++;
    return computation;
}

struct ext_computation *ext_computation_new(struct ext_store *store, sekali_flight *flight,
                                            struct ext_computation *enclosing)
{
    struct ext_computation *computation = pemalloc(sizeof *computation, true);
    *computation = (struct ext_computation){
        .next = SEKALI_G(computations),
        .enclosing = enclosing,
        .store = store,
        .flight = flight,
        .users = 1,
    };
    store->users++;
    if (enclosing)
        enclosing->users++;
    return SEKALI_G(computations) = computation;
}

sekali_flight *ext_take_flight(struct ext_computation *computation)
{
    sekali_flight *flight = computation->flight;
    computation->flight = NULL;
    return flight;
}

static void free_first(struct ext_computation **link)
{
    struct ext_computation *computation = *link;
    *link = computation->next;
    sekali_abandon(computation->flight);
    sekali_inputs_free(computation->inputs);
    ext_store_release(computation->store);
    pefree(computation, true);
}

void ext_computation_release(struct ext_computation *computation)
{
    while (computation && --computation->users == 0) {
        struct ext_computation **link = &SEKALI_G(computations);
        while (*link != computation)
            link = &(*link)->next;
        computation = computation->enclosing;
        free_first(link);
    }
}

void ext_discard_results(void)
{
    for (struct ext_computation *each = ext_current_computation(); each; each = each->enclosing)
        each->is_discarded = true;
}

void ext_abandon_flights(void)
{
    for (struct ext_computation *each = SEKALI_G(computations); each; each = each->next) {
        sekali_abandon(ext_take_flight(each));
        each->is_running = false;
    }
}

void ext_free_computations(void)
{
    while (SEKALI_G(computations))
        free_first(&SEKALI_G(computations));
}

static void commit(struct ext_computation *computation, const zend_string *name_space,
                   const zend_string *bytes, sekali_tag tag)
{
    sekali_flight *flight = ext_take_flight(computation);
    sekali_inputs *inputs = computation->inputs;
    sekali_buffer buffer = {ZSTR_VAL(bytes), ZSTR_LEN(bytes)};
    sekali_result outcome = inputs ? sekali_commit_with(flight, inputs, &buffer, 1, tag)
                                   : sekali_commit_buffers(flight, &buffer, 1, tag);
    /* A result that an edit overtook is no trouble. */
    if (outcome >= SEKALI_OK || outcome == SEKALI_SUPERSEDED || outcome == SEKALI_INPUT_CHANGED)
        return;
    char text[SEKALI_TEXT_SIZE];
    if (outcome == SEKALI_NEEDS_TTL)
        ext_log_once(
            name_space,
            "cannot store a result until fetch() has a ttl, which may be Sekali\\Cache::FOREVER",
            sekali_inputs_status_text(inputs));
    else if (inputs && sekali_inputs_status(inputs) == outcome)
        ext_log_once(name_space, "cannot store a result", sekali_inputs_status_text(inputs));
    else if (outcome == SEKALI_TOO_LARGE)
        ext_log_once(name_space, "cannot store a result",
                     ext_describe_too_large(computation->store, buffer.size, text));
}

/* `why` goes into the store's recent misses, so it holds no text of the script's. */
static void decline(struct ext_computation *computation, const char *why)
{
    sekali_flight *flight = ext_take_flight(computation);
    sekali_flight_note(flight, why);
    sekali_decline(flight, SEKALI_OK);
}

static void store_result(struct ext_computation *computation, const zend_string *name_space,
                         zval *result)
{
    if (computation->is_discarded) {
        decline(computation, "the script discarded it");
        return;
    }
    char why[SEKALI_TEXT_SIZE];
    sekali_tag tag;
    zend_string *bytes = ext_encode(result, &tag, why);
    if (bytes) {
        commit(computation, name_space, bytes, tag);
        zend_string_release(bytes);
    } else if (!EG(exception)) {
        decline(computation, "it cannot be serialized; PHP's error log says why");
        ext_log_once(name_space, "cannot serialize a result", why);
    }
}

void ext_compute(struct ext_computation *computation, const zend_string *name_space, zval *compute,
                 zval *result)
{
    computation->fiber = EG(active_fiber);
    computation->is_running = true;
    zend_try
    {
        call_user_function(NULL, NULL, compute, result, 0, NULL);
        if (Z_ISREF_P(result))
            zend_unwrap_reference(result);
        if (computation->flight && !EG(exception))
            store_result(computation, name_space, result);
    }
    zend_catch
    {
        ext_abandon_flights();
        zend_bailout();
    }
    zend_end_try();
    computation->is_running = false;
    ext_log_trouble(computation->store);
}
