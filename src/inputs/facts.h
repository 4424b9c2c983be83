/* What an item says of a path. Storing and checking both ask here, and compare the bytes. */
#ifndef SEKALI_INPUTS_FACTS_H
#define SEKALI_INPUTS_FACTS_H

#include "items.h"

#include <sys/stat.h>

/* As lstat(), with a mode of 0 for a path that is absent. Another error is in `st_size`. */
void facts_status(const char *path, struct stat *status);

/* Who looks, and from where. */
struct viewpoint {
    const struct buffer *ignored; /* patterns that listings leave out */
    const char *root;             /* that a relative path starts from */
    uid_t user;
    gid_t group;
};

/* Of this process, with the first two members left to fill. */
struct viewpoint facts_viewpoint(void);

/* Replaces `facts` with the data that an item of this kind, flags and name would have now. That of
 * FOUND_CONTENT lacks the digest that ends it. False if the path cannot be read. */
bool facts_of(const struct item *item, const struct stat *status, const struct viewpoint *view,
              struct buffer *facts);

/* Calls `visit` with each name in a directory and its d_type, until that gives false. */
bool facts_each_name(const char *path, bool (*visit)(void *context, const char *name, int type),
                     void *context);

/* A hash of all of a path's extended attributes, or 0 if it has none. */
uint64_t facts_of_xattrs(const char *path);

bool facts_add_number(struct buffer *facts, uint64_t number);

/* The digest of a symlink's target. */
void facts_of_link(const char *path, unsigned char digest[SEKALI_DIGEST_SIZE]);

/* The data of a FOUND_VARIABLE. Returns its size. */
size_t facts_of_variable(const char *value, unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
