/* What a key leaves out of its trees: excluded paths, and the store's own files. */
#ifndef SEKALI_KEY_EXCLUDE_H
#define SEKALI_KEY_EXCLUDE_H

#include "system/buffer.h"
#include "system/file_id.h"

/* Start with the first three members set and the rest zero. */
struct exclusions {
    int base;                   /* the directory that relative paths start from */
    const struct buffer *paths; /* each NUL-terminated */
    const char *store_path;     /* may be NULL */

    bool located;
    struct file_id store;
    struct buffer names;
    struct buffer marks;
};

/* Finds the paths in the filesystem, once. Needed by the next two. False when memory runs out. */
bool exclusions_locate(struct exclusions *exclusions);

/* Whether the directory is on the way to something excluded, and so changes when that does. */
bool exclusions_under(const struct exclusions *exclusions, struct file_id directory);

bool exclusions_have(const struct exclusions *exclusions, struct file_id directory,
                     const char *name);

void exclusions_free(struct exclusions *exclusions);

#endif
