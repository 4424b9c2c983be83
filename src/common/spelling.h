/* Finds the word that a typo was meant to be. */
#ifndef SEKALI_COMMON_SPELLING_H
#define SEKALI_COMMON_SPELLING_H

#include <stddef.h>

/* Set the first two members, show it each candidate, then read `best`. */
typedef struct spelling {
    const char *typed;
    size_t typed_size;
    const char *best; /* NULL while no candidate is close */
    size_t best_distance;
} spelling;

void spelling_consider(spelling *guess, const char *candidate);

#endif
