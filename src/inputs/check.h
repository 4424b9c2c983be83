/* Checks a stored list against the world as it is now. */
#ifndef SEKALI_INPUTS_CHECK_H
#define SEKALI_INPUTS_CHECK_H

#include "found.h"

struct check {
    const struct input_services *services;
    const struct items *variants; /* all the lists of the key */
    size_t variant_count;
    bool covers_outside; /* the caller has a TTL */
    bool waited;         /* for the very computation that made the list */

    int64_t newest_input_ns, oldest_output_ns;
    char why[SEKALI_TEXT_SIZE]; /* set if the list does not hold */
    size_t changed_name_size;   /* if that is "NAME changed", of a file or variable; else 0 */
};

/* Safe on any bytes. */
bool check_items(struct check *check, struct items items);

/* Dates the found outputs now, so that make takes them for up to date. */
void check_touch_outputs(struct items items);

#endif
