/* Finds a needless input from a few costly misses, where a trial would need hundreds. */
#ifndef SEKALI_DIAGNOSIS_RERUNS_H
#define SEKALI_DIAGNOSIS_RERUNS_H

#include "diagnosis/block.h"

/* The shortest computation that is worth a finding after a few misses. */
#define COSTLY_SECONDS 0.02

struct reruns {
    unsigned length; /* 0 if there are too few to report */
    double seconds;
    size_t count;
    char names[DIAGNOSIS_REASON_NAMES][DIAGNOSIS_NAME_SIZE];
    bool is_found;
    bool mattered; /* one of the names was seen to change with the result */
};

/* For a result that has an origin. */
void reruns_note(const struct diagnosis_subject *subject, const struct diagnosis_result *result);

void reruns_read(const struct diagnosis_subject *subject, uint64_t hits, struct reruns *reruns);

#endif
