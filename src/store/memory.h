/* Keeps the store's files within its limit. Calls that change anything need the write gate.
 *
 * The limit is split into the control file, the index, a budget of pages in use, and a reserve.
 * LMDB copies what it changes and reuses freed pages two transactions later, so a reserve of three
 * transactions lets it always delete. It takes new pages only when none is free, which bounds the
 * file by the most that was ever in use.
 *
 * LMDB never shrinks a file. Holes punched in free pages give memory back at once, but writers
 * refill them in turn. Where that would pass the limit they punch others as they go, which is slow;
 * a copy (copy.h) is the lasting cure. */
#ifndef SEKALI_MEMORY_H
#define SEKALI_MEMORY_H

#include "store/pages.h"

/* The most pages that one transaction should touch. */
uint64_t memory_txn_pages(const struct snapshot *snapshot);

/* How many pages may be in use. */
uint64_t memory_budget_pages(const struct store *store);

/* The most pages in use that leave room for their own copy. */
uint64_t memory_copyable_pages(const struct store *store);

/* Whether the data file would pass the limit once its holes are refilled. */
bool memory_is_overgrown(const struct snapshot *snapshot);

/* The size that the store would have with its free pages given back. */
uint64_t memory_compact_size(const struct snapshot *snapshot);

/* Makes sure that a transaction can touch this many pages. One that `adds` leaves enough behind
 * for others to delete on a full filesystem. */
sekali_result memory_prepare(struct store *store, const struct snapshot *snapshot, uint64_t pages,
                             bool adds);

/* Gives back a bounded number of free pages. Returns whether there may be more. */
bool memory_give_back(struct store *store, const struct snapshot *snapshot);

/* What the index may take for history alone. */
uint64_t memory_history_bytes(const struct store *store);

/* Gives back pages until the data file fits its share: SEKALI_OK, SEKALI_MISS to be called again,
 * or SEKALI_NO_ROOM. */
sekali_result memory_make_way(struct store *store, const struct snapshot *snapshot);

/* Whether the index may be this large now. It gets only what the data file has never taken. */
bool memory_grow_index(struct store *store, uint64_t bytes);
void memory_shrink_index(struct store *store, uint64_t bytes);

#endif
