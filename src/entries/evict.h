/* Choosing what to keep.
 *
 * A new entry is on probation. While that queue holds over a tenth of the store, room is made
 * from it alone, so keys that never repeat only push out each other. An entry is proven by a hit,
 * by coming back soon after its eviction, or by having taken long to compute.
 *
 * Within a queue the rank is Greedy-Dual-Size-Frequency: compute time over size, weighted by uses,
 * above a floor that rises with each eviction and so ages everything else. Hits write only to the
 * index; an entry that reaches the front and was hit meanwhile is ranked anew instead of evicted.
 */
#ifndef SEKALI_EVICT_H
#define SEKALI_EVICT_H

#include "entries/remove.h"

/* Sets the head's queue, and adds its record there. */
void evict_enqueue(struct txn *txn, struct head *head, unsigned uses);

struct harvest {
    uint64_t entries; /* of users */
    uint64_t value_bytes;
    uint64_t requeued; /* past a bound, hits earn no more second chances */
    bool exhausted;    /* the store had nothing more to give */
};

/* One bounded round towards freeing `pages`: debris goes first, then expired entries, then the
 * least valuable.  Needs the write gate. */
sekali_result evict_round(struct store *store, struct snapshot *snapshot, uint64_t pages,
                          struct harvest *harvest);

/* As write_lock(), and then `pages` more fit the budget. */
sekali_result write_lock_with_room(struct store *store, struct snapshot *snapshot, uint64_t pages);

#endif
