#include "api/flight.h"

#include "api/clear.h"
#include "cache/digest_memory.h"
#include "cache/put.h"
#include "cache/tags.h"
#include "cache/variants.h"
#include "diagnosis/recent.h"
#include "entries/cutoffs.h"
#include "files/fields.h"
#include "inputs/found.h"
#include "store/counters.h"
#include "system/clock.h"
#include "system/host.h"

#include <stdio.h>
#include <stdlib.h>

struct sekali_flight {
    sekali *cache;
    sekali_key *key; /* a copy, since a computation may reuse the caller's */
    struct key_id id;
    struct ticket ticket;
    struct ticket first_ticket; /* of the key that it has moved from */
    struct upstream_claim claim;
    uint64_t version;
    int32_t pid;
    int64_t ttl_ms;
    int64_t stale_ms;
    sekali_report *report;
    sekali_inputs *used_by;
    sekali_cause cause;
    bool covers_outside;
    bool is_forced;
    bool has_moved;
    int64_t began_ns;
    bool verifies;
    bool is_listed; /* among the recent misses, even if it is cheap */
    bool refreshes; /* a stale value */
    unsigned flags;
    struct head verified; /* the stored entry that the result is compared with */

    /* How it ended. */
    int64_t compute_ns;
    enum ending ending;
    sekali_result declined;
    bool is_submitted;
    bool is_impure;
    uint64_t size;                  /* of the result, if it was submitted */
    char outcome[RECENT_TEXT_SIZE]; /* why nothing is stored, if there are better words for it */
    struct diagnosis_reason reason; /* of the miss */
};

sekali_flight *flight_new(const struct lookup *lookup, const struct ticket *ticket,
                          uint64_t version, bool verifies, const struct upstream_claim *claim)
{
    sekali_flight *flight = malloc(sizeof *flight);
    sekali_key *key = flight ? key_clone(lookup->key) : NULL;
    if (!key) {
        free(flight);
        return NULL;
    }
    *flight = (sekali_flight){
        .cache = lookup->cache,
        .key = key,
        .ticket = *ticket,
        .claim = *claim,
        .version = version,
        .pid = host_this_thread()->pid,
        .ttl_ms = lookup->policy->ttl_ms,
        .stale_ms = lookup->policy->stale_ms,
        .report = lookup->policy->report,
        .used_by = policy_used_by(lookup->policy),
        .covers_outside = policy_covers_outside(lookup->policy),
        .is_forced = lookup->policy->flags & SEKALI_FORCE,
        .cause = verifies || lookup->has_other_inputs ? SEKALI_CAUSE_OTHER : lookup->cause,
        .began_ns = clock_ns(CLOCK_MONOTONIC),
        .verifies = verifies,
        .is_listed = !verifies && lookup->is_listed,
        .refreshes = lookup->query.found == FOUND_STALE,
        .flags = lookup->policy->flags,
    };
    flight->id = lookup->id;
    if (verifies)
        flight->verified = lookup->query.entry.head;
    else
        flight->reason = lookup->reason;
    handle_watch_thread();
    return flight;
}

void sekali_flight_note(sekali_flight *flight, const char *why_not_stored)
{
    if (flight && why_not_stored && !flight->outcome[0])
        snprintf(flight->outcome, sizeof flight->outcome, "%s", why_not_stored);
}

/* NULL if the result was stored. */
static const char *describe_outcome(const struct store *store, sekali_flight *flight)
{
    char size[SEKALI_UNIT_TEXT_SIZE], largest[SEKALI_UNIT_TEXT_SIZE];
    if (flight->is_submitted && flight->declined == SEKALI_OK)
        return NULL;
    if (flight->declined == SEKALI_TOO_LARGE)
        snprintf(flight->outcome, sizeof flight->outcome, "%s is over the %s that a value may take",
                 flight->size ? sekali_format_size(flight->size, size) : "the result",
                 sekali_format_size(entry_largest_value(store), largest));
    if (flight->outcome[0])
        return flight->outcome;
    if (flight->ending == ENDING_FAILED)
        return sekali_describe(SEKALI_FAILED);
    return flight->declined ? sekali_describe(flight->declined) : "the caller declined";
}

static sekali_result record_ending(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    sekali_flight *flight = argument;
    unsigned space = key_space(store, flight->key);
    struct diagnosis_subject subject = namespace_subject(store, space);
    marker_end(store, &flight->ticket, flight->ending);
    if (flight->has_moved)
        marker_end(store, &flight->first_ticket, flight->ending);
    if (flight->ending == ENDING_DECLINED && flight->declined == SEKALI_SUPERSEDED)
        return SEKALI_OK;
    double seconds = (double)flight->compute_ns / NS_PER_SECOND;
    if (flight->is_listed || (seconds >= RECENT_CHEAP_SECONDS && !flight->verifies &&
                              !(flight->flags & SEKALI_UNCOUNTED)))
        recent_add(&subject, flight->reason.text, describe_outcome(store, flight), seconds);
    if (flight->declined == SEKALI_TOO_LARGE)
        diagnosis_note_too_large(&subject, flight->size);
    if (flight->ending == ENDING_FAILED) {
        count(store, space, SEKALI_COMPUTE_FAILURES);
        return SEKALI_OK;
    }
    count_computation(store, space, (uint64_t)flight->compute_ns / 1000);
    if (!flight->is_submitted)
        put_count_unstored(store, space, flight->declined);
    if (flight->is_submitted && flight->verifies)
        count(store, space, SEKALI_VERIFIED);
    if (flight->is_impure)
        count(store, space, SEKALI_VERIFY_MISMATCHES);
    return SEKALI_OK;
}

static bool is_inherited(const sekali_flight *flight)
{
    return flight->pid != host_this_thread()->pid;
}

static void stop_clock(sekali_flight *flight)
{
    flight->compute_ns = clock_ns(CLOCK_MONOTONIC) - flight->began_ns;
}

static void end(sekali_flight *flight, enum ending ending, sekali_result trouble)
{
    flight->ending = ending;
    flight->declined = trouble;
    if (!is_inherited(flight)) {
        upstream_release(flight->cache, &flight->id, &flight->claim, ending == ENDING_DECLINED);
        handle_run(flight->cache, record_ending, flight);
    }
    if (ending != ENDING_FAILED)
        sekali_inputs_expire(flight->used_by, flight->ttl_ms);
    if (flight->report) {
        flight->report->trouble = trouble;
        flight->report->impure = flight->is_impure;
        flight->report->compute_seconds = (double)flight->compute_ns / NS_PER_SECOND;
    }
    sekali_key_free(flight->key);
    free(flight);
}

static sekali_result confirm_inputs(sekali_flight *flight)
{
    struct key_id id;
    if (!key_has_files(flight->key))
        return SEKALI_OK;
    sekali_result result = digest_for_storing(flight->cache, flight->key, &id);
    return result == SEKALI_OK && memcmp(&id, &flight->id, sizeof id) != 0 ? SEKALI_INPUT_CHANGED
                                                                           : result;
}

/* Entries with a TTL are meant to change. */
static bool is_impure(const sekali_flight *flight, const struct new_entry *new_entry)
{
    const struct head *old = &flight->verified;
    return flight->verifies && old->ttl_ms == TTL_NONE && flight->ttl_ms == SEKALI_FOREVER &&
           (flight->has_moved || old->size != new_entry->head.size ||
            old->value_sum != new_entry->head.value_sum);
}

static struct diagnosis_origin origin_of(const sekali_flight *flight, sekali_tag tag,
                                         const struct buffer *list)
{
    struct diagnosis_origin origin = {.reason = &flight->reason,
                                      .seconds = (double)flight->compute_ns / NS_PER_SECOND,
                                      .is_command = tag == SEKALI_TAG_COMMAND};
    if (list->size == 0)
        return origin;
    struct items items = items_in(list->data, list->size);
    for (struct item item; items_next(&items, &item);) {
        uint64_t hash =
            XXH3_64bits_withSeed(item.data, item.size, XXH3_64bits(item.name, strlen(item.name)));
        if (item.flags & ITEM_OUTPUT)
            origin.outputs_hash += hash;
        else if (item.kind == FOUND_CONTENT)
            origin.inputs_hash += hash;
    }
    return origin;
}

static sekali_result store_result(sekali_flight *flight, const sekali_buffer *buffers, size_t count,
                                  sekali_tag tag, const struct buffer *list)
{
    enum { PATIENCE_DIVISOR = 10 };
    struct new_entry new_entry = new_entry_of(&flight->id, buffers, count);
    head_set_lifetime(&new_entry.head, flight->ttl_ms, flight->stale_ms);
    new_entry.head.encoding = tag;
    new_entry.head.compute_seconds = (float)flight->compute_ns / NS_PER_SECOND;
    new_entry.head.is_computed = true;
    new_entry.head.version = flight->version;
    new_entry.ticket = &flight->ticket;
    struct diagnosis_origin origin = origin_of(flight, tag, list);
    new_entry.origin = flight->verifies ? NULL : &origin;
    flight->size = new_entry.head.size;
    new_entry_set_tags(&new_entry, key_tags(flight->key));
    /* A costly result is worth a longer wait for the gate. */
    if (flight->compute_ns / PATIENCE_DIVISOR > new_entry.patience_ns)
        new_entry.patience_ns = flight->compute_ns / PATIENCE_DIVISOR;
    flight->is_submitted = true;
    flight->is_impure = is_impure(flight, &new_entry);
    sekali_result result =
        list->size == 0
            ? put_entry(flight->cache, flight->key, &new_entry, flight->cause)
            : variants_add(&(struct new_variant){flight->cache, flight->key, &new_entry, list,
                                                 flight->cause, flight->is_forced});
    if (result != SEKALI_SUPERSEDED && handle_upstream(flight->cache))
        upstream_commit(flight->cache, flight->key, &flight->claim, &new_entry, list,
                        flight->is_forced || flight->is_impure);
    return result;
}

static sekali_result commit(sekali_flight *flight, sekali_inputs *inputs,
                            const sekali_buffer *buffers, size_t count, sekali_tag tag)
{
    struct buffer list = {0};
    stop_clock(flight);
    sekali_result result = is_inherited(flight) || !buffers_are_valid(buffers, count)
                               ? SEKALI_INVALID
                               : confirm_inputs(flight);
    if (result == SEKALI_OK && inputs)
        result = list_give_tags(inputs, tags_store_of(flight->cache), flight->key);
    if (result == SEKALI_OK && inputs) {
        result = variants_seal(flight->cache, &flight->id, inputs, flight->covers_outside, &list);
        if (flight->ttl_ms == SEKALI_FOREVER)
            flight->ttl_ms = sekali_inputs_ttl(inputs);
    }
    if (result == SEKALI_OK)
        result = store_result(flight, buffers, count, tag, &list);
    free(list.data);
    if (flight->is_forced && !is_inherited(flight))
        clear_dependents(flight->cache, flight->key);
    if (inputs && sekali_inputs_status(inputs) != SEKALI_OK)
        sekali_flight_note(flight, sekali_inputs_status_text(inputs));
    /* After an invalidation the next result will be stored, so one waiter is enough. */
    end(flight, result == SEKALI_SUPERSEDED ? ENDING_SETTLED : ENDING_DECLINED, result);
    return result;
}

sekali_result sekali_commit_buffers(sekali_flight *flight, const sekali_buffer *buffers,
                                    size_t count, sekali_tag tag)
{
    return flight ? commit(flight, NULL, buffers, count, tag) : SEKALI_BYPASS;
}

sekali_result sekali_commit_with(sekali_flight *flight, sekali_inputs *inputs,
                                 const sekali_buffer *buffers, size_t count, sekali_tag tag)
{
    if (flight && inputs)
        return commit(flight, inputs, buffers, count, tag);
    sekali_decline(flight, SEKALI_NO_MEMORY);
    return flight ? SEKALI_NO_MEMORY : SEKALI_BYPASS;
}

sekali_result sekali_commit(sekali_flight *flight, const void *data, size_t size, sekali_tag tag)
{
    return sekali_commit_buffers(flight, &(sekali_buffer){data, size}, 1, tag);
}

void sekali_abandon(sekali_flight *flight)
{
    if (!flight)
        return;
    stop_clock(flight);
    end(flight, ENDING_FAILED, SEKALI_OK);
}

void sekali_limit_ttl(sekali_flight *flight, int64_t ttl_ms)
{
    if (flight && ttl_ms < flight->ttl_ms)
        flight->ttl_ms = ttl_ms;
}

/* Claims the new key, so that its removal ends the flight from now on. An earlier forget or refresh
 * of that key shows only in the tag that it invalidated. Either leaves a ticket that cannot store.
 */
static sekali_result claim_new_key(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    sekali_flight *flight = argument;
    struct claimant claimant = {flight->id.digest, key_space(store, flight->key),
                                .is_exclusive = true, .spawns = flight->flags & SEKALI_SPAWNS};
    struct ticket ticket;
    if (!marker_is_mine(store, &flight->first_ticket) ||
        marker_claim(store, &claimant, &ticket) != CLAIM_WON)
        return SEKALI_OK;
    flight->ticket = ticket;
    if (tag_is_invalid(store, tag_of_dependents(key_namespace_tag(flight->key)), flight->version))
        marker_end(store, &ticket, ENDING_SETTLED);
    return SEKALI_OK;
}

sekali_result sekali_flight_move(sekali_flight *flight, sekali_key *key,
                                 const char *const *prefixes, size_t count)
{
    struct key_id id;
    if (!flight || is_inherited(flight) || flight->has_moved)
        return flight ? SEKALI_INVALID : SEKALI_BYPASS;
    sekali_result result = digest_for_lookup(flight->cache, key, &id);
    if (result == SEKALI_OK)
        result = key_compare(flight->key, key, prefixes, count);
    sekali_key *copy = result == SEKALI_OK ? key_clone(key) : NULL;
    if (!copy)
        return result == SEKALI_OK ? SEKALI_NO_MEMORY : result;
    sekali_key_free(flight->key);
    flight->key = copy;
    if (memcmp(&id, &flight->id, sizeof id) == 0)
        return SEKALI_OK;
    upstream_release(flight->cache, &flight->id, &flight->claim, true);
    flight->id = id;
    flight->has_moved = true;
    flight->first_ticket = flight->ticket;
    flight->ticket = (struct ticket){0};
    handle_run(flight->cache, claim_new_key, flight);
    return SEKALI_OK;
}

sekali_result sekali_fall_back(sekali_flight *flight, sekali_value *out)
{
    if (!flight)
        return SEKALI_FAILED;
    sekali_policy policy = default_policy;
    policy.ttl_ms = flight->ttl_ms;
    policy.stale_ms = flight->stale_ms;
    policy.flags = flight->flags | SEKALI_UNCOUNTED;
    policy.report = flight->report;
    policy.used_by = flight->used_by;
    sekali_result result = flight->refreshes && !is_inherited(flight)
                               ? sekali_get_with(flight->cache, flight->key, &policy, out)
                               : SEKALI_MISS;
    sekali_abandon(flight);
    return result == SEKALI_HIT ? result : SEKALI_FAILED;
}

void sekali_decline(sekali_flight *flight, sekali_result why)
{
    if (!flight)
        return;
    stop_clock(flight);
    end(flight, ENDING_DECLINED, why);
}
