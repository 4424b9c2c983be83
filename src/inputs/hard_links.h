/* Which files of a list are hard links of each other. That is told by their places in the list, so
 * that it holds on another host, and so that a link from elsewhere is no change. */
#ifndef SEKALI_INPUTS_HARD_LINKS_H
#define SEKALI_INPUTS_HARD_LINKS_H

#include "items.h"

#include <sys/stat.h>

struct hard_links {
    struct buffer files; /* those with several names */
    uint64_t item_count;
};

/* For each item that tells of a path's state, in the order of the list. False without memory. */
bool hard_links_note(struct hard_links *links, const struct item *item, const struct stat *now);

/* The data of a FOUND_HARD_LINKS, or 0 if no two are one file. */
uint64_t hard_links_hash(struct hard_links *links);

#endif
