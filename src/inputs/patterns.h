/* Comparing resolved paths, and the patterns that leave some of them out. */
#ifndef SEKALI_INPUTS_PATTERNS_H
#define SEKALI_INPUTS_PATTERNS_H

#include "system/buffer.h"

#include <limits.h>

/* Whether it is `root` or lies under it. */
bool path_within(const char *path, const char *root);

/* Appends one name; ".." removes one instead. False if it does not fit. */
bool path_step(char path[PATH_MAX], const char *name, size_t size);

/* Joins them without asking the filesystem. An absolute `path` stands alone. */
bool path_join(const char *directory, const char *path, char joined[PATH_MAX]);

/* The way from `root` to `path`, with ".." as needed. */
bool path_relative(const char *path, const char *root, char relative[PATH_MAX]);

/* For messages: without `root`, if it lies under that. */
const char *path_shown(const char *path, const char *root);

/* Whether it is a pattern that matches a name in any directory. */
bool pattern_floats(const char *pattern);

/* Adds a pattern to a buffer of NUL-terminated ones, resolving as much of it as exists. */
bool patterns_add(struct buffer *patterns, const char *root, const char *pattern);

/* Whether one of them matches the path or a directory above it. */
bool patterns_match(const struct buffer *patterns, const char *path);

#endif
