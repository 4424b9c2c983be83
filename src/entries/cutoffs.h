/* Clearing a namespace and invalidating a tag each raise a cutoff, in constant time and with no
 * gate. An entry whose version is below a cutoff of its own is void. A version is taken before its
 * value is computed, so this reaches computations under way too.
 *
 * A namespace has its own cutoff. A tag has two in a table of fixed size, which it shares with
 * other tags; the lower one counts, so an entry is lost needlessly only if both were raised. */
#ifndef SEKALI_CUTOFFS_H
#define SEKALI_CUTOFFS_H

#include "entries/head.h"

/* An entry's tags are stored as their hashes, and then a check of those. */
static inline uint64_t tags_bytes(size_t count)
{
    return count ? (count + 1) * sizeof(uint64_t) : 0;
}

static inline size_t head_tag_count(const struct head *head)
{
    return minus_or_zero(head->tag_bytes / sizeof(uint64_t), 1);
}

/* A check starts as the locator, and takes in each hash in turn. */
static inline uint64_t tags_check_with(uint64_t check, uint64_t hash)
{
    uint64_t mixed = (check ^ hash) * UINT64_C(0x9E3779B97F4A7C15);
    return mixed ^ mixed >> 32;
}

/* An entry in the pooled row is cleared through its namespace's tag. An imported one has this tag
 * instead, since its namespace's name is not known. */
#define TAG_OF_UNKNOWN_NAMESPACE UINT64_C(0xA43F6A8885A308D3)

bool tag_is_invalid(const struct store *store, uint64_t hash, uint64_t version);

static inline bool any_tag_is_invalid(const struct store *store, struct tags tags, uint64_t version)
{
    for (size_t i = 0; i < tags.count; i++) {
        if (tag_is_invalid(store, tags.hashes[i], version))
            return true;
    }
    return false;
}

enum validity { VALID, VOID, UNREADABLE };

enum validity tags_judge(const struct store *store, uint64_t position, const struct head *head);

static inline enum validity entry_validity(const struct store *store, uint64_t position,
                                           const struct head *head)
{
    if (head_is_cleared(store, head))
        return VOID;
    return head->tag_bytes ? tags_judge(store, position, head) : VALID;
}

/* Copies an entry's tags and their check. False if they are not whole. */
bool tags_read(const struct store *store, uint64_t position, const struct head *head,
               uint64_t *words);

/* Ends every entry and computation of the spaces from `first` up to `end`. */
sekali_result cutoffs_clear(const struct store *store, unsigned first, unsigned end);

/* While the store has no table of tags, this voids whatever has any tag. */
sekali_result cutoffs_invalidate(const struct store *store, uint64_t hash);

/* The memory that the table takes, and that it would take if it were made now. */
uint64_t tag_table_bytes(const struct store *store);
uint64_t tag_table_wanted_bytes(const struct store *store);

/* Needs the write gate. */
sekali_result tag_table_make(const struct store *store);

#endif
