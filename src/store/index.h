/* The index is the only authority: an entry exists exactly while a live slot holds its position.
 *
 * A slot is one word, and changes only by compare-and-swap. Only the holder of the write gate makes
 * one live; anyone may take one down. A slot that was taken down stays as a ghost, which says why
 * its key is gone, until its place is needed. A key has a choice of two buckets. */
#ifndef SEKALI_INDEX_H
#define SEKALI_INDEX_H

#include "store/gate.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum ghost {
    GHOST_NONE,
    GHOST_EVICTED,
    GHOST_EXPIRED,
    GHOST_OTHER,
    GHOST_RESERVED, /* the gate's holder is about to make it live, unless a delete comes first */
};

enum {
    /* A slot is a fingerprint and the live bit; then position, size class and hits if it is live,
     * else time, ghost and uses. */
    FINGERPRINT_SHIFT = 40,
    LIVE_SHIFT = 39,
    POSITION_SHIFT = 5,
    POSITION_BITS = LIVE_SHIFT - POSITION_SHIFT,
    SIZE_CLASS_SHIFT = 3,
    MOST_HITS = 7,
    TIME_SHIFT = 8,
    GHOST_SHIFT = 5,
    MOST_GHOST_USES = 31,

    POSITION_ALIGNMENT = 8,
    /* The fingerprint is the rest of a 32-bit hash, so a bucket can be split without its keys. */
    HOME_BITS = 8,
    KEY_SLOTS = 2 * BUCKET_SLOTS,
};

/* Positions are multiplied by this, so that a flipped bit leads far away, and never to an older
 * version of the same key. */
#define POSITION_SCRAMBLER UINT64_C(0x9E3779B97F4A7C15)
#define POSITION_UNSCRAMBLER UINT64_C(0xF1DE83E19937733D)
#define POSITION_MASK ((UINT64_C(1) << POSITION_BITS) - 1)

/* A slot, and what it held at one moment. */
struct slot {
    _Atomic uint64_t *place;
    uint64_t word;
};

/* While the table changes size, `next_count` differs from `count`, and slots are being copied to
 * their next buckets. Readers use `count` alone. Whoever takes a slot down must do it under both,
 * until the shape is the same before and after. */
struct index_shape {
    uint64_t word;
    uint64_t count;
    uint64_t next_count;
};

enum { SHAPE_STEPS_BITS = 24, SHAPE_GROWS = 1 << 24, SHAPE_SHRINKS = 1 << 25 };

static inline struct index_shape index_shape(const struct store *store)
{
    uint64_t word = store->control->identity.index_shape;
    uint64_t number = store_checked(word);
    uint64_t count = (number & ((1 << SHAPE_STEPS_BITS) - 1)) * STEP_BUCKETS;
    uint64_t next_count = count + (number & SHAPE_GROWS ? STEP_BUCKETS : 0) -
                          (number & SHAPE_SHRINKS ? STEP_BUCKETS : 0);
    if (count - 1 >= store->most_buckets || next_count - 1 >= store->most_buckets)
        guard_escape();
    return (struct index_shape){word, count, next_count};
}

static inline bool index_has_changed(const struct store *store, const struct index_shape *shape)
{
    return store->control->identity.index_shape != shape->word;
}

/* Linear hashing: the table grows and shrinks at its end. */
static inline uint64_t index_home(uint32_t hash, uint64_t count)
{
    uint64_t mask = UINT64_MAX >> __builtin_clzll(count);
    return hash & mask >> ((hash & mask) >= count);
}

static inline uint32_t index_hash(uint64_t locator, unsigned choice)
{
    return (uint32_t)(locator >> 32 * choice);
}

static inline void index_prefetch(const struct bucket *buckets, uint64_t count, uint64_t locator)
{
    __builtin_prefetch(&buckets[index_home(index_hash(locator, 0), count)]);
    __builtin_prefetch(&buckets[index_home(index_hash(locator, 1), count)]);
}

/* The slots that bear a key's fingerprint, live or not. */
struct probe {
    struct bucket *buckets[2];
    uint64_t locator;
    unsigned matches; /* a bit for each of KEY_SLOTS */
};

/* With no early exit, since the processor cannot guess where that would come. */
static inline unsigned bucket_matches(const struct bucket *bucket, uint32_t fingerprint)
{
    unsigned matches = 0;
#if defined(__SSE2__) && !defined(__SANITIZE_THREAD__)
    const float *words = (const float *)bucket;
    atomic_signal_fence(memory_order_seq_cst);
    for (unsigned i = 0; i < BUCKET_SLOTS; i += 4) {
        __m128 highs = _mm_shuffle_ps(_mm_load_ps(words + 2 * i), _mm_load_ps(words + 2 * i + 4),
                                      _MM_SHUFFLE(3, 1, 3, 1));
        __m128i found = _mm_srli_epi32(_mm_castps_si128(highs), FINGERPRINT_SHIFT - 32);
        __m128i equal = _mm_cmpeq_epi32(found, _mm_set1_epi32((int)fingerprint));
        matches |= (unsigned)_mm_movemask_ps(_mm_castsi128_ps(equal)) << i;
    }
    atomic_signal_fence(memory_order_seq_cst);
#else
    for (unsigned i = 0; i < BUCKET_SLOTS; i++)
        matches |= (unsigned)(bucket->slots[i] >> FINGERPRINT_SHIFT == fingerprint) << i;
#endif
    return matches;
}

static inline struct probe index_probe(const struct store *store, uint64_t locator, uint64_t count)
{
    struct bucket *first = &store->control->buckets[index_home(index_hash(locator, 0), count)];
    struct bucket *second = &store->control->buckets[index_home(index_hash(locator, 1), count)];
    return (struct probe){{first, second},
                          locator,
                          bucket_matches(first, index_hash(locator, 0) >> HOME_BITS) |
                              bucket_matches(second, index_hash(locator, 1) >> HOME_BITS)
                                  << BUCKET_SLOTS};
}

static inline bool index_next(struct probe *probe, struct slot *slot)
{
    while (probe->matches) {
        unsigned number = (unsigned)__builtin_ctz(probe->matches);
        unsigned choice = number / BUCKET_SLOTS;
        probe->matches &= probe->matches - 1;
        struct bucket *bucket = choice ? probe->buckets[1] : probe->buckets[0];
        slot->place = &bucket->slots[number % BUCKET_SLOTS];
        slot->word = *slot->place;
        if (slot->word &&
            slot->word >> FINGERPRINT_SHIFT == index_hash(probe->locator, choice) >> HOME_BITS)
            return true;
    }
    return false;
}

static inline bool slot_is_live(uint64_t word)
{
    return word >> LIVE_SHIFT & 1;
}

static inline enum ghost slot_ghost(uint64_t word)
{
    return slot_is_live(word) ? GHOST_NONE : (enum ghost)(word >> GHOST_SHIFT & 7);
}

/* Since the entry was last written to the log. */
static inline unsigned slot_hits(uint64_t word)
{
    return word & MOST_HITS;
}

static inline uint64_t slot_position(const struct store *store, uint64_t word)
{
    uint64_t base = store_checked(store->control->identity.position_base) * POSITION_BASE_STEP;
    uint64_t low = (word >> POSITION_SHIFT) * POSITION_UNSCRAMBLER;
    return base + ((low - base / POSITION_ALIGNMENT) & POSITION_MASK) * POSITION_ALIGNMENT;
}

/* About how many bytes the entry has, so that they can all be asked for at once. */
static inline size_t slot_prefetch_bytes(uint64_t word)
{
    return (size_t)256 << (word >> SIZE_CLASS_SHIFT & 3);
}

/* Whether it still names the same bytes of the log. */
static inline bool slot_holds(const struct slot *slot)
{
    return (*slot->place ^ slot->word) <= MOST_HITS;
}

/* Once an entry is hot this writes nothing, so its readers share the cache line. */
static inline void slot_note_hit(struct slot slot)
{
    if (slot_hits(slot.word) < MOST_HITS)
        atomic_compare_exchange_strong(slot.place, &slot.word, slot.word + 1);
}

/* These two change a slot unless more than its count of hits has changed, and say if they did. */
bool slot_take_down(const struct store *store, struct slot slot, enum ghost ghost, unsigned uses);
bool slot_publish(struct slot slot, uint64_t position, uint64_t bytes);

/* Why a key that has no entry misses. If `remember`, an unseen key is seen from now on. */
sekali_cause index_miss_cause(const struct store *store, uint64_t locator, bool remember);

/* Gives a bucket's live slots, and returns how many. */
unsigned index_list_bucket(const struct store *store, uint64_t bucket, uint64_t count,
                           struct slot slots[BUCKET_SLOTS]);

/* ---- These need the write gate. ---- */

/* Reserves a slot for a key that has no live one, and gives the uses that its ghost has earned it.
 * If every slot is live, returns false with the least used. */
bool index_reserve(const struct store *store, uint64_t locator, struct slot *slot, unsigned *uses);

/* Each adds or removes STEP_BUCKETS. It does not shrink if that would lose an entry. */
sekali_result index_grow(const struct writer *writer);
bool index_shrink(const struct writer *writer);

#endif
