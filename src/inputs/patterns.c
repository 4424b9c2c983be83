#include "patterns.h"

#include <fnmatch.h>
#include <stdlib.h>

bool path_within(const char *path, const char *root)
{
    size_t size = strlen(root);
    return strncmp(path, root, size) == 0 && (!path[size] || path[size] == '/' || size == 1);
}

bool path_step(char path[PATH_MAX], const char *name, size_t size)
{
    if (size == 0 || (size == 1 && name[0] == '.'))
        return true;
    if (size == 2 && name[0] == '.' && name[1] == '.') {
        char *slash = strrchr(path, '/');
        if (slash)
            slash[slash == path] = '\0';
        return true;
    }
    size_t used = strlen(path);
    if (used + 1 + size >= PATH_MAX)
        return false;
    if (used > 1)
        path[used++] = '/';
    *(char *)mempcpy(path + used, name, size) = '\0';
    return true;
}

bool path_join(const char *directory, const char *path, char joined[PATH_MAX])
{
    const char *start = path[0] == '/' ? "/" : directory;
    if (!memccpy(joined, start, '\0', PATH_MAX))
        return false;
    for (size_t size; *path; path += size + (path[size] == '/'))
        if (!path_step(joined, path, size = strcspn(path, "/")))
            return false;
    return true;
}

bool path_relative(const char *path, const char *root, char relative[PATH_MAX])
{
    char shared[PATH_MAX], *end = relative;
    if (!path_join("/", root, shared))
        return false;
    for (; !path_within(path, shared); path_step(shared, "..", 2)) {
        if (end + sizeof "../." >= relative + PATH_MAX)
            return false;
        end = stpcpy(end, "../");
    }
    const char *rest = path + strlen(shared);
    rest += *rest == '/';
    return memccpy(end, *rest ? rest : ".", '\0', (size_t)(relative + PATH_MAX - end)) != NULL;
}

const char *path_shown(const char *path, const char *root)
{
    size_t size = strlen(root);
    if (size <= 1 || !path_within(path, root))
        return path;
    return path[size] ? path + size + 1 : ".";
}

bool pattern_floats(const char *pattern)
{
    return !strchr(pattern, '/') && strpbrk(pattern, "*?[");
}

/* Follows the symlinks of the longest leading part that exists. */
static bool resolve(const char *path, char resolved[PATH_MAX])
{
    char known[PATH_MAX], real[PATH_MAX];
    if (!path_join("/", path, known))
        return false;
    while (!realpath(known, real)) {
        if (!known[1])
            return false;
        path_step(known, "..", 2);
    }
    const char *rest = path + strlen(known);
    return path_join(real, rest + (*rest == '/'), resolved);
}

bool patterns_add(struct buffer *patterns, const char *root, const char *pattern)
{
    char joined[PATH_MAX], resolved[PATH_MAX];
    if (pattern_floats(pattern))
        return buffer_append(patterns, pattern, strlen(pattern) + 1);
    return path_join(root, pattern, joined) && resolve(joined, resolved) &&
           buffer_append(patterns, resolved, strlen(resolved) + 1) &&
           (strcmp(joined, resolved) == 0 || buffer_append(patterns, joined, strlen(joined) + 1));
}

static bool matches(const char *pattern, const char *path)
{
    if (pattern[0] == '/')
        return path_within(path, pattern) || fnmatch(pattern, path, FNM_LEADING_DIR) == 0;
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/'))
        if (fnmatch(pattern, slash + 1, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

bool patterns_match(const struct buffer *patterns, const char *path)
{
    const char *text = (const char *)patterns->data;
    for (size_t at = 0; at < patterns->size; at += strlen(text + at) + 1)
        if (matches(text + at, path))
            return true;
    return false;
}
