/* Finds the fields that change while the result does not. */
#ifndef SEKALI_DIAGNOSIS_NEEDLESS_H
#define SEKALI_DIAGNOSIS_NEEDLESS_H

#include "diagnosis/fields.h"

struct needless_outcome {
    uint32_t candidates; /* that have given only right hits so far */
    bool proven;
    unsigned results;   /* of recent new keys */
    unsigned avoidable; /* of those: they would have been hits without the candidates */
    bool one_result;    /* the result hardly ever changed, whatever the key */
    bool large;         /* the last result was more than a flag or a phrase */
};

/* For the result of a new key. `serial` counts the namespace's results from 0. */
void needless_note_result(const struct diagnosis_subject *subject,
                          const struct slotted_key *slotted, const struct diagnosis_result *result,
                          uint32_t serial);

/* These slots now belong to other names. */
void needless_forget(struct space *space, uint32_t slots);

struct needless_outcome needless_outcome(struct space *space);

/* The fields that were seen to change a result. */
uint32_t needless_mattering(struct space *space);

/* The share of recent results that had been seen before. */
double needless_duplicate_share(struct space *space);

/* The fields in which keys with equal results mostly differ. */
uint32_t needless_differing(struct space *space);

#endif
