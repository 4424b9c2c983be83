/* Removing entries. Taking a slot down needs no gate and no room, so it cannot be held up. The
 * entry's bytes in the log are left to the cleaner. */
#ifndef SEKALI_REMOVE_H
#define SEKALI_REMOVE_H

#include "entries/read.h"

/* Counts an entry in or out of the store's gauges. */
void entry_tally(const struct store *store, const struct head *head, int sign);

/* For the holder of the gate. False if someone else removed it first. */
bool entry_remove(struct writer *writer, const struct entry *entry, enum ghost ghost);

/* The calls below are made without the gate. They take it only to unlink a value's file, which is
 * left to the cleaner if the writer's patience runs out. */

/* Removes this version of an entry, wherever it is by now. SEKALI_MISS if it is gone already. */
sekali_result entry_remove_version(struct writer *writer, const struct head *head,
                                   enum ghost ghost);

/* Removes what a read found corrupt. */
sekali_result entry_remove_corrupt(struct store *store, const struct query *query);

/* Removes the key's value, and keeps one that is being stored from becoming live. Sets
 * `*was_fresh`, unless that is NULL, if the value could have been served. */
sekali_result entry_remove_key(struct writer *writer, const struct key_id *id, bool *was_fresh);

/* The same, and ends the key's computations. */
sekali_result entry_delete(struct writer *writer, const struct key_id *id, bool *was_fresh);

/* During an import, keys that are stored or deleted are noted, so that it passes them over. */
void key_note_written(const struct store *store, const struct key_id *id);
bool key_may_be_written(const struct store *store, const struct key_id *id);

#endif
