/* Finds the fields that change while the result does not. */
#ifndef SEKALI_DIAGNOSIS_TRIAL_H
#define SEKALI_DIAGNOSIS_TRIAL_H

#include "diagnosis/fields.h"

struct trial_outcome {
    uint32_t suspects; /* that stand so far */
    bool proven;
    unsigned results;   /* of recent new keys */
    unsigned avoidable; /* of those: they would have been hits without the suspects */
    bool one_result;    /* the result hardly ever changed, whatever the key */
    bool large;         /* the last result was more than a flag or a phrase */
};

/* For the result of a new key. `serial` counts the namespace's results from 0. */
void trial_note_result(const struct diagnosis_subject *subject, const struct shape *shape,
                       const struct diagnosis_result *result, uint32_t serial);

/* These slots now belong to other names. */
void trial_forget(struct space *space, uint32_t slots);

struct trial_outcome trial_outcome(struct space *space);

/* The fields that were seen to change a result. */
uint32_t trial_influential(struct space *space);

/* The share of recent results that had been seen before. */
double trial_duplicate_share(struct space *space);

/* The fields in which keys with equal results mostly differ. */
uint32_t trial_differing(struct space *space);

#endif
