/* Paths and timestamps. */
#include "paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool path_append(char path[PATH_MAX], const char *name)
{
    size_t size = strlen(path), name_size = strlen(name);
    if (size + 1 + name_size >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    if (size && path[size - 1] != '/')
        path[size++] = '/';
    memcpy(path + size, name, name_size + 1);
    return true;
}

bool path_resolve(const char *path, char resolved[PATH_MAX])
{
    if (realpath(path, resolved))
        return true;
    char rest[PATH_MAX] = "", step[PATH_MAX], *position;
    if (!path_append(rest, path) || !realpath(path[0] == '/' ? "/" : ".", resolved))
        return false;
    for (char *name = strtok_r(rest, "/", &position); name; name = strtok_r(NULL, "/", &position)) {
        if (!strcmp(name, "."))
            continue;
        if (!path_append(resolved, name))
            return false;
        if (realpath(resolved, step))
            memcpy(resolved, step, strlen(step) + 1);
    }
    return true;
}

bool path_is_within(const char *path, const char *root)
{
    size_t size = strlen(root);
    return !strncmp(path, root, size) && (!path[size] || path[size] == '/' || size == 1);
}

int descriptor_named_by(const char *word)
{
    const char *equals = strchr(word, '='), *path = equals ? equals + 1 : word;
    if (strncmp(path, "/dev/fd/", 8) != 0 && strncmp(path, "/proc/self/fd/", 14) != 0)
        return -1;
    char *end;
    const char *digits = strrchr(path, '/') + 1;
    long number = strtol(digits, &end, 10);
    return end > digits && !*end && number <= INT_MAX ? (int)number : -1;
}

bool same_inode(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool same_stamp(const struct stat *one, const struct stat *other)
{
    return same_inode(one, other) && one->st_size == other->st_size &&
           one->st_ctim.tv_sec == other->st_ctim.tv_sec &&
           one->st_ctim.tv_nsec == other->st_ctim.tv_nsec;
}
