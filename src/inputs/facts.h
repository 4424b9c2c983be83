/* What an item says of a path. Storing and checking both ask here, and compare the bytes. */
#ifndef SEKALI_INPUTS_FACTS_H
#define SEKALI_INPUTS_FACTS_H

#include "items.h"

#include <sys/stat.h>

/* As lstat(), with a mode of 0 for a path that is absent. Another error is in `st_size`. */
void facts_status(const char *path, struct stat *status);

struct listing_filter {
    const struct buffer *ignored; /* patterns */
    const char *root;             /* that a relative path starts from */
};

/* Replaces `facts` with the data that an item of this kind, flags and name would have now. That of
 * FOUND_CONTENT lacks the digest that ends it. False if the path cannot be read. */
bool facts_of(const struct item *item, const struct stat *status,
              const struct listing_filter *filter, struct buffer *facts);

/* Calls `visit` with each name in a directory and its d_type, until that gives false. */
bool facts_each_name(const char *path, bool (*visit)(void *context, const char *name, int type),
                     void *context);

/* The digest of a symlink's target. */
void facts_of_link(const char *path, unsigned char digest[SEKALI_DIGEST_SIZE]);

/* The data of a FOUND_VARIABLE. Returns its size. */
size_t facts_of_variable(const char *value, unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
