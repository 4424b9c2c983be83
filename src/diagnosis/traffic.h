/* What a namespace's counters say about its recent calls. */
#ifndef SEKALI_DIAGNOSIS_TRAFFIC_H
#define SEKALI_DIAGNOSIS_TRAFFIC_H

#include "diagnosis/block.h"

struct traffic {
    uint64_t total[SEKALI_COUNTER_COUNT];
    /* Over at least the last 500 calls: lookups, hits, misses and their causes but the other ones,
     * waits, bypassed, stored and unstored. The rest are 0. */
    uint64_t recent[SEKALI_COUNTER_COUNT];
    uint64_t streak_lookups; /* in the present run with almost no hits; 0 if it may be a warm-up */
    uint64_t streak_hits;
    bool impure; /* a verification failed, and not long ago */
    bool evicts; /* entries were evicted since the store's limit last rose */
};

/* Takes a snapshot of the counters if one is due, and says so. `serial` counts the misses or the
 * results, whichever is being noted. */
bool traffic_check(const struct diagnosis_subject *subject, uint32_t serial);

/* If the store's limit has risen, forgets the calls that had lacked room. A check does this too. */
void traffic_follow_limit(const struct diagnosis_subject *subject);

/* Makes the next check due. */
void traffic_make_check_due(const struct diagnosis_subject *subject);

void traffic_read(const struct diagnosis_subject *subject, struct traffic *traffic);

/* Results that were computed or put, and could not be stored. */
uint64_t traffic_unstored(const uint64_t counters[SEKALI_COUNTER_COUNT]);

/* Lookups or puts, whichever are more, and bypassed calls. */
uint64_t traffic_calls(const uint64_t counters[SEKALI_COUNTER_COUNT]);

#endif
