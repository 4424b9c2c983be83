/* The index: where each entry lay when last read, how often it is hit, and what became of keys
 * that are gone. LMDB holds the truth; without a slot, an entry is only slower to read.
 *
 * A slot's label names one version of one key, by a fingerprint and a stamp. Only a writer makes a
 * label live, after its commit, and it takes the old one down before. So a record that is whole and
 * carries the stamp of a live label is current, wherever it was found, and readers may write
 * addresses and counts freely. A kill at any point leaves at worst an entry with no slot. */
#ifndef SEKALI_INDEX_H
#define SEKALI_INDEX_H

#include "store/store.h"

enum fate { FATE_EMPTY, FATE_EVICTED, FATE_EXPIRED, FATE_OTHER, FATE_LIVE };

enum {
    /* A label is fingerprint, fate, stamp. */
    STAMP_BITS = 27,
    FINGERPRINT_SHIFT = STAMP_BITS + 3,
    /* A live slot's use is address, lines, epoch, flags, count. A dead one's is time and count. */
    USE_COUNT = 31,
    USE_EVER = 1 << 6,
    USE_LATELY = 1 << 7,
    USE_BITS = 8,
    EPOCH_BITS = 15,
    LINES_SHIFT = USE_BITS + EPOCH_BITS,
    MOST_LINES = 31,
    ADDRESS_SHIFT = LINES_SHIFT + 5,
};
#define STAMP_MASK ((UINT32_C(1) << STAMP_BITS) - 1)
#define EPOCH_MASK ((UINT32_C(1) << EPOCH_BITS) - 1)

/* A key's place in the index, as it was at one moment. */
struct sighting {
    struct bucket *bucket;
    struct slot *slot; /* NULL unless the key has a live one */
    uint64_t use;
    uint32_t stamp;
    uint32_t epoch;
};

static inline uint64_t index_label(uint64_t locator, enum fate fate, uint32_t stamp)
{
    return locator << FINGERPRINT_SHIFT | (uint64_t)fate << STAMP_BITS | stamp;
}

static inline uint64_t index_bucket_count(const struct store *store)
{
    uint64_t sealed = store->control->identity.buckets;
    uint64_t count = unseal(sealed);
    return seal(count) == sealed && count >= FIRST_BUCKETS && count <= store->most_buckets
               ? count
               : FIRST_BUCKETS;
}

/* Linear hashing: the table grows and shrinks one bucket at a time. */
static inline uint64_t index_home(uint64_t locator, uint64_t count)
{
    uint64_t mask = UINT64_MAX >> __builtin_clzll(count);
    return (locator & mask) < count ? locator & mask : locator & mask >> 1;
}

static inline struct sighting index_find(const struct store *store, uint64_t locator)
{
    struct sighting seen = {
        .bucket = &store->control->buckets[index_home(locator, index_bucket_count(store))],
        .epoch = store->control->identity.hint_epoch & EPOCH_MASK,
    };
    __builtin_prefetch(seen.bucket->spilled_hits);
    uint64_t wanted = index_label(locator, FATE_LIVE, 0);
    size_t found = BUCKET_SLOTS;
    /* With no early exit, since the processor cannot guess where that would come. */
#pragma GCC unroll 7
    for (size_t i = 0; i < BUCKET_SLOTS; i++)
        found = (seen.bucket->slots[i].label ^ wanted) <= STAMP_MASK ? i : found;
    if (found == BUCKET_SLOTS)
        return seen;
    uint64_t difference = seen.bucket->slots[found].label ^ wanted;
    if (difference <= STAMP_MASK) {
        seen.slot = &seen.bucket->slots[found];
        seen.stamp = (uint32_t)difference;
        seen.use = load_relaxed(&seen.slot->use);
    }
    return seen;
}

/* Where to try first, or 0. */
static inline uint64_t index_hint(const struct sighting *seen)
{
    bool current = (seen->use >> USE_BITS & EPOCH_MASK) == seen->epoch;
    return current ? seen->use >> ADDRESS_SHIFT << 1 : 0;
}

/* How many cache lines the record there takes, so that they can all be asked for at once. */
static inline size_t index_hint_lines(const struct sighting *seen)
{
    return seen->use >> LINES_SHIFT & MOST_LINES;
}

/* While an entry has no slot, a bit in each word says that it was hit. Either is enough, since
 * another entry may share one and clear it. */
static inline uint64_t index_spill_bit(uint64_t locator, size_t word)
{
    return UINT64_C(1) << (locator >> (40 + 6 * word) & 63);
}

/* Once an entry is hot this writes nothing, so its readers share the cache line. */
static inline void index_note_hit(const struct sighting *seen, uint64_t locator, uint32_t stamp,
                                  uint64_t address, uint64_t lines)
{
    if (seen->slot && seen->stamp == stamp) {
        uint64_t old = seen->use;
        uint64_t count = (old & USE_COUNT) + ((old & USE_COUNT) < USE_COUNT);
        uint64_t use = address >> 1 << ADDRESS_SHIFT |
                       (lines < MOST_LINES ? lines : MOST_LINES) << LINES_SHIFT |
                       seen->epoch << USE_BITS | USE_LATELY | USE_EVER | count;
        if (use != old)
            atomic_compare_exchange_strong(&seen->slot->use, &old, use);
        return;
    }
    for (size_t word = 0; word < SPILL_WORDS; word++) {
        _Atomic uint64_t *bits = &seen->bucket->spilled_hits[word];
        if (!(load_relaxed(bits) & index_spill_bit(locator, word)))
            atomic_fetch_or(bits, index_spill_bit(locator, word));
    }
}

struct usage {
    unsigned count;
    bool ever;
    bool lately; /* since it was last queued */
};

struct usage index_usage(const struct store *store, uint64_t locator, uint32_t stamp);

/* Why a key that is not in LMDB misses. If `remember`, an unseen key is seen from now on. */
sekali_cause index_miss_cause(const struct store *store, uint64_t locator, bool remember);

/* The calls below need the write gate. */

/* The count of uses that a key about to be stored has earned before. */
unsigned index_earned_count(const struct store *store, uint64_t locator);

/* Before the commit that removes or replaces the entry. */
void index_take_down(const struct store *store, uint64_t locator, enum fate fate);

/* After the commit that stored it. */
void index_put_up(const struct store *store, uint64_t locator, uint32_t stamp, unsigned count);

/* Clears `lately`, and lets old fame fade. */
void index_requeue(const struct store *store, uint64_t locator, uint32_t stamp);

/* Each moves the table a bounded step towards the size that it needs, and says if it did. */
bool index_grow(struct store *store);
bool index_shrink(struct store *store);

void index_clear(struct store *store);

/* After a reboot, when the labels may be older than LMDB. Counts of use stay. */
void index_forget_addresses(const struct store *store);

#endif
