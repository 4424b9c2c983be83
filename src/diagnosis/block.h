/* The layout of the shared block, and how its words are read and written.
 *
 * Every word is a relaxed atomic that makes sense by itself. Racing or killed writers can lose an
 * observation, so conclusions rest on many of them. A set of fields is a mask of their slots. */
#ifndef SEKALI_DIAGNOSIS_BLOCK_H
#define SEKALI_DIAGNOSIS_BLOCK_H

#include "diagnosis/types.h"

#include <stdatomic.h>

#define LOAD(word) atomic_load_explicit(&(word), memory_order_relaxed)
#define STORE(word, value) atomic_store_explicit(&(word), value, memory_order_relaxed)
#define INCREASE(word, amount) atomic_fetch_add_explicit(&(word), amount, memory_order_relaxed)
#define ADD_SLOTS(word, slots) STORE(word, LOAD(word) | (slots))
#define REMOVE_SLOTS(word, slots) STORE(word, LOAD(word) & ~(slots))

#define FOR_EACH_SLOT(slot, slots)                                                                 \
    for (uint32_t slot##_left = (slots), (slot);                                                   \
         slot##_left && ((slot) = __builtin_ctz(slot##_left), true);                               \
         slot##_left &= slot##_left - 1)

enum {
    HISTORY_CELLS = 90,
    NAME_WORDS = 4096,
    SEEN_LINES = 1280,
    SEEN_WAYS = 8,
    RECENT_RINGS = 4,
    RECENT_RING_RECORDS = 20,
    RECENT_RECORD_WORDS = 24,
    TRAFFIC_COUNTERS = 14,
    TRAFFIC_SNAPSHOTS = 3,
    LARGE_RESULT_BYTES = 128, /* a shorter result may be a flag, or a phrase like "not found" */
};

struct field_slot {
    _Atomic uint32_t name; /* its id; 0 if the slot is free */
    _Atomic uint16_t last_value;
    _Atomic uint16_t distinct;         /* values in this round of misses */
    _Atomic uint16_t earlier_distinct; /* in the round before */
    _Atomic uint8_t repeats;           /* in this round; saturates */
    _Atomic uint8_t differences;       /* seen between keys with equal results */
};

struct field_state {
    struct field_slot slots[DIAGNOSIS_FIELDS];
    _Atomic uint32_t in_last_key;
    _Atomic uint32_t present[2]; /* lately, and before that */
    _Atomic uint32_t changed[2];
    _Atomic uint32_t recurring;          /* met again since the hand passed */
    _Atomic uint32_t unique;             /* in the last whole round */
    _Atomic uint32_t hand;               /* the next slot to recycle */
    _Atomic uint32_t parts;              /* of a map or a query */
    _Atomic uint32_t put_slots, has_put; /* the slots are those of the last put's key */
    _Atomic uint32_t missed_type_bits[2], put_type_bits[2]; /* see struct slotted_key */
};

struct history_state {
    _Atomic uint32_t end;
    _Atomic uint16_t cells[HISTORY_CELLS];
};

/* One word, so that a race cannot skew their ratio. */
struct tally {
    _Alignas(uint32_t) uint16_t results;
    int16_t avoidable;
};

/* See needless.c. */
struct needless_state {
    _Atomic struct tally tally;
    _Atomic uint32_t candidates;
    _Atomic uint32_t withheld;        /* kept out of the candidates, to see if the rest pass */
    _Atomic uint32_t withheld_before; /* with no verdict, so the last to be withheld again */
    _Atomic uint32_t once_rejected;   /* were in any rejected set of candidates */
    _Atomic uint32_t last_rejected;   /* the latest such set */
    _Atomic uint32_t mattering;       /* seen to change a result, so never candidates again */
    _Atomic uint16_t last_result;
    _Atomic uint16_t last_candidate_values;
    _Atomic uint16_t age; /* of the test, in results; this and the next four saturate */
    _Atomic uint16_t right_hits;
    _Atomic uint16_t contrasts;      /* right hits that were wrong without `last_rejected` */
    _Atomic uint16_t result_changes; /* from one right hit to the next */
    _Atomic uint16_t candidate_changes;
    _Atomic uint16_t duplicate_level; /* moving share of results that were seen before */
    _Atomic uint8_t comparisons;
    _Atomic uint8_t last_withheld;
    _Atomic uint8_t retries; /* tests with a withheld field that gave no verdict */
    _Atomic uint8_t last_was_large;
};

/* The low halves of counters, which are only ever subtracted. */
struct traffic_state {
    _Atomic uint32_t snapshots[TRAFFIC_SNAPSHOTS][TRAFFIC_COUNTERS]; /* newest first */
    _Atomic uint32_t checked_at_seconds;
    _Atomic uint32_t streak_start_misses, streak_start_hits;
    _Atomic uint32_t streak_mark_misses, streak_mark_hits; /* counted from its start */
    _Atomic uint32_t streak_is_steady;
    _Atomic uint32_t mismatches, verified_at_mismatch, lookups_at_mismatch;
};

struct rerun_state {
    _Atomic uint64_t mattered; /* a Bloom filter of the names that came with a new result */
    _Atomic uint32_t names[DIAGNOSIS_REASON_NAMES]; /* ids; 0 ends them */
    _Atomic uint32_t last_result, last_inputs, last_at_seconds;
    _Atomic uint32_t length, hits_at_start; /* of the reruns in a row */
    _Atomic float seconds;
    _Atomic uint8_t is_found, is_command, found_mattered;
    _Atomic uint8_t has_varied;   /* two results have differed */
    _Atomic uint8_t may_be_empty; /* the last rerun may have been a request that found nothing */
    _Atomic uint8_t used_inputs;  /* the last rerun had found inputs */
};

struct recent_ring {
    _Alignas(64) _Atomic uint32_t next;
    _Alignas(64) _Atomic uint64_t records[RECENT_RING_RECORDS][RECENT_RECORD_WORDS];
};

/* The state of one namespace. */
struct space {
    _Alignas(64) _Atomic uint32_t
        generation; /* survives a reset, so that older records do not match */
    _Atomic uint32_t misses;
    _Atomic uint32_t results;
    struct field_state fields;
    struct needless_state needless;
    struct history_state history;
    struct traffic_state traffic;
    struct rerun_state reruns;
    _Atomic uint32_t this_second, misses_before_it;
    _Atomic float refused_bytes;
    _Atomic uint32_t evictions_at_rise; /* when `limit` was last seen to rise */
    _Atomic uint64_t limit;             /* of the store, at the last check; 0 before the first */
};

struct block {
    struct space spaces[DIAGNOSIS_SPACES];
    _Atomic uint64_t names[NAME_WORDS];
    _Atomic uint64_t seen[SEEN_LINES][SEEN_WAYS];
    struct recent_ring recent[RECENT_RINGS];
};

_Static_assert(sizeof(struct block) <= DIAGNOSIS_BYTES, "the block outgrew its room");

static inline struct block *block_of(const struct diagnosis_subject *subject)
{
    return subject->memory;
}

static inline struct space *space_of(const struct diagnosis_subject *subject)
{
    return &block_of(subject)->spaces[subject->space % DIAGNOSIS_SPACES];
}

static inline uint32_t slot_bit(unsigned slot)
{
    return UINT32_C(1) << (slot % DIAGNOSIS_FIELDS);
}

/* Combines a hash with a number. */
static inline uint64_t mix(uint64_t hash, uint64_t number)
{
    hash = (hash ^ (number * UINT64_C(0x9e3779b97f4a7c15))) * UINT64_C(0xd6e8feb86659fd93);
    hash = (hash ^ (hash >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ (hash >> 32);
}

#endif
