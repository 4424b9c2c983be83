/* Says how to leave needless inputs out, in the terms of the interface that is in use. */
#ifndef SEKALI_DIAGNOSIS_ADVICE_H
#define SEKALI_DIAGNOSIS_ADVICE_H

#include "diagnosis/types.h"

/* Fills the advice for the finding's fields. `is_found`: they are found inputs. */
void advise_leaving_out(struct diagnosis_finding *finding, bool is_command, bool is_found);

#endif
