/* Finds the file that a path means to the calling thread, and reports it. */
#include "resolve.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "descriptors.h"
#include "habits.h"
#include "paths.h"
#include "processes.h"
#include "python.h"

static const char *after_prefix(const char *text, const char *prefix)
{
    return path_is_within(text, prefix) ? text + strlen(prefix) : NULL;
}

/* What follows the caller's own directory in /proc, or NULL. */
static const char *in_own_process(const observer *self, const char *path)
{
    const char *rest = after_prefix(path, "/proc/self");
    char *end;
    if (rest || (rest = after_prefix(path, "/proc/thread-self")))
        return rest;
    if (after_prefix(path, "/dev/fd"))
        return path + strlen("/dev");
    if (!strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/stderr"))
        return !strcmp(path, "/dev/stdout") ? "/fd/1" : "/fd/2";
    if (strncmp(path, "/proc/", 6) != 0)
        return NULL;
    long number = strtol(path + 6, &end, 10);
    lineage line = process_lineage(caller(self));
    /* A sanitizer's helper lists the threads of the program that started it. */
    bool is_parents_threads =
        number == line.parent && number != getpid() && after_prefix(end, "/task");
    return number > 0 && (number == line.process || is_parents_threads) ? end : NULL;
}

/* Gives the path of a descriptor's file, unless it has none or has rules of its own. */
static bool path_of_descriptor(observer *self, int descriptor, char path[PATH_MAX])
{
    struct stat file, ours;
    if (!observer_allowed(self, process_descriptor(caller(self), descriptor, path)) ||
        path[0] != '/' || lstat(path, &file) != 0)
        return false;
    return descriptor != STDIN_FILENO || fstat(STDIN_FILENO, &ours) != 0 ||
           !same_inode(&file, &ours);
}

/* Follows the caller's links in /proc, which would lead us to our own files. */
static bool leave_own_process(observer *self, const char *rest, unsigned access,
                              char path[PATH_MAX])
{
    const char *below = strchrnul(rest + (*rest == '/'), '/');
    char *end;
    if (path_is_within(rest, "/fd") && below[0] && below[1]) {
        int descriptor = (int)strtol(below + 1, &end, 10);
        if (!*end && access & SEKALI_PATH_NOFOLLOW)
            return false;
        observer_check_descriptor(self, descriptor);
        return path_of_descriptor(self, descriptor, path) && (!*end || path_append(path, end + 1));
    }
    if (path_is_within(rest, "/cwd") || path_is_within(rest, "/root"))
        return observer_allowed(
                   self, process_link(caller(self), rest[1] == 'c' ? "cwd" : "root", path)) &&
               (!*below || path_append(path, below + 1));
    if (path_is_within(rest, "/net") || (*rest && process_mentions(caller(self), rest)))
        observer_outside(self, "used its own /proc at", rest);
    return false;
}

/* A store may share its directory with the user's files. */
static bool is_in_store(const observer *self, const char *path)
{
    const char *name = after_prefix(path, self->store_path);
    if (!name)
        name = after_prefix(path, "/dev/shm");
    return name && !strncmp(name, "/sekali-", 8) && name[8] >= '0' && name[8] <= '9';
}

/* Runtimes read /proc/meminfo in passing, but a program that is told to is about that file. */
static void check_named_system_path(observer *self, unsigned access, const char *full,
                                    const char *typed)
{
    bool is_system = !strncmp(full, "/proc/", 6) || !strncmp(full, "/sys/", 5) ||
                     !strcmp(full, "/dev/urandom") || !strcmp(full, "/dev/random");
    if (is_system && access & SEKALI_PATH_READ && *typed && process_mentions(caller(self), typed))
        observer_outside(self, "used", full);
}

void observer_report(observer *self, unsigned access, int directory, const char *path,
                     char ours[PATH_MAX])
{
    char base[PATH_MAX], real[PATH_MAX];
    const char *rest = path[0] == '/' ? in_own_process(self, path) : NULL;
    ours[0] = base[0] = '\0';
    if (rest && !leave_own_process(self, rest, access, real))
        return;
    path = rest ? real : path;
    if (path[0] != '/') {
        observer_check_descriptor(self, directory);
        if (!(directory == AT_FDCWD
                  ? observer_allowed(self, process_link(caller(self), "cwd", base))
                  : path_of_descriptor(self, directory, base)))
            return;
    }
    if (!path_append(ours, base) || (*path && !path_append(ours, path))) {
        observer_reject(self, "it used a path of over %d bytes", PATH_MAX);
        return;
    }
    check_named_system_path(self, access, ours, path);
    if (base[0] && in_own_process(self, ours)) {
        observer_report(self, access, AT_FDCWD, memcpy(base, ours, strlen(ours) + 1), ours);
        return;
    }
    if (is_in_store(self, ours)) {
        if (access & SEKALI_PATH_READ)
            observer_outside(self, "used", "a sekali store");
        return;
    }
    access = observe_python(self, access, ours);
    access |= habits_of_caller(self, access, ours);
    /* A descriptor's own file is reported by its name, as if from the directory that holds it. */
    if (!*path && base[1]) {
        char *slash = strrchr(base, '/');
        path = ours + (slash - base) + 1;
        slash[slash == base] = '\0';
    }
    sekali_inputs_path(self->inputs, access, base, *path ? path : ".");
}
