/* Names the fields that changed in a key with more fields than the diagnosis tells apart, as one
 * with a whole environment has. */
#ifndef SEKALI_WIDE_KEYS_H
#define SEKALI_WIDE_KEYS_H

#include "diagnosis/diagnosis.h"

#include <stdbool.h>

/* For a key that was not seen before. It replaces `why` if it knows better. */
void wide_keys_explain(sekali *cache, const sekali_key *key, bool remembers,
                       struct diagnosis_reason *why);

#endif
