/* Choosing what to keep.
 *
 * An entry's worth is uses x compute time / size. One that was never hit has none and goes first,
 * so keys that never repeat only push out each other. A key starts with uses if it comes back soon
 * after its eviction, or took long to compute.
 *
 * The cleaner judges each entry once in a lap of the log. It keeps the worthiest, up to a share of
 * the store that leaves new entries time for their first hit. Each lap takes a tenth of an entry's
 * uses, and each lap without a hit halves the compute time that it is credited with. */
#ifndef SEKALI_WORTH_H
#define SEKALI_WORTH_H

#include "entries/head.h"

/* The lowest level that stays, and the share of its bytes that does. All zeroes is not yet known.
 */
struct threshold {
    unsigned level;
    float share;
};

/* A new entry's uses, given those that its key had before. */
unsigned worth_first_uses(const struct head *head, unsigned earlier_uses);

/* Below WORTH_LEVELS, four to each doubling. Zero is no worth. */
unsigned worth_level(const struct head *head);

void worth_age(struct head *head, bool was_hit_lately);

/* These need the write gate. */

struct threshold worth_threshold(const struct store *store, uint64_t store_bytes);
bool worth_passes(struct threshold threshold, const struct head *head, unsigned level);
void worth_note(const struct store *store, const struct head *head, unsigned level);
void worth_follow_laps(const struct store *store);

#endif
