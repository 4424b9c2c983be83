/* Single flight: look, and if there is no value, either claim the key or wait for its owner.
 *
 * Waiting goes in short slices with nothing held, so the application's callback runs between them
 * and a store that is replaced is noticed. */
#include "api/flight.h"
#include "cache/variants.h"
#include "diagnosis/reason.h"
#include "entries/write.h"
#include "store/counters.h"
#include "store/session.h"
#include "system/clock.h"
#include "system/value.h"

#include <math.h>

enum {
    WAIT_SLICE_MS = 10,
    /* A waiter first asks after this long whether the owner is stuck, and then ever more seldom. */
    FIRST_CHECK_MS = 100,
    LONGEST_CHECK_INTERVAL_MS = 1000,
    STOPPED_PATIENCE_MS = 3000,
    /* After this many failed owners, waiters stop queueing behind each other. */
    FAILURES_IN_A_ROW = 2,
};

enum role { ROLE_UNDECIDED, ROLE_SERVED, ROLE_OWNER, ROLE_WAITER };

struct fetch {
    struct lookup lookup;
    struct ticket ticket;
    struct upstream_claim claim; /* set once it has owned a marker */
    bool has_owned;
    enum role role;
    bool verifies;
    bool goes_ahead; /* computes even if another does */
    bool timed_out;
    bool has_looked;
    uint64_t version;
    uint64_t first_version;    /* of the expired entry that was there when the call began */
    uint64_t first_generation; /* of the store that said so; 0 if none has */
    int failures;
    int64_t slice_ns;
    double check_at_ms;   /* of the wait */
    double running_at_ms; /* when the owner was last seen not to be stopped */
    bool has_checked;
    bool owner_is_stuck;
    enum ending ending;
    sekali_flight_info owner;
    char owners_namespace[SPACE_NAME_SIZE];
};

/* A result that was computed during the call is the one it waited for, however short its TTL. */
static sekali_result look(struct store *store, void *argument, unsigned stripe)
{
    struct fetch *fetch = argument;
    struct query *query = &fetch->lookup.query;
    sekali_result result = lookup_read(store, &fetch->lookup, stripe);
    if (result != SEKALI_OK || query->found == FOUND_FRESH)
        return result;
    const struct head *head = &query->entry.head;
    uint64_t version = query->found <= FOUND_EXPIRED ? head->version : NO_VERSION;
    /* A read that failed, or was of another store, does not show what was there before. */
    if (fetch->first_generation != store->generation) {
        fetch->first_version = version;
        fetch->first_generation = query->found == FOUND_CORRUPT ? 0 : store->generation;
    }
    fetch->has_looked = true;
    if (version == NO_VERSION || version == fetch->first_version || !head->is_computed)
        return SEKALI_OK;

    const sekali_policy *policy = fetch->lookup.policy;
    query->stale_ms = SEKALI_FOREVER;
    result = entry_read(store, query);
    query->stale_ms = policy->stale_ms;
    if (query->found == FOUND_STALE)
        query->found = head->version == version && version != fetch->lookup.refused_version
                           ? FOUND_FRESH
                           : FOUND_EXPIRED;
    return result;
}

static sekali_result note_miss(struct store *store, void *argument, unsigned stripe)
{
    struct fetch *fetch = argument;
    lookup_note_miss(store, &fetch->lookup, stripe);
    if (fetch->timed_out)
        count(store, fetch->lookup.space, SEKALI_WAIT_TIMEOUTS);
    return SEKALI_OK;
}

static sekali_result become_owner(struct store *store, struct fetch *fetch, unsigned stripe)
{
    struct lookup *lookup = &fetch->lookup;
    bool forced = lookup->policy->flags & SEKALI_FORCE;
    /* The last owner may have ended between the look and the claim. */
    if (!forced && !fetch->verifies) {
        sekali_result result = look(store, fetch, stripe);
        if (result != SEKALI_OK || lookup->query.found == FOUND_FRESH) {
            marker_end(store, &fetch->ticket, ENDING_SETTLED);
            fetch->role = ROLE_SERVED;
            return result;
        }
    }
    fetch->role = ROLE_OWNER;
    fetch->version = version_next(store);
    if (!fetch->has_owned)
        fetch->claim = (struct upstream_claim){.since = store->control->upstream.position};
    fetch->has_owned = true;
    if (fetch->verifies) {
        lookup_note_hit(store, lookup, stripe, 0);
        return SEKALI_OK;
    }
    return handle_upstream(lookup->cache) ? SEKALI_OK : note_miss(store, fetch, stripe);
}

static sekali_result add_markers(struct store *store)
{
    if (store->control->identity.has_extra_markers == true)
        return SEKALI_CROWDED;
    sekali_result result = entries_add_markers(store);
    return result == SEKALI_NO_ROOM ? SEKALI_CROWDED : result;
}

static sekali_result claim(struct store *store, void *argument, unsigned stripe)
{
    struct fetch *fetch = argument;
    struct lookup *lookup = &fetch->lookup;
    struct claimant claimant = {lookup->id.digest, key_space(store, lookup->key),
                                .spawns = lookup->policy->flags & SEKALI_SPAWNS};
    sekali_result result = session_start(store);
    while (result == SEKALI_OK) {
        /* Whoever has a value to serve never joins another's computation. */
        claimant.is_exclusive = !fetch->goes_ahead || lookup_has_value(lookup);
        uint32_t markers = markers_count(store);
        enum claim claimed = marker_claim(store, &claimant, &fetch->ticket);
        if (claimed == CLAIM_WON)
            return become_owner(store, fetch, stripe);
        if (claimed == CLAIM_NO_MARKER) {
            result = markers_count(store) == markers ? add_markers(store) : SEKALI_OK;
            continue;
        }
        if (lookup_has_value(lookup)) {
            fetch->role = ROLE_SERVED;
            return SEKALI_OK;
        }
        fetch->goes_ahead = marker_would_deadlock(store, &fetch->ticket);
        if (!fetch->goes_ahead) {
            fetch->role = ROLE_WAITER;
            marker_count_waiter(store, &fetch->ticket, 1);
            return SEKALI_OK;
        }
    }
    return result;
}

static void check_owner(const struct store *store, struct fetch *fetch)
{
    double waited_ms = fetch->lookup.waited_seconds * 1000;
    if (waited_ms < fetch->check_at_ms)
        return;
    fetch->check_at_ms = waited_ms + fmin(waited_ms, LONGEST_CHECK_INTERVAL_MS);
    fetch->has_checked = true;
    guard_defer_cancellation();
    markers_note_wait(store, &fetch->ticket);
    if (!marker_owner_is_stopped(store, &fetch->ticket))
        fetch->running_at_ms = waited_ms;
    fetch->owner_is_stuck = marker_is_deadlocked(store, &fetch->ticket) ||
                            waited_ms - fetch->running_at_ms >= STOPPED_PATIENCE_MS;
}

static sekali_result wait_slice(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct fetch *fetch = argument;
    fetch->ending = marker_wait(store, &fetch->ticket, fetch->slice_ns);
    if (fetch->ending == ENDING_NOT_YET) {
        unsigned space = marker_describe(store, fetch->ticket.position, &fetch->owner);
        namespace_name(store, space, fetch->owners_namespace);
        fetch->owner.name_space = fetch->owners_namespace;
        check_owner(store, fetch);
    }
    return SEKALI_OK;
}

static sekali_result stop_waiting(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct fetch *fetch = argument;
    marker_count_waiter(store, &fetch->ticket, -1);
    if (fetch->has_checked)
        markers_note_wait(store, NULL);
    return SEKALI_OK;
}

static const char *describe_ending(const struct fetch *fetch)
{
    static const char *const endings[] = {
        [ENDING_FAILED] = "the computation that it waited for failed",
        [ENDING_DIED] = "the process that it waited for was killed",
        [ENDING_DECLINED] = "the result that it waited for could not be stored",
    };
    if (fetch->timed_out && fetch->owner_is_stuck)
        return "the process that it waited for is stopped, or waits for this one";
    if (fetch->timed_out)
        return "its wait for another caller ran out; allow a longer wait";
    return fetch->ending <= ENDING_DECLINED ? endings[fetch->ending] : NULL;
}

/* Waits until the owner ends, a newer computation of the key stores a value, or time is up. */
static sekali_result wait_for_owner(struct fetch *fetch)
{
    struct lookup *lookup = &fetch->lookup;
    const sekali_policy *policy = lookup->policy;
    int64_t began_ns =
        clock_ns(CLOCK_MONOTONIC) - (int64_t)(lookup->waited_seconds * NS_PER_SECOND);
    sekali_result result = SEKALI_OK;
    fetch->running_at_ms = lookup->waited_seconds * 1000;
    fetch->check_at_ms = fetch->running_at_ms + FIRST_CHECK_MS;
    fetch->has_checked = fetch->owner_is_stuck = false;
    for (bool waiting = true; waiting;) {
        double left_ms = (double)policy->wait_ms - lookup->waited_seconds * 1000;
        fetch->timed_out = left_ms <= 0 || fetch->owner_is_stuck;
        if (fetch->timed_out)
            break;
        fetch->slice_ns =
            (int64_t)((left_ms < WAIT_SLICE_MS ? left_ms : WAIT_SLICE_MS) * NS_PER_MS);
        result = handle_run(lookup->cache, wait_slice, fetch);
        lookup->waited_seconds = (double)(clock_ns(CLOCK_MONOTONIC) - began_ns) / NS_PER_SECOND;
        if (result == SEKALI_OK)
            result = handle_run(lookup->cache, look, fetch);
        waiting =
            result == SEKALI_OK && fetch->ending == ENDING_NOT_YET && !lookup_has_value(lookup);
        if (waiting && policy->waiting &&
            policy->waiting(policy->context, &fetch->owner, lookup->waited_seconds) != 0) {
            result = SEKALI_INTERRUPTED;
            break;
        }
    }
    handle_run(lookup->cache, stop_waiting, fetch);
    lookup->wait_ending = describe_ending(fetch);
    fetch->failures += fetch->ending == ENDING_FAILED;
    fetch->goes_ahead = fetch->timed_out || fetch->ending == ENDING_DECLINED ||
                        fetch->failures >= FAILURES_IN_A_ROW;
    return result;
}

/* The owner of the marker asks the other hosts before it computes. */
static sekali_result ask_upstream(struct fetch *fetch)
{
    struct lookup *lookup = &fetch->lookup;
    if (lookup->waited_seconds == 0)
        lookup->wait_ending = NULL;
    enum upstream_outcome outcome =
        upstream_begin(lookup, &fetch->ticket, fetch->version, fetch->goes_ahead, &fetch->claim);
    if (outcome == UPSTREAM_COMPUTE || outcome == UPSTREAM_TIMED_OUT) {
        fetch->timed_out |= outcome == UPSTREAM_TIMED_OUT;
        if (outcome == UPSTREAM_TIMED_OUT)
            lookup->wait_ending = "its wait for another host ran out; allow a longer wait";
        if (handle_run(lookup->cache, note_miss, fetch) != SEKALI_OK)
            reason_set(&lookup->reason, "");
        return SEKALI_OK;
    }
    fetch->role = outcome == UPSTREAM_STALE ? ROLE_SERVED : ROLE_UNDECIDED;
    /* A stale value from the server was not computed during the call. */
    if (outcome == UPSTREAM_FOUND && lookup->query.found == FOUND_STALE)
        fetch->first_version = lookup->query.entry.head.version;
    return outcome == UPSTREAM_INTERRUPTED ? SEKALI_INTERRUPTED : SEKALI_OK;
}

static bool is_sampled(double share)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    return share >= 1 || (double)XXH3_64bits(&now_ns, sizeof now_ns) < share * 0x1p64;
}

/* From a look that is done to SEKALI_HIT, SEKALI_MISS with a marker, or trouble. */
static sekali_result decide(struct fetch *fetch)
{
    struct lookup *lookup = &fetch->lookup;
    const sekali_policy *policy = lookup->policy;
    for (;;) {
        if (query_has_manifest(&lookup->query))
            variants_choose(lookup);
        enum found found = lookup->query.found;
        fetch->verifies = found == FOUND_FRESH && policy->verify > 0 && !fetch->has_looked &&
                          is_sampled(policy->verify);
        bool served = (found == FOUND_FRESH && !fetch->verifies) ||
                      (found == FOUND_STALE && policy->flags & SEKALI_NO_REFRESH);
        fetch->role = served ? ROLE_SERVED : ROLE_UNDECIDED;
        sekali_result result = served ? SEKALI_OK : handle_run_writer(lookup->cache, claim, fetch);
        if (result != SEKALI_OK && lookup_has_value(lookup)) {
            fetch->role = ROLE_SERVED;
            result = SEKALI_OK;
        }
        if (result == SEKALI_OK && fetch->role == ROLE_WAITER)
            result = wait_for_owner(fetch);
        else if (fetch->role == ROLE_OWNER && !fetch->verifies && handle_upstream(lookup->cache))
            result = ask_upstream(fetch);
        if (result != SEKALI_OK)
            return result;
        if (fetch->role == ROLE_OWNER)
            return SEKALI_MISS;
        if (fetch->role == ROLE_SERVED && !query_has_manifest(&lookup->query) &&
            lookup_accept(lookup))
            return SEKALI_HIT;
    }
}

static sekali_result give_up_marker(struct store *store, void *ticket, unsigned stripe)
{
    (void)stripe;
    marker_end(store, ticket, ENDING_DECLINED);
    return SEKALI_OK;
}

static sekali_result start_flight(struct fetch *fetch, sekali_flight **flight)
{
    struct lookup *lookup = &fetch->lookup;
    sekali_report *report = lookup->policy->report;
    if (!fetch->verifies)
        lookup_explain_further(lookup);
    *flight = flight_new(lookup, &fetch->ticket, fetch->version, fetch->verifies, &fetch->claim);
    if (!*flight) {
        upstream_release(lookup->cache, &lookup->id, &fetch->claim, true);
        handle_run(lookup->cache, give_up_marker, &fetch->ticket);
        return SEKALI_NO_MEMORY;
    }
    value_clear(lookup->query.out);
    if (report && fetch->verifies) {
        report->verifying = true;
        strcpy(report->why, "verifying");
    }
    return SEKALI_MISS;
}

sekali_result sekali_begin(sekali *cache, sekali_key *key, const sekali_policy *policy,
                           sekali_value *out, sekali_flight **flight)
{
    struct fetch fetch;
    struct lookup *lookup = &fetch.lookup;
    *flight = NULL;
    sekali_result result = lookup_start(lookup, cache, key, policy, out);
    bool forced = lookup->policy->flags & SEKALI_FORCE;
    lookup->counts_up_to = FOUND_FRESH;
    lookup->cause = forced ? SEKALI_CAUSE_OTHER : SEKALI_CAUSE_NONE;
    fetch.goes_ahead = forced || lookup->policy->wait_ms <= 0;
    fetch.has_looked = fetch.timed_out = fetch.has_owned = false;
    fetch.first_generation = 0;
    fetch.failures = 0;
    fetch.ending = ENDING_NOT_YET;

    if (result == SEKALI_OK && forced)
        lookup_need_digest(lookup);
    else if (result == SEKALI_OK)
        result = handle_run(cache, look, &fetch);
    if (result == SEKALI_OK)
        result = decide(&fetch);
    if (result == SEKALI_MISS)
        result = start_flight(&fetch, flight);
    if (result == SEKALI_HIT || result == SEKALI_MISS || result == SEKALI_INTERRUPTED)
        return result;
    return lookup_bypass(lookup, result);
}

static sekali_result fall_back(sekali *cache, sekali_flight *flight, sekali_value *out)
{
    const sekali_options *options = handle_options(cache);
    sekali_result result = sekali_fall_back(flight, out);
    if (result == SEKALI_HIT && options->log)
        options->log(options->context, SEKALI_FAILED,
                     "a refresh failed, so the stale value was served");
    return result;
}

sekali_result sekali_fetch(sekali *cache, sekali_key *key, const sekali_policy *policy,
                           sekali_compute *compute, void *context, sekali_value *out)
{
    sekali_flight *flight;
    sekali_result result = sekali_begin(cache, key, policy, out, &flight);
    if (result != SEKALI_MISS && result != SEKALI_BYPASS)
        return result;
    if (compute(context, out) != 0 || out->incomplete) {
        return fall_back(cache, flight, out);
    }
    sekali_commit(flight, out->data, out->size, out->tag);
    return result;
}
