/* The findings that blame the key. A rule that applies words its finding, and returns true. */
#ifndef SEKALI_DIAGNOSIS_KEY_RULES_H
#define SEKALI_DIAGNOSIS_KEY_RULES_H

#include "diagnosis/evidence.h"

bool find_needless(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_unique(const struct evidence *evidence, struct diagnosis_finding *finding);
bool find_never_hits(const struct evidence *evidence, struct diagnosis_finding *finding);

#endif
