/* The layout of the control file, which every process maps. It is part of the stored format.
 *
 * Any of it may hold garbage, so no index or length from here is used unchecked. Numbers that
 * decide what is served carry check bits, and are marked "checked". Fields that are not atomic
 * belong to whoever holds the write gate. */
#ifndef SEKALI_CONTROL_H
#define SEKALI_CONTROL_H

#include "diagnosis/diagnosis.h"

#include <stdalign.h>
#include <stdatomic.h>

_Static_assert(sizeof(void *) == 8 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the stored format is that of 64-bit little-endian machines");

#define FORMAT_VERSION 2
#define CONTROL_MAGIC UINT64_C(0x0232696c616b6573)

enum {
    CACHE_LINE = 64,
    STRIPES = 16,

    SPACE_POOLED = SEKALI_MAX_NAMESPACES,
    SPACE_INTERNAL, /* remembered file digests; no listing shows it */
    SPACES,
    SPACE_NAME_SIZE = 92,
    COUNTER_SLOTS = 40,

    /* A key's markers are in one group. The extra ones take memory only once they are needed. */
    MARKER_GROUPS = 64,
    GROUP_MARKERS = 16,
    GROUP_EXTRA_MARKERS = 224,

    LOG_FILES = 4,
    DRAFTS = 128,
    WORTH_LEVELS = 256,
    MOST_TAG_CELLS = 1 << 18,
    WRITTEN_FILTER_WORDS = 16384,

    UNSENT_EVENTS = 256,
    EVENT_WORDS = 7,

    BUCKET_SLOTS = 8,
    STEP_BUCKETS = 512, /* the index starts with this many, and changes by as many at a time */
};
_Static_assert((unsigned)SEKALI_COUNTER_COUNT <= COUNTER_SLOTS &&
                   (unsigned)SPACES <= DIAGNOSIS_SPACES,
               "the tables have room");

enum import_state { IMPORT_OVER = 1, IMPORT_PENDING, IMPORT_NO_ROOM, IMPORT_UNREADABLE };

/* Read by every call and seldom written. */
struct identity {
    _Atomic uint64_t magic;
    _Atomic uint64_t generation;    /* random; GENERATION_RETIRED once replaced */
    _Atomic uint64_t limit;         /* checked; twice the size, plus one if a resize set it */
    _Atomic uint64_t chain;         /* checked; which files the log has */
    _Atomic uint64_t index_shape;   /* checked */
    _Atomic uint64_t position_base; /* checked; slots hold only the low bits of a position */
    _Atomic uint64_t import;        /* an import_state */
    _Atomic uint64_t has_extra_markers;
    _Atomic uint64_t tag_cells;       /* checked; a power of two, or 0 until the table is needed */
    _Atomic uint64_t all_tags_cutoff; /* checked */
};
#define GENERATION_RETIRED UINT64_MAX

enum { POSITION_BASE_STEP = 1 << 30 };

/* Imported entries have lower ones. */
#define FIRST_VERSION (UINT64_C(1) << 40)

struct gate {
    _Atomic uint32_t word; /* the holder's session, shifted past a bit for sleepers */
    _Atomic uint32_t turn; /* moves with each holder */
    _Atomic uint32_t stalled_turn;
    _Atomic int32_t holder_tid;
};

struct ledger {
    /* The log. */
    _Atomic uint64_t start;
    _Atomic uint64_t end;
    uint64_t first_block; /* that is not given up yet */
    _Atomic uint64_t
        open_serial; /* one more than that of the file that takes writes, if one does */
    uint64_t last_txn;
    uint64_t backed_pages; /* of that file */
    uint64_t asked_pages;  /* set before those are reserved, so that a kill leaves none uncounted */
    uint64_t used_pages;
    uint64_t just_freed_pages;
    uint64_t backed_table_bytes;
    _Atomic uint64_t txn_session; /* of whoever is in a transaction, should the gate fail */

    /* What it holds. A process that is killed can leave the first three off by an entry. */
    _Atomic int64_t entries;
    _Atomic int64_t live_bytes;
    _Atomic int64_t pinned_bytes;
    _Atomic uint64_t stored; /* counts values */
    uint64_t keys_seen;

    /* Room. */
    _Atomic uint64_t value_file_bytes;
    uint64_t closed_bytes[LOG_FILES];
    uint64_t old_limit; /* holds for the files until they fit a lowered limit */
    uint64_t filesystem_limit;
    int64_t checked_ms;
    /* Begun and not ended. A writer that finds one, which a killed one left, counts the files
     * again. */
    _Atomic uint64_t file_changes;

    /* The search for expired and void entries. */
    uint64_t expiry_bucket;
    _Atomic int64_t first_expiry_ms;
    _Atomic int64_t next_first_expiry_ms;
};

/* Bytes that the cleaner has met, by their worth, in this lap of the log and in the last. */
struct worth_histogram {
    uint64_t lap_start;
    uint64_t lap_end;
    float file_bytes; /* that the lap began with */
    float met_file_bytes;
    float bytes[WORTH_LEVELS];
    float last_bytes[WORTH_LEVELS];
};

/* A value file that is being written. */
struct draft {
    _Atomic uint64_t session; /* 0 if the row is free */
    uint64_t locator;
    _Atomic uint64_t version; /* a writer looks for its own row outside the gate */
    uint64_t size;
};

struct space_name {
    _Atomic uint32_t ready;
    _Atomic uint32_t was_reused; /* so its namespace may have had entries among the pooled ones */
    _Atomic uint32_t used_at, counted_since; /* in seconds of the wall clock */
    _Atomic char text[SPACE_NAME_SIZE];
};

struct hit_counters {
    _Atomic uint64_t hits;
    _Atomic uint64_t saved_us;
};

struct marker {
    _Atomic uint64_t state; /* waiters sleep on the low half; the high half is a session */
    _Atomic uint64_t digest[2];
    _Atomic uint64_t thread_token;
    _Atomic int64_t started_ns;
    _Atomic uint32_t probed_ms;
    _Atomic uint32_t pid_space;
    _Atomic int32_t pid;
    _Atomic uint16_t
        awaited; /* one more than the position of the marker that its owner waits for */
    _Atomic uint16_t waiters;
    _Atomic uint8_t space;
    _Atomic uint8_t spawns;
};

struct marker_group {
    alignas(CACHE_LINE) _Atomic uint32_t claims;
    _Atomic uint16_t fingerprints[GROUP_MARKERS];
    struct marker markers[GROUP_MARKERS];
};

struct extra_marker_group {
    _Atomic uint16_t fingerprints[GROUP_EXTRA_MARKERS];
    struct marker markers[GROUP_EXTRA_MARKERS];
};

/* A removal that has yet to reach the upstream. */
struct unsent_event {
    _Atomic uint64_t ticket;
    _Atomic uint64_t words[EVENT_WORDS];
};

/* Times are on CLOCK_BOOTTIME. */
struct upstream_state {
    _Atomic uint64_t position;  /* the server's last event that has been applied, or 0 */
    _Atomic uint64_t begun;     /* the same, with the one that is being applied */
    _Atomic uint64_t turn_ms;   /* when the turn of whoever applies events runs out */
    _Atomic uint64_t heard_ms;  /* the store has every event from before this */
    _Atomic uint64_t failed_ms; /* 0 while the server answers */
    _Atomic uint64_t noted;     /* counts unsent events */
    _Atomic uint64_t sent;
    _Atomic uint64_t overflow; /* nonzero if one found no row */
    struct unsent_event unsent[UNSENT_EVENTS];
};

struct bucket {
    alignas(CACHE_LINE) _Atomic uint64_t slots[BUCKET_SLOTS];
};

struct control {
    struct identity identity;
    alignas(2 * CACHE_LINE) struct gate gate;
    alignas(2 * CACHE_LINE) _Atomic uint64_t last_version; /* checked */
    alignas(2 * CACHE_LINE) struct ledger ledger;
    alignas(CACHE_LINE) _Atomic uint64_t cutoffs[SPACES]; /* checked; lower versions are cleared */
    struct worth_histogram worth;
    struct draft drafts[DRAFTS];
    alignas(CACHE_LINE) _Atomic uint64_t space_hashes[SPACES];
    struct space_name space_names[SPACES];
    _Atomic uint64_t no_idle_space_at; /* in seconds of the wall clock */
    _Atomic uint64_t counters[SPACES][COUNTER_SLOTS];
    struct hit_counters hit_counters[STRIPES][SPACES]; /* by processor, so hits share no line */
    struct marker_group marker_groups[MARKER_GROUPS];
    struct upstream_state upstream;
    alignas(4096) unsigned char diagnosis[DIAGNOSIS_BYTES];

    /* These three are holes until the identity says otherwise. */
    alignas(4096) struct extra_marker_group extra_marker_groups[MARKER_GROUPS];
    alignas(4096) _Atomic uint64_t tag_cutoffs[MOST_TAG_CELLS];          /* checked */
    alignas(4096) _Atomic uint64_t written_filter[WRITTEN_FILTER_WORDS]; /* during an import */

    struct bucket buckets[]; /* the index grows at the end of the file */
};

#define CONTROL_FIXED_BYTES offsetof(struct control, extra_marker_groups)
#define EXTRA_MARKER_BYTES (offsetof(struct control, tag_cutoffs) - CONTROL_FIXED_BYTES)
#define WRITTEN_FILTER_BYTES (WRITTEN_FILTER_WORDS * sizeof(uint64_t))
#define INDEX_STEP_BYTES (STEP_BUCKETS * sizeof(struct bucket))
#define CONTROL_FIRST_SIZE (sizeof(struct control) + INDEX_STEP_BYTES)

/* The index takes at most this share of the limit. */
enum { INDEX_SHARE_DIVISOR = 3 };

enum { CHECK_BITS = 16 };

/* For a number of 48 bits. The word is never zero. */
static inline uint64_t with_check(uint64_t number)
{
    return number << CHECK_BITS |
           ((number + 1) * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - CHECK_BITS);
}

static inline uint64_t without_check(uint64_t word)
{
    return word >> CHECK_BITS;
}

static inline bool check_holds(uint64_t word)
{
    return with_check(without_check(word)) == word;
}

#define load_relaxed(object) atomic_load_explicit(object, memory_order_relaxed)
#define store_relaxed(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
#define store_release(object, value) atomic_store_explicit(object, value, memory_order_release)

#endif
