/* Removing entries inside a transaction. */
#ifndef SEKALI_REMOVE_H
#define SEKALI_REMOVE_H

#include "entries/format.h"
#include "store/index.h"
#include "store/txn.h"

enum presence { ENTRY_ABSENT, ENTRY_WHOLE, ENTRY_CORRUPT };

/* Sets at least the head's sequence. */
enum presence entry_find(struct txn *txn, uint64_t sequence, struct head *head);

/* Counts the entry in or out of the ledger's tallies. */
void entry_tally(struct txn *txn, const struct head *head, int sign);

/* These remove the head and as many pieces as fit the transaction, and return whether the rest was
 * left as debris. The entry's name and its places in the queues stay. */
bool entry_remove(struct txn *txn, const struct head *head, enum fate fate, enum reach reach);
bool entry_remove_corrupt(struct txn *txn, uint64_t sequence);

/* Removes the name and the places in the queues, but for the one in `done`. */
void entry_unlist(struct txn *txn, const struct head *head, enum region done);

/* Removes all of whatever entry has the key's prefix, whole or not. Returns whether there is
 * debris. */
bool entry_remove_named(struct txn *txn, const struct key_id *id);

/* Removes debris until the transaction is spent. Returns whether it found any. */
bool debris_clear(struct txn *txn);

#endif
