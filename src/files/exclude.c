/* An excluded path is known by its directory's inode and its own name. That holds however the path
 * is spelled, and before it exists. */
#include "files/exclude.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* A name that is excluded from a directory; the empty name marks the directory itself. */
struct mark {
    struct file_id directory;
    const char *name;
};

static int compare_marks(const void *left, const void *right)
{
    const struct mark *a = left, *b = right;
    int order = memcmp(&a->directory, &b->directory, sizeof a->directory);
    return order ? order : strcmp(a->name, b->name);
}

static bool add_mark(struct exclusions *exclusions, struct file_id directory, const char *name)
{
    struct mark mark = {directory, name};
    return buffer_append(&exclusions->marks, &mark, sizeof mark);
}

static bool has_mark(const struct exclusions *exclusions, struct file_id directory,
                     const char *name)
{
    struct mark mark = {directory, name};
    size_t count = exclusions->marks.size / sizeof mark;
    return count > 0 && bsearch(&mark, exclusions->marks.data, count, sizeof mark, compare_marks);
}

static bool identify(int base, const char *path, struct file_id *id)
{
    struct stat status;
    if (fstatat(base, path, &status, 0) != 0)
        return false;
    *id = file_id_of(&status);
    return true;
}

/* Marks each directory of the path that exists, from the last one up. Cuts `path` as it goes. */
static bool mark_path(struct exclusions *exclusions, char *path)
{
    bool named = false;
    for (char *slash = path; slash;) {
        slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        const char *parent = !slash ? "." : slash == path ? "/" : path;
        if (slash)
            *slash = '\0';
        if (strcmp(name, "..") == 0)
            break;
        if (!*name || strcmp(name, ".") == 0)
            continue;
        struct file_id directory;
        if (identify(exclusions->base, parent, &directory) &&
            !(add_mark(exclusions, directory, "") &&
              (named || add_mark(exclusions, directory, name))))
            return false;
        named = true;
    }
    return true;
}

bool exclusions_locate(struct exclusions *exclusions)
{
    if (exclusions->located)
        return true;
    struct buffer *names = &exclusions->names;
    if (!buffer_append(names, exclusions->paths->data, exclusions->paths->size))
        return false;
    for (size_t at = 0; at < names->size;) {
        char *path = (char *)names->data + at;
        at += strlen(path) + 1;
        if (!mark_path(exclusions, path))
            return false;
    }
    if (exclusions->store_path && identify(AT_FDCWD, exclusions->store_path, &exclusions->store) &&
        !add_mark(exclusions, exclusions->store, ""))
        return false;
    if (exclusions->marks.size > 0)
        qsort(exclusions->marks.data, exclusions->marks.size / sizeof(struct mark),
              sizeof(struct mark), compare_marks);
    exclusions->located = true;
    return true;
}

bool exclusions_under(const struct exclusions *exclusions, struct file_id directory)
{
    return has_mark(exclusions, directory, "");
}

/* "sekali-", a format version and a dot. A store may share its directory with the user's files. */
static bool is_store_file(const char *name)
{
    static const char prefix[] = "sekali-";
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    name += strlen(prefix);
    size_t digits = strspn(name, "0123456789");
    return digits > 0 && name[digits] == '.';
}

bool exclusions_have(const struct exclusions *exclusions, struct file_id directory,
                     const char *name)
{
    return has_mark(exclusions, directory, name) ||
           (memcmp(&directory, &exclusions->store, sizeof directory) == 0 && is_store_file(name));
}

void exclusions_free(struct exclusions *exclusions)
{
    free(exclusions->names.data);
    free(exclusions->marks.data);
}
