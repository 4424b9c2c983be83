/* Write transactions: bounded in the pages that they touch, and safe to be killed in.
 *
 * A transaction remembers its first failure. Later calls then do nothing, and txn_commit() gives
 * it. Tallies in the ledger change if and only if LMDB commits. */
#ifndef SEKALI_TXN_H
#define SEKALI_TXN_H

#include "store/pages.h"

/* Takes the write gate, finishes what a dead holder left, and gives the current snapshot. On
 * SEKALI_OK the caller leaves the gate. */
sekali_result write_lock(struct store *store, struct snapshot *snapshot);

sekali_result write_settle(struct store *store);

/* Before any read: after a reboot, a store on a disk must first be settled by a writer. */
static inline sekali_result write_settle_reboot(struct store *store)
{
    bool rebooted = store->control->identity.boot_id != store->boot_id && store->data_id;
    return rebooted ? write_settle(store) : SEKALI_OK;
}

/* Swaps the data file for an empty one. Needs the gate. Gives STORE_MOVED when it has. */
sekali_result write_start_afresh(struct store *store);

/* Whether a record is next to one that the transaction has changed, or needs a path of its own. */
enum reach {
    NEARBY,
    FAR
};

struct txn {
    struct store *store;
    struct snapshot *snapshot; /* whose pages stay intact until the commit, which renews it */
    int64_t allowance_bytes;
    sekali_result failure;
};

/* `pages` is what it may touch; see memory_prepare() for `adds`. */
struct txn txn_begin(struct store *store, struct snapshot *snapshot, uint64_t pages, bool adds);
sekali_result txn_commit(struct txn *txn);

/* Whether it has failed, or used up its pages by a cautious estimate. */
static inline bool txn_is_spent(const struct txn *txn)
{
    return txn->failure != SEKALI_OK || txn->allowance_bytes <= 0;
}

/* The first record at or after the key. Its data lasts until the next change. */
bool txn_seek(struct txn *txn, struct tree_key key, struct record *record);

/* The space for a new or replaced record, or NULL. */
unsigned char *txn_put(struct txn *txn, struct tree_key key, size_t size, enum reach reach);

bool txn_delete(struct txn *txn, struct tree_key key, enum reach reach);

void txn_tally(struct txn *txn, unsigned row, int64_t change);

/* With this transaction's changes. */
uint64_t txn_tally_now(const struct txn *txn, unsigned row);

/* Whether a record of this size gets a page to itself. */
static inline bool record_overflows(const struct store *store, size_t size)
{
    return size + NODE_OVERHEAD_BYTES > (store->page_size - PAGE_HEADER_BYTES) / 2;
}

#endif
