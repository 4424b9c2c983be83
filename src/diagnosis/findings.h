/* What the diagnosis concludes. These calls write nothing to the shared block. */
#ifndef SEKALI_DIAGNOSIS_FINDINGS_H
#define SEKALI_DIAGNOSIS_FINDINGS_H

#include "diagnosis/types.h"

/* Both return how many they filled. */
size_t diagnosis_findings(const struct diagnosis_subject *subject,
                          struct diagnosis_finding findings[DIAGNOSIS_FINDINGS]);
size_t diagnosis_fields(const struct diagnosis_subject *subject,
                        struct diagnosis_field fields[DIAGNOSIS_FIELDS]);

#endif
