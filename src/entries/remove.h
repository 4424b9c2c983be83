/* Removing entries inside a transaction. */
#ifndef SEKALI_REMOVE_H
#define SEKALI_REMOVE_H

#include "entries/format.h"
#include "store/index.h"
#include "store/txn.h"

enum presence {
    ENTRY_ABSENT,
    ENTRY_WHOLE,
    ENTRY_CORRUPT
};

enum presence entry_find(struct txn *txn, uint64_t prefix, struct head *head);

/* Counts the entry in or out of the ledger's tallies. */
void entry_tally(struct txn *txn, const struct head *head, int sign);

/* Removes the head and as many pieces as fit the transaction; the rest become debris. It leaves
 * the records in the queues. Returns whether there is debris. */
bool entry_remove(struct txn *txn, const struct head *head, enum fate fate, enum reach reach);

void entry_leave_expiry_queue(struct txn *txn, const struct head *head);
void entry_leave_eviction_queue(struct txn *txn, const struct head *head, enum reach reach);

/* Removes whatever entry has the prefix, whole or not, from the tree and the queues. Returns
 * whether there is debris. */
bool entry_remove_any(struct txn *txn, uint64_t prefix);

/* Removes debris until the transaction is spent. Returns whether it found any. */
bool debris_clear(struct txn *txn);

#endif
