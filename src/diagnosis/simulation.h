/* Simulates caches whose keys leave some fields out. */
#ifndef SEKALI_DIAGNOSIS_SIMULATION_H
#define SEKALI_DIAGNOSIS_SIMULATION_H

#include "diagnosis/fields.h"

enum simulated {
    SIMULATED_MISS,
    SIMULATED_SAME_KEY,  /* the whole key came again, which says nothing of the dropped fields */
    SIMULATED_RIGHT_HIT, /* another key had stored the same result */
    SIMULATED_WRONG_HIT, /* another key had stored another result */
};

/* Looks the key up in the cache that leaves `dropped` out, and stores its result there. */
enum simulated simulation_fetch(const struct diagnosis_subject *subject,
                                const struct slotted_key *slotted, uint32_t dropped,
                                uint64_t result);

/* Remembers that leaving out exactly these fields gave a wrong hit, and recalls it. */
void simulation_note_wrong(const struct diagnosis_subject *subject, uint32_t dropped);
bool simulation_was_wrong(const struct diagnosis_subject *subject, uint32_t dropped);

/* These two leave out fields that are not known to be needless, and return those that were seen to
 * change a result. The first takes the `open` fields in turn, each together with `needless`. The
 * second tries every set of the fields that vary, if there are at most four. */
uint32_t simulation_probe_one(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, uint64_t result, uint32_t open,
                              uint32_t needless, uint32_t turn);
uint32_t simulation_probe_all(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, uint64_t result);

#endif
