/* Splits a map or a URL into named parts, so that one of them can be blamed. */
#ifndef SEKALI_DIAGNOSIS_PARTS_H
#define SEKALI_DIAGNOSIS_PARTS_H

#include "diagnosis/types.h"
#include "key/key.h"

struct parts {
    size_t count, room; /* `room` is at most DIAGNOSIS_FIELDS */
    struct key_field fields[DIAGNOSIS_FIELDS];
    char names[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE];
};

/* Appends the field's parts, such as "url?t" and "options[time]", while there is room. The field's
 * hash then covers only what is in no part. */
void parts_split(struct key_field *field, struct parts *parts);

#endif
