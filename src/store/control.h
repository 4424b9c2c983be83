/* The layout of the control file, which every process maps. It is part of the stored format.
 *
 * All zeroes is a valid state for everything but the identity. Any of it may hold garbage, so no
 * index or length from here is used unchecked. Fields that are not atomic belong to whoever holds
 * the write gate. */
#ifndef SEKALI_CONTROL_H
#define SEKALI_CONTROL_H

#include "diagnosis/diagnosis.h"

#include <stdalign.h>
#include <stdatomic.h>

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the stored format is that of 64-bit little-endian machines");

#define FORMAT_VERSION 1
#define CONTROL_MAGIC UINT64_C(0x0131696c616b6573)

enum {
    CACHE_LINE = 64,
    STRIPES = 16,

    SPACE_POOLED = SEKALI_MAX_NAMESPACES,
    SPACE_INTERNAL, /* remembered file digests; no listing shows it */
    SPACES,
    SPACE_NAME_SIZE = 92,
    COUNTER_SLOTS = 32,

    MARKERS = 1024,

    /* Sums that change with LMDB's transactions. The first two have a row for each namespace. */
    TALLY_ENTRIES = 0,
    TALLY_VALUE_BYTES = SPACES,
    TALLY_ALL_ENTRIES = 2 * SPACES,
    TALLY_PROBATION_BYTES,
    TALLIES,
    PENDING_TALLIES = 128,

    BUCKET_SLOTS = 7,
    SPILL_WORDS = 2,
    FIRST_BUCKETS = 256,
};
_Static_assert((int)SEKALI_COUNTER_COUNT <= COUNTER_SLOTS && (int)SPACES <= DIAGNOSIS_SPACES,
               "the tables have room");

/* Read by every call and seldom written. A sealed number carries check bits. */
struct identity {
    _Atomic uint64_t magic;
    _Atomic uint64_t generation; /* random; GENERATION_RETIRED once replaced */
    _Atomic uint64_t data_id;    /* names the LMDB file; 0 while there is none */
    _Atomic uint64_t map_size;   /* sealed; the largest that max_size has been */
    _Atomic uint64_t max_size;   /* sealed */
    _Atomic uint64_t buckets;    /* sealed */
    _Atomic uint64_t settled;    /* the boot and the data file that the ledger is true for */
    _Atomic uint32_t hint_epoch; /* hints from another epoch may point into holes */
};
#define GENERATION_RETIRED UINT64_MAX

struct gate {
    _Atomic uint32_t word; /* the holder's session, shifted past a bit for sleepers */
    _Atomic uint32_t turn; /* moves with progress */
    _Atomic uint32_t stalled_turn;
    _Atomic uint32_t holder_pid_space;
    _Atomic int32_t holder_tid;
};

struct tree_key {
    uint64_t major;
    uint64_t minor;
};

struct pending_tally {
    uint64_t row;
    uint64_t value;
};

struct ledger {
    _Atomic uint64_t published_txn;  /* the snapshot that readers use */
    _Atomic uint64_t writer_session; /* of whoever is in a transaction, should the gate fail */
    _Atomic uint32_t meta_sums[2];   /* of LMDB's two meta pages; 0 until a first commit there */
    _Atomic uint64_t sequence;       /* counts stored values */
    uint64_t first_sequence;         /* when the store was last empty */
    uint64_t queue_floor[2];         /* the rank last taken from each eviction queue */
    uint64_t backed_pages;           /* RAM is reserved for this many, unless `has_holes` */
    uint64_t has_holes;
    uint64_t punched_txn;          /* pages freed up to this transaction have been given back */
    uint64_t index_backed;         /* in bytes */
    _Atomic uint64_t discarded_id; /* an earlier data file that is being given back */
    struct tree_key repack_hand;
    struct tree_key upload;   /* the debris record of the value being uploaded */
    _Atomic uint64_t copy_id; /* of the data file that is being made to replace this one */
    uint64_t copy_session;    /* of its maker, or of a resize that may come to make one */
    uint64_t old_limit;       /* holds for the files while a resize is lowering the budget */
    uint64_t copy_bytes;      /* what it takes of the limit */
    struct tree_key copy_hand;
    uint64_t journal_start;
    uint64_t journal_end;
    _Atomic uint64_t pending_txn;
    uint64_t pending_count;
    struct pending_tally pending[PENDING_TALLIES];
    _Atomic uint64_t tallies[TALLIES];
};

struct space_name {
    _Atomic uint32_t ready;
    _Atomic char text[SPACE_NAME_SIZE];
};

struct hit_counters {
    _Atomic uint64_t hits;
    _Atomic uint64_t saved_us;
};

struct marker {
    _Atomic uint32_t state;
    _Atomic uint32_t session;
    _Atomic uint64_t digest[2];
    _Atomic uint64_t thread_token;
    _Atomic int64_t started_ns;
    _Atomic uint32_t probed_ms;
    _Atomic uint32_t pid_space;
    _Atomic int32_t pid;
    _Atomic uint16_t waiters;
    _Atomic uint8_t space;
    _Atomic uint8_t spawns;
};

struct slot {
    _Atomic uint64_t label;
    _Atomic uint64_t use;
};

struct bucket {
    alignas(2 * CACHE_LINE) struct slot slots[BUCKET_SLOTS];
    _Atomic uint64_t spilled_hits[SPILL_WORDS]; /* bits for hit entries that found no slot */
};

struct control {
    struct identity identity;
    alignas(2 * CACHE_LINE) struct gate write_gate;
    alignas(CACHE_LINE) struct gate upload_gate;
    alignas(CACHE_LINE) struct ledger ledger;
    alignas(CACHE_LINE) _Atomic uint64_t space_hashes[SPACES];
    struct space_name space_names[SPACES];
    _Atomic uint64_t counters[SPACES][COUNTER_SLOTS];
    struct hit_counters hit_counters[STRIPES][SPACES]; /* by processor, so hits share no line */
    _Atomic uint32_t marker_tags[MARKERS];
    struct marker markers[MARKERS];
    alignas(4096) unsigned char diagnosis[DIAGNOSIS_BYTES];
    struct bucket buckets[]; /* the index grows at the end of the file */
};

#define CONTROL_FIRST_SIZE (sizeof(struct control) + FIRST_BUCKETS * sizeof(struct bucket))

/* The index takes at most this share of the limit. */
enum { INDEX_SHARE_DIVISOR = 4 };

enum { SEAL_BITS = 24 };

static inline uint64_t seal(uint64_t number)
{
    return number << SEAL_BITS | (number * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - SEAL_BITS);
}

static inline uint64_t unseal(uint64_t sealed)
{
    return sealed >> SEAL_BITS;
}

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

#endif
