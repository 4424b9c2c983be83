/* The last few keys that missed in a namespace, to say how a new one differs. */
#ifndef SEKALI_DIAGNOSIS_HISTORY_H
#define SEKALI_DIAGNOSIS_HISTORY_H

#include "diagnosis/fields.h"

void history_add(struct space *space, const struct slotted_key *slotted);

/* Drops the keys that used these slots, and all older ones. */
void history_forget(struct space *space, uint32_t slots);

bool history_explain(const struct diagnosis_subject *subject, const struct slotted_key *slotted,
                     struct diagnosis_reason *reason);

#endif
