/* Builds the sentences of findings and explanations. */
#ifndef SEKALI_DIAGNOSIS_WORDING_H
#define SEKALI_DIAGNOSIS_WORDING_H

#include "diagnosis/types.h"

enum {
    WORDING_LIST_SIZE = 156, /* three lists and their verbs fit in one text */
};

/* "a", "a and b", "a, b and c"; where they do not fit, "a, b and 7 more". */
void wording_list(char list[WORDING_LIST_SIZE], char names[][DIAGNOSIS_NAME_SIZE], size_t count);

/* For qsort(), on names or on structs that begin with one. */
int wording_compare_names(const void *left, const void *right);

__attribute__((format(printf, 2, 3))) void wording_append(char text[SEKALI_TEXT_SIZE],
                                                          const char *format, ...);

#endif
