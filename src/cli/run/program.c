/* Searches PATH. The file that is found here is the one that is keyed and the one that is run. */
#include "program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "message.h"
#include "settings.h"

#define DEFAULT_PATH "/bin:/usr/bin"

static int try_in(const char *directory, size_t size, const char *name, program *found)
{
    if (size >= sizeof found->path)
        return ENAMETOOLONG;
    memcpy(found->path, directory, size);
    found->path[size] = '\0';
    if (!path_append(found->path, name) || stat(found->path, &found->stamp) != 0)
        return errno;
    if (!S_ISREG(found->stamp.st_mode))
        return S_ISDIR(found->stamp.st_mode) ? EISDIR : EACCES;
    return access(found->path, X_OK) == 0 ? 0 : errno;
}

int program_find(const char *name, program *found)
{
    if (strchr(name, '/'))
        return try_in("", 0, name, found);
    const char *directory = getenv("PATH");
    int error = ENOENT;
    for (directory = directory ? directory : DEFAULT_PATH;; directory++) {
        size_t size = strcspn(directory, ":");
        found->stamp.st_mode = 0;
        int failure = size ? try_in(directory, size, name, found) : try_in(".", 1, name, found);
        if (!failure)
            return 0;
        if (S_ISREG(found->stamp.st_mode))
            error = failure;
        directory += size;
        if (!*directory)
            return error;
    }
}

bool program_gains_privileges(const char *path, const struct stat *file)
{
    return file->st_mode & S_ISUID || (file->st_mode & S_ISGID && file->st_mode & S_IXGRP) ||
           getxattr(path, "security.capability", NULL, 0) > 0;
}

int program_complain(const char *name, int error)
{
    if (error == ENOENT && !strchr(name, '/'))
        say("%s: command not found%s", name,
            strpbrk(name, " |") ? "; to run a shell line, put sh -c before it" : "");
    else if (error == ENOENT && access(name, F_OK) == 0)
        say("%s: its interpreter is not found; check its #! line and line endings", name);
    else
        say("%s: %s", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
