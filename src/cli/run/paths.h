/* Comparing paths, and telling from timestamps whether a file was touched. */
#ifndef SEKALI_RUN_PATHS_H
#define SEKALI_RUN_PATHS_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "system/timestamps.h"

/* Appends "/name". False, with errno set, if it does not fit. */
bool path_append(char path[PATH_MAX], const char *name);

/* As realpath(), but the end of the path need not exist. */
bool path_resolve(const char *path, char resolved[PATH_MAX]);

/* Whether it is `root` or lies under it. Both are resolved. */
bool path_is_within(const char *path, const char *root);

/* N for /dev/fd/N or /proc/self/fd/N, also after a "="; otherwise -1. */
int descriptor_named_by(const char *word);

bool same_inode(const struct stat *one, const struct stat *other);

/* Whether it is the same file, with nothing changed. */
bool same_stamp(const struct stat *one, const struct stat *other);

#endif
