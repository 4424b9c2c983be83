/* Finds a needless input from a few costly misses, where a simulation would need hundreds. */
#ifndef SEKALI_DIAGNOSIS_RERUNS_H
#define SEKALI_DIAGNOSIS_RERUNS_H

#include "diagnosis/block.h"

/* The shortest computation that is worth a finding after a few misses. */
#define COSTLY_SECONDS 0.02

enum reruns_verdict {
    RERUNS_TOO_FEW,
    RERUNS_NEEDLESS,     /* nothing speaks against leaving the names out */
    RERUNS_MATTERED,     /* one of them was seen to change with the result */
    RERUNS_OF_DATA,      /* one of them is a file of data, which is read in order to matter */
    RERUNS_MAY_BE_EMPTY, /* the only result is short, as that of a search which finds nothing */
};

struct reruns {
    enum reruns_verdict verdict;
    unsigned length;
    double seconds;
    size_t count;
    char names[DIAGNOSIS_REASON_NAMES][DIAGNOSIS_NAME_SIZE];
    bool is_found;
};

/* For a result that has an origin. */
void reruns_note(const struct diagnosis_subject *subject, const struct diagnosis_result *result);

void reruns_read(const struct diagnosis_subject *subject, uint64_t hits, struct reruns *reruns);

#endif
