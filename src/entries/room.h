/* Keeps the store's files within its limit, and within what its filesystem can spare.
 *
 * Memory is counted before it is taken, and after it is given back. Enough is always left for the
 * cleaner to move one batch. Cleaning starts a little before that, in short turns, so that a long
 * run of entries that stay holds up no one put. */
#ifndef SEKALI_ROOM_H
#define SEKALI_ROOM_H

#include "entries/clean.h"

struct need {
    uint64_t log_bytes;
    uint64_t other_bytes; /* for a value's file, or the control file */
    bool is_urgent;       /* evict whatever comes first */
    bool may_exceed;      /* the limit by a little; later writers then evict the excess */
};

/* Takes the write gate, and finishes what a dead holder left. The caller leaves the gate. */
sekali_result room_lock(struct writer *writer);

/* ---- These need the write gate, and may leave it for a while. ---- */

sekali_result room_make(struct writer *writer, struct need need);

/* After another program has taken room that was there at the last look: lowers the limit and closes
 * the log's file, so that the next try frees memory. False if the store is too small for that. */
bool room_yield(struct writer *writer, struct need need);

/* One batch of cleaning towards a size. */
sekali_result room_clean(struct writer *writer, struct cleaning *cleaning, uint64_t size);

uint64_t room_used(const struct store *store);

/* The size that the store has with the cleaner's reserve. */
uint64_t room_used_with_reserve(const struct store *store);

/* Once the store fits a lowered limit, the earlier one no longer holds. */
void room_end_old_limit(const struct store *store);

/* How much more memory may be taken now. */
uint64_t room_left(const struct store *store);

/* The bytes of the log that no entry needs. */
uint64_t room_dead_bytes(const struct store *store);

/* What the pinned entries take, and whether they leave room for another. */
uint64_t room_pinned_bytes(const struct store *store);
bool room_has_pinned_share(const struct store *store, const struct head *head);

/* How many buckets the index needs. */
uint64_t room_wanted_buckets(const struct store *store);

/* Takes a step if the index has over twice that many, and says whether it did. */
bool room_shrink_index(const struct writer *writer);

/* Removes files that nothing leads to, and counts the rest again. */
void room_recount(struct writer *writer);

#endif
