/* Copying the tree into a fresh data file while the store is in use.
 *
 * LMDB hands out its oldest free pages first, so writers soon refill any holes. Only a new file
 * gives memory back for good. A hand moves through the tree; writers note the keys that they change
 * behind it in a journal, and the copier catches up on those before it swaps the files. Until then
 * the copy is disposable, and writers cancel it if the journal grows long. All calls but
 * copy_release() need the write gate. */
#ifndef SEKALI_COPY_H
#define SEKALI_COPY_H

#include "store/pages.h"

/* The journal's records have this major. Each holds a key. */
#define JOURNAL_START (UINT64_C(4) << 61)

/* Notes are in the order of transactions, which no damage to the ledger can disturb. */
static inline struct tree_key journal_key(uint64_t txn, uint32_t note)
{
    return (struct tree_key){JOURNAL_START, txn << 24 | note};
}

/* All zeroes before copy_start(). */
struct copy {
    struct store target;
    uint64_t backed_pages;
    struct tree_key hand; /* the ledger shows it to writers */
    uint64_t replayed;
};

/* SEKALI_BUSY if a living process is making one. */
sekali_result copy_start(struct store *store, struct copy *copy);

/* Works for about a millisecond. SEKALI_MISS while there is more to do, SEKALI_OK once the files
 * are swapped, and trouble when the copy is cancelled. */
sekali_result copy_step(struct store *store, const struct snapshot *snapshot, struct copy *copy);

void copy_cancel(const struct store *store);
void copy_release(struct copy *copy);

/* Cancels a copy whose maker is dead or has let the journal grow long, and ends the grace of a
 * dead resize. */
void copy_cancel_if_abandoned(const struct store *store);

#endif
