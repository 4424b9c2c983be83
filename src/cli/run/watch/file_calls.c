/* Decodes the calls that name a file: which path, and what is about to be done to it. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "observing.h"
#include "processes.h"

static int directory_of(const observer *self, int position)
{
    return position == NO_ARGUMENT ? AT_FDCWD : (int)argument(self, position);
}

/* A missing or empty path stands for the descriptor itself. */
static bool read_path(observer *self, int position, char path[PATH_MAX])
{
    uint64_t address = argument(self, position);
    path[0] = '\0';
    return !address || observer_allowed(self, process_read_path(caller(self), address, path));
}

static void see_path(observer *self, const call *row, unsigned access)
{
    char path[PATH_MAX], ours[PATH_MAX];
    if (!read_path(self, row->path, path))
        return;
    /* The open has been reported, and an fstat() adds only the times of a file that is read. */
    if (!*path && (row->directory == NO_ARGUMENT ||
                   (row->path != NO_ARGUMENT && access & (SEKALI_PATH_STAT | SEKALI_PATH_PROBE) &&
                    !(access & SEKALI_PATH_TIMES))))
        return;
    observer_report(self, access, directory_of(self, row->directory), path, ours);
    if (row->kind == CALL_EXECUTE && *ours)
        observe_program(self, *path ? path : ours, ours);
}

static unsigned access_of_open(uint64_t flags)
{
    unsigned access = flags & O_NOFOLLOW ? SEKALI_PATH_NOFOLLOW : 0;
    uint64_t mode = flags & O_ACCMODE;
    if (flags & O_DIRECTORY) /* as O_TMPFILE has too */
        return access | SEKALI_PATH_PROBE;
    if (flags & O_PATH)
        return access | SEKALI_PATH_STAT;
    if (flags & O_CREAT && flags & O_EXCL)
        return SEKALI_PATH_NOFOLLOW | SEKALI_PATH_PROBE | SEKALI_PATH_REPLACE;
    if (flags & O_TRUNC)
        return access | SEKALI_PATH_REPLACE | (flags & O_CREAT ? 0 : SEKALI_PATH_PROBE);
    if (mode != O_WRONLY)
        access |= SEKALI_PATH_READ;
    if (mode != O_RDONLY && flags & O_APPEND)
        return access | SEKALI_PATH_APPEND;
    return access | (mode != O_RDONLY || flags & O_CREAT ? SEKALI_PATH_EDIT : 0);
}

static void see_open(observer *self, const call *row)
{
    char path[PATH_MAX], ours[PATH_MAX];
    uint64_t flags = argument(self, row->flags);
    if ((row->kind == CALL_OPEN_HOW && !observer_read(self, flags, &flags, sizeof flags)) ||
        !read_path(self, row->path, path) || !*path)
        return;
    /* bash opens it like this at its start, and closes it again. */
    if (flags & O_NONBLOCK && !strcmp(path, "/dev/tty"))
        return;
    observer_report(self, access_of_open(flags), directory_of(self, row->directory), path, ours);
}

static unsigned following(const observer *self, const call *row)
{
    return argument(self, row->flags) & AT_SYMLINK_NOFOLLOW ? SEKALI_PATH_NOFOLLOW : 0;
}

/* A program that asks for all fields may use none. One that picks the times, as `ls -l` does,
 * means to show them. */
static unsigned access_of_statx(const observer *self)
{
    enum { TIMES = STATX_MTIME | STATX_CTIME | STATX_ATIME };
    uint64_t wanted = argument(self, 3);
    bool picks_times = wanted & TIMES && (wanted & STATX_BASIC_STATS) != STATX_BASIC_STATS;
    if (picks_times)
        return SEKALI_PATH_STAT | SEKALI_PATH_TIMES;
    return wanted & ~(uint64_t)(STATX_TYPE | STATX_MODE) ? SEKALI_PATH_STAT : SEKALI_PATH_PROBE;
}

static void see_two_paths(observer *self, const call *row)
{
    int shift = row->directory == NO_ARGUMENT ? 1 : 2;
    uint64_t flags = argument(self, row->flags);
    call second = *row;
    second.path = (signed char)(row->path + shift);
    if (row->directory != NO_ARGUMENT)
        second.directory = (signed char)(row->directory + shift);
    unsigned source = SEKALI_PATH_READ | SEKALI_PATH_NOFOLLOW;
    unsigned target = SEKALI_PATH_REPLACE | SEKALI_PATH_NOFOLLOW;
    if (row->kind == CALL_LINK) {
        source = SEKALI_PATH_READ | SEKALI_PATH_EDIT |
                 (flags & AT_SYMLINK_FOLLOW ? 0 : SEKALI_PATH_NOFOLLOW);
        target |= SEKALI_PATH_PROBE;
    } else {
        source |= SEKALI_PATH_MOVE_IN;
        target |= SEKALI_PATH_MOVE_IN | (flags & RENAME_NOREPLACE ? SEKALI_PATH_PROBE : 0) |
                  (flags & RENAME_EXCHANGE ? SEKALI_PATH_READ : 0);
    }
    see_path(self, row, source);
    see_path(self, &second, target);
}

void observe_file_call(observer *self, const call *row)
{
    switch (row->kind) {
    case CALL_STATX:
        see_path(self, row, access_of_statx(self) | following(self, row));
        break;
    case CALL_TRUNCATE:
        see_path(self, row, argument(self, 1) ? SEKALI_PATH_EDIT : SEKALI_PATH_REPLACE);
        break;
    case CALL_OPEN:
    case CALL_OPEN_HOW:
        see_open(self, row);
        break;
    case CALL_RENAME:
    case CALL_LINK:
        see_two_paths(self, row);
        break;
    default:
        see_path(self, row, row->access | following(self, row));
    }
}
