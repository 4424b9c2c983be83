/* What was seen lately: one table of hashes, each with a short note, for all namespaces. */
#ifndef SEKALI_DIAGNOSIS_SEEN_H
#define SEKALI_DIAGNOSIS_SEEN_H

#include "diagnosis/block.h"

/* The uses of the table. Each number is the size of that use's note in bits, and keeps its hashes
 * apart from the others'. A shorter note leaves more bits for the hash. */
enum seen_kind {
    SEEN_VALUE = 0,
    SEEN_COSTLY_RESULT = 1,
    SEEN_WRONG_SET = 2,
    SEEN_SIMULATED_ENTRY = 24,
    SEEN_RESULT = 32,
};

/* Records `hash` with `*note`. If it was there already, returns true and leaves the earlier note in
 * `*note`. */
bool seen_swap(const struct diagnosis_subject *subject, uint64_t hash, enum seen_kind kind,
               uint32_t *note);

#endif
