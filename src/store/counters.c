#include "store/counters.h"

#include "key/key.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { SUFFIX_LENGTH = sizeof "~12345678" - 1 };

/* Everyone who writes a name writes the same bytes, so a killed writer needs no lock. */
static void write_name(struct space_name *row, const char *name, size_t size, uint64_t hash)
{
    char text[SPACE_NAME_SIZE] = "";
    if (size < SPACE_NAME_SIZE) {
        memcpy(text, name, size);
    } else {
        size_t kept = SPACE_NAME_SIZE - 1 - SUFFIX_LENGTH;
        while (kept > 0 && (name[kept] & 0xC0) == 0x80) /* inside a UTF-8 sequence */
            kept--;
        snprintf(text, sizeof text, "%.*s~%08x", (int)kept, name, (unsigned)(hash >> 32));
    }
    for (size_t i = 0; i < SPACE_NAME_SIZE; i++)
        store_relaxed(&row->text[i], text[i]);
    row->counted_since = row->used_at = (uint32_t)time(NULL);
    row->ready = true;
}

unsigned namespace_claim(const struct store *store, const char *name, size_t size)
{
    return namespace_claim_hashed(store, name, size, namespace_hash(name, size));
}

unsigned namespace_claim_hashed(const struct store *store, const char *name, size_t size,
                                uint64_t hash)
{
    struct control *control = store->control;
    bool pooled =
        size == strlen(SEKALI_POOLED_NAMESPACE) && !memcmp(name, SEKALI_POOLED_NAMESPACE, size);
    for (unsigned probe = 0; !pooled && probe < SEKALI_MAX_NAMESPACES; probe++) {
        unsigned space = ((hash >> 32) + probe) % SEKALI_MAX_NAMESPACES;
        uint64_t owner = control->space_hashes[space];
        if (owner == 0 &&
            atomic_compare_exchange_strong(&control->space_hashes[space], &owner, hash))
            owner = hash;
        if (owner != hash)
            continue;
        if (!control->space_names[space].ready)
            write_name(&control->space_names[space], name, size, hash);
        uint32_t now = (uint32_t)time(NULL);
        if (load_relaxed(&control->space_names[space].used_at) != now)
            control->space_names[space].used_at = now;
        return space;
    }
    if (!control->space_names[SPACE_POOLED].ready)
        write_name(&control->space_names[SPACE_POOLED], SEKALI_POOLED_NAMESPACE,
                   strlen(SEKALI_POOLED_NAMESPACE), 0);
    return SPACE_POOLED;
}

void namespace_replace(const struct store *store, unsigned space, const char *name, size_t size)
{
    struct space_name *row = &store->control->space_names[space];
    row->ready = false;
    row->was_reused = true;
    counters_reset(store, space);
    store->control->space_hashes[space] = namespace_hash(name, size);
    write_name(row, name, size, namespace_hash(name, size));
}

bool namespace_name(const struct store *store, unsigned space, char name[SPACE_NAME_SIZE])
{
    const struct space_name *row = &store->control->space_names[space];
    bool shown = space != SPACE_INTERNAL && row->ready;
    for (size_t i = 0; i < SPACE_NAME_SIZE; i++)
        name[i] = shown && i < SPACE_NAME_SIZE - 1 ? load_relaxed(&row->text[i]) : '\0';
    return shown;
}

unsigned namespace_find(const struct store *store, const char *name)
{
    uint64_t hash = namespace_hash(name, strlen(name));
    char shown[SPACE_NAME_SIZE];
    for (unsigned space = 0; space < SPACES; space++) {
        if (namespace_name(store, space, shown) &&
            (store->control->space_hashes[space] == hash || !strcmp(shown, name)))
            return space;
    }
    return SPACES;
}

void count_computation(const struct store *store, unsigned space, uint64_t microseconds)
{
    count(store, space, SEKALI_COMPUTED);
    count_by(store, space, SEKALI_SECONDS_COMPUTING, microseconds);
    _Atomic uint64_t *slowest = &store->control->counters[space][SEKALI_SLOWEST_SECONDS];
    uint64_t known = *slowest;
    while (known < microseconds && !atomic_compare_exchange_weak(slowest, &known, microseconds))
        continue;
}

void counters_read(const struct store *store, unsigned space,
                   uint64_t counters[SEKALI_COUNTER_COUNT])
{
    const struct control *control = store->control;
    for (size_t i = 0; i < SEKALI_COUNTER_COUNT; i++)
        counters[i] = control->counters[space][i];
    for (size_t stripe = 0; stripe < STRIPES; stripe++) {
        counters[SEKALI_HITS] += control->hit_counters[stripe][space].hits;
        counters[SEKALI_SECONDS_SAVED] += control->hit_counters[stripe][space].saved_us;
    }
    counters[SEKALI_ENTRIES] = gauge_read(store, space, SEKALI_ENTRIES);
    counters[SEKALI_VALUE_BYTES] = gauge_read(store, space, SEKALI_VALUE_BYTES);
    counters[SEKALI_MISSES] = counters[SEKALI_MISSES_UNIQUE] + counters[SEKALI_MISSES_EXPIRED] +
                              counters[SEKALI_MISSES_EVICTED] + counters[SEKALI_MISSES_OTHER];
    counters[SEKALI_LOOKUPS] = counters[SEKALI_HITS] + counters[SEKALI_MISSES];
}

void counters_reset(const struct store *store, unsigned space)
{
    struct control *control = store->control;
    for (size_t i = SEKALI_LOOKUPS; i < COUNTER_SLOTS; i++)
        control->counters[space][i] = 0;
    for (size_t stripe = 0; stripe < STRIPES; stripe++) {
        control->hit_counters[stripe][space].hits = 0;
        control->hit_counters[stripe][space].saved_us = 0;
    }
    control->space_names[space].counted_since = (uint32_t)time(NULL);
    struct diagnosis_subject subject = namespace_subject(store, space);
    diagnosis_reset(&subject);
}

static void read_subjects_counters(const struct diagnosis_subject *subject,
                                   uint64_t counters[SEKALI_COUNTER_COUNT])
{
    counters_read(subject->store, subject->space, counters);
}

static uint64_t subjects_highest_limit(const struct diagnosis_subject *subject)
{
    const struct store *store = subject->store;
    return location_largest_size(store->location, store_size(store));
}

struct diagnosis_subject namespace_subject(const struct store *store, unsigned space)
{
    return (struct diagnosis_subject){.memory = store->control->diagnosis,
                                      .space = space,
                                      .pooled = space == SPACE_POOLED,
                                      .read_counters = read_subjects_counters,
                                      .store = store,
                                      .limit = store->max_size,
                                      .highest_limit = subjects_highest_limit};
}
