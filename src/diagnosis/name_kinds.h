/* What the name of an input suggests. These guesses only ever withhold advice. */
#ifndef SEKALI_DIAGNOSIS_NAME_KINDS_H
#define SEKALI_DIAGNOSIS_NAME_KINDS_H

#include <stdbool.h>

/* Code is often edited with no effect on a result, and must stay in the key all the same. */
bool name_is_code(const char *name);

/* A job that checks new rows gives the same result until the day that it finds something. */
bool name_is_data(const char *name);

#endif
