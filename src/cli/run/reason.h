/* Why something was not done, in words for the user. */
#ifndef SEKALI_RUN_REASON_H
#define SEKALI_RUN_REASON_H

#include <stdbool.h>

#include "sekali.h"

typedef struct reason {
    char text[SEKALI_TEXT_SIZE]; /* empty until it is given */
} reason;

/* Keeps the first reason that it is given. Returns false, for `return because(...)`. */
bool because(reason *why, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The advice for a command that cannot be watched. A hit checks no output that is not declared. */
#define USE_DECLARED_ONLY "use --declared-only, and declare all its inputs and each --output"

#endif
