/* Repacking thin leaves.
 *
 * LMDB joins leaves only below a quarter full, so removing small entries at random frees no page
 * until most of them are gone. Deleting the records of a few thin leaves and adding them again in
 * order fills fewer pages, and costs no entry. */
#ifndef SEKALI_REPACK_H
#define SEKALI_REPACK_H

#include "store/pages.h"

/* How many runs of leaves a step may look at. */
enum { REPACK_GLANCE = 1, REPACK_SWEEP = 64 };

/* Repacks, in at most one transaction, thin leaves from `hand` on, and moves it past them: back
 * to zero at the end of the tree. Needs the write gate. */
sekali_result repack_step(struct store *store, struct snapshot *snapshot, struct tree_key *hand,
                          unsigned runs);

#endif
