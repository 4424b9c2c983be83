/* Turns lifetime counters into recent ones, by subtracting snapshots.
 *
 * Hits do not come through here, so snapshots are taken on misses. A reader subtracts the newest
 * one that has enough calls after it: a run of nothing but hits ends a finding all the same. */
#include "diagnosis/traffic.h"

#include <math.h>
#include <string.h>
#include <time.h>

enum {
    CHECK_EVENTS = 64,
    WINDOW_CALLS = 1000,
    LEAST_RECENT_CALLS = 500,

    STREAK_MISSES = 1900, /* a streak with N hits needs N + 1 times this many */
    STREAK_MISSES_AFTER_A_HIT = 15000,
    STREAK_ONE_HIT_IN = 50,
    STREAK_SPARE_HITS = 4,
    STEADY_ODDS = 100,

    IMPURE_FOR_VERIFICATIONS = 200,
    IMPURE_FOR_LOOKUPS = 10000,
};

enum snapshot {
    LAST_CHECK,
    THIS_WINDOW,
    LAST_WINDOW,
};

static const sekali_counter WATCHED[TRAFFIC_COUNTERS] = {
    SEKALI_HITS,
    SEKALI_MISSES,
    SEKALI_MISSES_UNIQUE,
    SEKALI_MISSES_EXPIRED,
    SEKALI_MISSES_EVICTED,
    SEKALI_BYPASSED,
    SEKALI_STORED,
    SEKALI_UNSTORED_TOO_LARGE,
    SEKALI_UNSTORED_INPUT_CHANGED,
    SEKALI_UNSTORED_DECLINED,
    SEKALI_UNSTORED_TROUBLE,
    SEKALI_BYPASSED_CROWDED,
    SEKALI_COALESCED,
    SEKALI_WAIT_TIMEOUTS,
};

uint64_t traffic_unstored(const uint64_t counters[SEKALI_COUNTER_COUNT])
{
    return counters[SEKALI_UNSTORED_TOO_LARGE] + counters[SEKALI_UNSTORED_INPUT_CHANGED] +
           counters[SEKALI_UNSTORED_DECLINED] + counters[SEKALI_UNSTORED_TROUBLE];
}

uint64_t traffic_calls(const uint64_t counters[SEKALI_COUNTER_COUNT])
{
    const uint64_t writes = counters[SEKALI_STORED] + traffic_unstored(counters);
    return counters[SEKALI_BYPASSED] +
           (counters[SEKALI_LOOKUPS] > writes ? counters[SEKALI_LOOKUPS] : writes);
}

/* A snapshot that is ahead was taken after the counters were read, or before they were reset. */
static uint64_t since(uint64_t counter, uint32_t snapshot)
{
    const uint32_t difference = (uint32_t)counter - snapshot;
    return difference <= counter && difference <= INT32_MAX ? difference : 0;
}

static void subtract(const uint64_t total[SEKALI_COUNTER_COUNT], _Atomic uint32_t *snapshot,
                     uint64_t recent[SEKALI_COUNTER_COUNT])
{
    memset(recent, 0, SEKALI_COUNTER_COUNT * sizeof *recent);
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++)
        recent[WATCHED[i]] = since(total[WATCHED[i]], LOAD(snapshot[i]));
    recent[SEKALI_LOOKUPS] = recent[SEKALI_HITS] + recent[SEKALI_MISSES];
}

static void take_snapshots(struct traffic_state *state, const uint64_t total[SEKALI_COUNTER_COUNT])
{
    uint64_t window[SEKALI_COUNTER_COUNT];
    subtract(total, state->snapshots[THIS_WINDOW], window);
    /* An empty window holds a snapshot that is ahead, and would never fill. */
    const bool ends = traffic_calls(window) >= WINDOW_CALLS || traffic_calls(window) == 0;
    for (size_t i = 0; i < TRAFFIC_COUNTERS; i++) {
        STORE(state->snapshots[LAST_CHECK][i], (uint32_t)total[WATCHED[i]]);
        if (ends) {
            STORE(state->snapshots[LAST_WINDOW][i], LOAD(state->snapshots[THIS_WINDOW][i]));
            STORE(state->snapshots[THIS_WINDOW][i], (uint32_t)total[WATCHED[i]]);
        }
    }
}

/* While a cache warms up over many keys, its hits grow with the square of its misses. This weighs
 * that against a steady rate, from the hits in the first `share` of the misses and in the rest. */
static bool rate_is_steady(double share, double early_hits, double late_hits)
{
    return -early_hits * log(share) - late_hits * log1p(share) >= log(STEADY_ODDS);
}

static bool almost_no_hits(uint64_t hits, uint64_t misses)
{
    return hits <= STREAK_SPARE_HITS + misses / STREAK_ONE_HIT_IN;
}

static void start_streak(struct traffic_state *state, const uint64_t total[SEKALI_COUNTER_COUNT])
{
    STORE(state->streak_is_steady, false);
    STORE(state->streak_mark_misses, 0);
    STORE(state->streak_start_misses, (uint32_t)total[SEKALI_MISSES]);
    STORE(state->streak_start_hits, (uint32_t)total[SEKALI_HITS]);
}

/* A streak is a run of lookups with almost no hits. It is marked each time its length doubles. */
static void follow_streak(struct traffic_state *state, const uint64_t total[SEKALI_COUNTER_COUNT])
{
    const uint64_t misses = since(total[SEKALI_MISSES], LOAD(state->streak_start_misses));
    const uint64_t hits = since(total[SEKALI_HITS], LOAD(state->streak_start_hits));
    const uint64_t marked = LOAD(state->streak_mark_misses);
    if (!almost_no_hits(hits, misses) || !misses) {
        start_streak(state, total);
    } else if (misses >= (marked ? 2 * marked : STREAK_MISSES / 2)) {
        const double early_hits = LOAD(state->streak_mark_hits);
        STORE(state->streak_is_steady,
              marked && rate_is_steady((double)marked / misses, early_hits, hits - early_hits));
        STORE(state->streak_mark_misses, misses);
        STORE(state->streak_mark_hits, hits);
    }
}

static void follow_mismatches(struct traffic_state *state,
                              const uint64_t total[SEKALI_COUNTER_COUNT])
{
    if ((uint32_t)total[SEKALI_VERIFY_MISMATCHES] == LOAD(state->mismatches))
        return;
    STORE(state->verified_at_mismatch, (uint32_t)total[SEKALI_VERIFIED]);
    STORE(state->lookups_at_mismatch, (uint32_t)total[SEKALI_LOOKUPS]);
    STORE(state->mismatches, (uint32_t)total[SEKALI_VERIFY_MISMATCHES]);
}

static bool limit_has_risen(const struct diagnosis_subject *subject)
{
    const uint64_t known = LOAD(space_of(subject)->limit);
    return known && subject->limit > known;
}

void traffic_follow_limit(const struct diagnosis_subject *subject)
{
    struct space *space = space_of(subject);
    if (limit_has_risen(subject)) {
        uint64_t total[SEKALI_COUNTER_COUNT];
        subject->read_counters(subject, total);
        for (size_t i = 0; i < TRAFFIC_COUNTERS; i++) {
            if (WATCHED[i] != SEKALI_MISSES_EVICTED && WATCHED[i] != SEKALI_UNSTORED_TOO_LARGE)
                continue;
            for (size_t snapshot = 0; snapshot < TRAFFIC_SNAPSHOTS; snapshot++)
                STORE(space->traffic.snapshots[snapshot][i], (uint32_t)total[WATCHED[i]]);
        }
        start_streak(&space->traffic, total);
        STORE(space->evictions_at_rise, (uint32_t)total[SEKALI_EVICTIONS]);
    }
    STORE(space->limit, subject->limit);
}

bool traffic_check(const struct diagnosis_subject *subject, uint32_t serial)
{
    struct traffic_state *state = &space_of(subject)->traffic;
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    if (serial >= CHECK_EVENTS && serial % CHECK_EVENTS != 0 &&
        (uint32_t)now.tv_sec == LOAD(state->checked_at_seconds))
        return false;
    STORE(state->checked_at_seconds, (uint32_t)now.tv_sec);

    traffic_follow_limit(subject);
    uint64_t total[SEKALI_COUNTER_COUNT];
    subject->read_counters(subject, total);
    take_snapshots(state, total);
    follow_streak(state, total);
    follow_mismatches(state, total);
    return true;
}

void traffic_make_check_due(const struct diagnosis_subject *subject)
{
    STORE(space_of(subject)->traffic.checked_at_seconds, UINT32_MAX);
}

static void read_streak(struct traffic_state *state, struct traffic *traffic)
{
    const uint64_t misses = since(traffic->total[SEKALI_MISSES], LOAD(state->streak_start_misses));
    const uint64_t hits = since(traffic->total[SEKALI_HITS], LOAD(state->streak_start_hits));
    const bool is_long =
        misses >= (hits + 1) * STREAK_MISSES && (!hits || misses >= STREAK_MISSES_AFTER_A_HIT);
    const bool is_past_warm_up = is_long || LOAD(state->streak_is_steady);
    const bool lasts = almost_no_hits(traffic->recent[SEKALI_HITS], traffic->recent[SEKALI_MISSES]);
    traffic->streak_lookups = is_past_warm_up && lasts ? misses + hits : 0;
    traffic->streak_hits = hits;
}

static bool mismatch_is_recent(struct traffic_state *state,
                               const uint64_t total[SEKALI_COUNTER_COUNT])
{
    if ((uint32_t)total[SEKALI_VERIFY_MISMATCHES] != LOAD(state->mismatches))
        return true;
    return since(total[SEKALI_VERIFIED], LOAD(state->verified_at_mismatch)) <
               IMPURE_FOR_VERIFICATIONS &&
           (uint32_t)total[SEKALI_LOOKUPS] - LOAD(state->lookups_at_mismatch) < IMPURE_FOR_LOOKUPS;
}

void traffic_read(const struct diagnosis_subject *subject, struct traffic *traffic)
{
    struct traffic_state *state = &space_of(subject)->traffic;
    subject->read_counters(subject, traffic->total);
    for (size_t snapshot = 0; snapshot < TRAFFIC_SNAPSHOTS; snapshot++) {
        subtract(traffic->total, state->snapshots[snapshot], traffic->recent);
        if (traffic_calls(traffic->recent) >= LEAST_RECENT_CALLS)
            break;
    }
    read_streak(state, traffic);
    traffic->evicts =
        (uint32_t)traffic->total[SEKALI_EVICTIONS] != LOAD(space_of(subject)->evictions_at_rise);
    /* A reader writes nothing, so it forgets for itself what the next check will. */
    if (limit_has_risen(subject)) {
        traffic->recent[SEKALI_MISSES_EVICTED] = traffic->recent[SEKALI_UNSTORED_TOO_LARGE] = 0;
        traffic->streak_lookups = 0;
    }
    traffic->impure =
        traffic->total[SEKALI_VERIFY_MISMATCHES] && mismatch_is_recent(state, traffic->total);
}
