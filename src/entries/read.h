/* Reading entries. It takes no lock, and makes no system call unless the value is a file. */
#ifndef SEKALI_READ_H
#define SEKALI_READ_H

#include "entries/cutoffs.h"

enum found {
    FOUND_FRESH,
    FOUND_STALE, /* past its TTL, within the stale period */
    FOUND_EXPIRED,
    FOUND_NOTHING,
    FOUND_CORRUPT,
};

struct entry {
    struct head head;
    struct slot slot;
    uint64_t position;
};

struct query {
    const struct key_id *id;
    int64_t ttl_ms;
    int64_t stale_ms;
    sekali_value *out; /* NULL only looks, and is no use of the entry */
    bool maps;         /* a value that is a file is mapped, not copied */

    enum found found;
    struct entry entry;  /* unless nothing was found */
    bool has_head;       /* of a corrupt entry */
    uint64_t shape_word; /* of the index that gave the slot */
};

/* By its own TTL and the caller's. */
static inline enum found head_judge(const struct head *head, int64_t ttl_ms, int64_t stale_ms)
{
    ttl_ms = ttl_ms < (int64_t)head->ttl_ms ? ttl_ms : (int64_t)head->ttl_ms;
    if (ttl_ms == TTL_NONE || !head_has_reached(head, ttl_ms))
        return FOUND_FRESH;
    int64_t age_ms = head_age_ms(head, CLOCK_REALTIME);
    return age_ms - (ttl_ms > 0 ? ttl_ms : 0) < stale_ms ? FOUND_STALE : FOUND_EXPIRED;
}

/* A fresh or stale entry is given in `out`, whole and checked. */
sekali_result entry_read(const struct store *store, struct query *query);

/* Asks the processor for the key's entry, so that it arrives while SHA-256 runs. */
void entry_expect(const struct store *store, uint64_t locator);

/* False unless a whole head was written for that position. */
bool head_read(const struct store *store, uint64_t position, struct head *head);

enum load {
    LOAD_WHOLE,
    LOAD_GONE,    /* the slot was taken down meanwhile */
    LOAD_CORRUPT, /* or it lies in a file that this attachment does not have */
};

/* Reads the head of `entry->slot`, and follows the slot if that changes. */
enum load entry_load(const struct store *store, struct entry *entry);

/* Whether that version of a key is live. Needs the write gate. */
bool entry_is_live(const struct store *store, uint64_t locator, uint64_t version);

struct listed_entry {
    struct entry entry; /* only its slot, if it is corrupt */
    bool is_corrupt;
};

/* Lists the entries of the buckets from `*bucket` on, while they fit `room`, and moves `*bucket`
 * past them. An entry can be met twice if the index grows between two calls. */
sekali_result entries_list(const struct store *store, uint64_t *bucket,
                           struct listed_entry *entries, size_t room, size_t *count);

/* Whether it was cleared or invalidated. */
static inline bool entry_is_void(const struct store *store, const struct entry *entry)
{
    return entry_validity(store, entry->position, &entry->head) == VOID;
}

static inline bool entry_was_hit(const struct entry *entry)
{
    return entry->head.was_hit || slot_hits(entry->slot.word) > 0;
}

/* Its hits, old ones faded, in ONE_USE. */
static inline unsigned entry_uses(const struct entry *entry)
{
    return (unsigned)min_u64(entry->head.uses + ONE_USE * slot_hits(entry->slot.word), UINT16_MAX);
}

#endif
