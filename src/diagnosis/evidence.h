/* All that is known of one namespace, read once for all the rules. */
#ifndef SEKALI_DIAGNOSIS_EVIDENCE_H
#define SEKALI_DIAGNOSIS_EVIDENCE_H

#include "diagnosis/needless.h"
#include "diagnosis/reruns.h"
#include "diagnosis/traffic.h"

struct evidence {
    const struct diagnosis_subject *subject;
    struct traffic traffic;
    struct needless_outcome simulated;
    struct reruns reruns;
    double hit_ratio;  /* negative if there were no lookups */
    double gain;       /* in hit ratio, without the needless fields */
    uint32_t needless; /* the fields to report as such */
    uint32_t unique;
    bool unique_together;
    bool has_duplicates; /* enough new keys give results that are stored already */
    bool is_costly;      /* so a few calls are evidence enough */
    bool is_command;
};

void evidence_gather(const struct diagnosis_subject *subject, struct evidence *evidence);

/* At most 1, and 0 for a share of nothing. */
static inline double ratio(uint64_t part, uint64_t whole)
{
    return part >= whole ? whole != 0 : (double)part / (double)whole;
}

static inline double percent(uint64_t part, uint64_t whole)
{
    return 100 * ratio(part, whole);
}

#endif
