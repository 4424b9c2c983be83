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

static inline bool is_settled(const struct store *store)
{
    return store->control->identity.settled == (store->boot_id ^ store->data_id);
}

/* Before any read. After a reboot, or a kill in the swap of the data file, a writer must first
 * bring the control file in line with LMDB. */
static inline sekali_result write_settle_if_needed(struct store *store)
{
    return is_settled(store) || !store->data_id ? SEKALI_OK : write_settle(store);
}

/* Swaps the data file for one with the same entries. Needs the gate. */
void write_swap_data(struct store *store, uint64_t data_id, uint64_t last_txn,
                     uint64_t backed_pages);

/* Swaps the data file for an empty one. Needs the gate. Gives STORE_MOVED when it has. */
sekali_result write_start_afresh(struct store *store);

/* Whether a record is next to one that the transaction has changed, or needs a path of its own. */
enum reach {
    NEARBY,
    FAR,
    LAST /* nearby, and probably the last of the tree, where leaves can be filled to the brim */
};

struct txn {
    struct store *store;
    struct snapshot *snapshot; /* whose pages stay intact until the commit, which renews it */
    int64_t allowance_bytes;
    sekali_result failure;
    uint32_t notes; /* in the journal of a copy */
    struct sound_leaf
        sound[8]; /* the leaf last checked, for each value of a key's top three bits */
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

/* The space for a new or replaced record, to be filled before the next call, or NULL. */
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

/* A cautious guess of the bytes of pages that a record takes; leaves may be half empty. */
static inline uint64_t record_cost_bytes(const struct store *store, size_t size)
{
    return record_overflows(store, size)
               ? store->page_size + 2 * (NODE_OVERHEAD_BYTES + sizeof(uint64_t))
               : 2 * (NODE_OVERHEAD_BYTES + size);
}

#endif
