/* What was seen lately: one table of hashes, each with a short note, for all namespaces. */
#ifndef SEKALI_DIAGNOSIS_SIGHTINGS_H
#define SEKALI_DIAGNOSIS_SIGHTINGS_H

#include "diagnosis/block.h"

/* Records `hash` with the low `note_bits` (at most 32) of `*note`. If it was there already,
 * returns true and leaves the earlier note in `*note`. Fewer bits make a false match rarer.
 * Equal hashes with notes of different sizes are unrelated. */
bool sightings_swap(const struct diagnosis_subject *subject, uint64_t hash, unsigned note_bits,
                    uint32_t *note);

#endif
