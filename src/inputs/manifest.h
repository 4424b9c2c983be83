/* What a key's own entry holds once its results have found inputs: one list for each variant,
 * newest first. Each result is an entry of its own, which only the manifest leads to. */
#ifndef SEKALI_INPUTS_MANIFEST_H
#define SEKALI_INPUTS_MANIFEST_H

#include "items.h"
#include "key/key.h"

struct variant {
    uint64_t number; /* random */
    int64_t ends_ms; /* on the wall clock: when it is of no more use, or SEKALI_FOREVER */
};

struct manifest {
    size_t count;
    struct variant variants[SEKALI_MAX_VARIANTS];
    struct items lists[SEKALI_MAX_VARIANTS];
};

/* Safe on any bytes, into which it points. It stops at what is malformed. */
void manifest_parse(struct manifest *manifest, const void *data, size_t size);

bool manifest_append(struct buffer *encoded, struct variant variant, struct items list);

struct key_id manifest_result_id(const struct key_id *key, struct variant variant);

#endif
