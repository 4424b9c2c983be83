/* Watches misses and results, to say why a namespace does not hit.
 *
 * Its state is a fixed block of shared memory in which all zeroes means empty. Any process may be
 * killed or stopped in any of these calls, and the block may hold garbage, so they take no lock,
 * allocate nothing, and trust no index or length that they read. */
#ifndef SEKALI_DIAGNOSIS_H
#define SEKALI_DIAGNOSIS_H

#include "diagnosis/types.h"

/* After each counted miss. */
void diagnosis_note_miss(const struct diagnosis_subject *subject, const sekali_key *key);

/* After each value that was stored. */
void diagnosis_note_result(const struct diagnosis_subject *subject, const sekali_key *key,
                           const struct diagnosis_result *result);

/* How an unseen key differs from the nearest recent one: "orders.csv changed". Called before its
 * miss is noted. False if there is none to compare with. */
bool diagnosis_explain(const struct diagnosis_subject *subject, const sekali_key *key,
                       struct diagnosis_reason *reason);

/* After a value was refused for its size, which is 0 if it is not known. */
void diagnosis_note_too_large(const struct diagnosis_subject *subject, uint64_t size);

/* After the namespace's counters were zeroed. */
void diagnosis_reset(const struct diagnosis_subject *subject);

#endif
