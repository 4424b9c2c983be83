/* The findings that rest on counters. A rule that applies words its finding, and returns true. */
#ifndef SEKALI_DIAGNOSIS_COUNTER_RULES_H
#define SEKALI_DIAGNOSIS_COUNTER_RULES_H

#include "diagnosis/evidence.h"

bool find_impure(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_bypassing(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_too_small(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_short_ttl(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_waits(const struct evidence *evidence, struct diagnosis_finding *finding);

#endif
