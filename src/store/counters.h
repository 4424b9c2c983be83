/* Namespaces and their counters. A namespace's row is called its space. No call takes a lock. */
#ifndef SEKALI_COUNTERS_H
#define SEKALI_COUNTERS_H

#include "store/store.h"

/* The space of a namespace, which gets one if it has none; SPACE_POOLED when they have run out. */
unsigned namespace_claim(const struct store *store, const char *name, size_t size);

/* For a name that may have been cut short, with the hash of all of it. */
unsigned namespace_claim_hashed(const struct store *store, const char *name, size_t size,
                                uint64_t hash);

/* Gives a row to another name, with new counters. Needs the write gate. */
void namespace_replace(const struct store *store, unsigned space, const char *name, size_t size);

/* By a name as given or as shown. SPACES if it has none. */
unsigned namespace_find(const struct store *store, const char *name);

/* The name to show. False for a space that is not in use, or not for users' eyes. */
bool namespace_name(const struct store *store, unsigned space, char name[SPACE_NAME_SIZE]);

static inline void count_by(const struct store *store, unsigned space, sekali_counter counter,
                            uint64_t amount)
{
    atomic_fetch_add_explicit(&store->control->counters[space][counter], amount,
                              memory_order_relaxed);
}

static inline void count(const struct store *store, unsigned space, sekali_counter counter)
{
    count_by(store, space, counter, 1);
}

/* A removal can be counted before the write that it undoes. */
static inline uint64_t gauge_read(const struct store *store, unsigned space, sekali_counter gauge)
{
    uint64_t value = store->control->counters[space][gauge];
    return value > INT64_MAX ? 0 : value;
}

static inline void count_hit(const struct store *store, unsigned stripe, unsigned space,
                             uint64_t saved_us)
{
    struct hit_counters *counters = &store->control->hit_counters[stripe][space];
    atomic_fetch_add_explicit(&counters->hits, 1, memory_order_relaxed);
    if (saved_us)
        atomic_fetch_add_explicit(&counters->saved_us, saved_us, memory_order_relaxed);
}

void count_computation(const struct store *store, unsigned space, uint64_t microseconds);

void counters_read(const struct store *store, unsigned space,
                   uint64_t counters[SEKALI_COUNTER_COUNT]);
void counters_reset(const struct store *store, unsigned space);

struct diagnosis_subject namespace_subject(const struct store *store, unsigned space);

#endif
