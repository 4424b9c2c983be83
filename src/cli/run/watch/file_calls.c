/* Decodes the calls that name a file: which path, and what is about to be done to it. */
#include "file_calls.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executables.h"
#include "polls.h"
#include "processes.h"
#include "resolve.h"

enum { OPENS_IN_ROOT = 0x10 }; /* RESOLVE_IN_ROOT, which older headers lack */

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

/* Gives the file as observer_report() does. */
static void see_path(observer *self, const call *row, unsigned access, char ours[PATH_MAX])
{
    char path[PATH_MAX];
    ours[0] = '\0';
    if (!read_path(self, row->path, path))
        return;
    bool only_looks = access & (SEKALI_PATH_STAT | SEKALI_PATH_PROBE);
    /* The open has been reported, and an fstat() adds only the times of a file that is read. */
    if (!*path && (row->directory == NO_ARGUMENT ||
                   (row->path != NO_ARGUMENT && only_looks && !(access & SEKALI_PATH_TIMES))))
        return;
    if (only_looks)
        observe_stat_of_stdin(self, path);
    observer_report(self, access, directory_of(self, row->directory), path, ours);
    if (row->kind == CALL_EXECUTE && *ours)
        observe_program(self, *path ? path : ours, ours);
}

/* Devices and pipes are no outputs, and a removal of nothing has no effect. */
static void expect_edit(observer *self, const char *path, unsigned access, edit_kind kind)
{
    char target[PATH_MAX];
    struct stat file;
    if (!*path)
        return;
    bool exists = lstat(path, &file) == 0;
    if (exists && S_ISLNK(file.st_mode) && !(access & SEKALI_PATH_NOFOLLOW)) {
        if (!realpath(path, target))
            return;
        exists = lstat(path = target, &file) == 0;
    }
    if (exists ? S_ISREG(file.st_mode) || S_ISLNK(file.st_mode) : kind == EDIT_WRITE)
        edits_expect(&self->edits, path, kind, exists && !(access & SEKALI_PATH_REPLACE));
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

/* A file that is truncated keeps its mode. Unless a new one would get the same, the result does not
 * hold where the file is absent, and a probe says so. */
static void note_kept_mode(observer *self, int directory, const char *path, uint64_t flags,
                           uint64_t mode)
{
    char ours[PATH_MAX];
    struct stat file;
    observer_report(self, 0, directory, path, ours);
    if (stat(ours, &file) == 0 && S_ISREG(file.st_mode) &&
        (!(flags & O_CREAT) ||
         (file.st_mode & ALLPERMS) != (mode & ALLPERMS & ~process_umask(caller(self)))))
        sekali_inputs_path(self->inputs, SEKALI_PATH_PROBE, NULL, ours);
}

static void see_open(observer *self, const call *row)
{
    char path[PATH_MAX], ours[PATH_MAX];
    struct {
        uint64_t flags, mode, resolve;
    } how = {.flags = row->flags == NO_ARGUMENT ? O_WRONLY | O_CREAT | O_TRUNC
                                                : argument(self, row->flags),
             .mode = argument(self, (row->flags == NO_ARGUMENT ? row->path : row->flags) + 1)};
    if ((row->kind == CALL_OPEN_HOW && !observer_read(self, how.flags, &how, sizeof how)) ||
        !read_path(self, row->path, path) || !*path)
        return;
    if (how.resolve & OPENS_IN_ROOT)
        observer_reject(self, "its paths cannot be followed under another root");
    /* bash opens it like this at its start, and closes it again. */
    if (how.flags & O_NONBLOCK && !strcmp(path, "/dev/tty"))
        return;
    if (self->has_restored_outputs && how.flags & O_TRUNC)
        note_kept_mode(self, directory_of(self, row->directory), path, how.flags, how.mode);
    unsigned access = access_of_open(how.flags);
    observer_report(self, access, directory_of(self, row->directory), path, ours);
    if ((how.flags & O_ACCMODE) != O_RDONLY && !(how.flags & (O_DIRECTORY | O_PATH)))
        expect_edit(self, ours, access, EDIT_WRITE);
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
    char from[PATH_MAX], to[PATH_MAX];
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
    see_path(self, row, source, from);
    see_path(self, &second, target, to);
    if (row->kind == CALL_LINK || !*from || !*to)
        return;
    edits_expect_rename(&self->edits, from, to);
    if (flags & RENAME_EXCHANGE)
        edits_expect_rename(&self->edits, to, from);
}

static void see_one_path(observer *self, const call *row)
{
    char ours[PATH_MAX];
    unsigned access = row->access | following(self, row);
    if (row->kind == CALL_STATX)
        access |= access_of_statx(self);
    if (row->kind == CALL_TRUNCATE)
        access = argument(self, 1) ? SEKALI_PATH_EDIT : SEKALI_PATH_REPLACE;
    see_path(self, row, access, ours);
    if (row->kind == CALL_REMOVE)
        expect_edit(self, ours, access, EDIT_REMOVE);
    else if (access & SEKALI_PATH_EDIT)
        expect_edit(self, ours, access, EDIT_ATTRIBUTES);
}

void observe_file_call(observer *self, const call *row)
{
    if (row->kind == CALL_OPEN || row->kind == CALL_OPEN_HOW)
        see_open(self, row);
    else if (row->kind == CALL_RENAME || row->kind == CALL_LINK)
        see_two_paths(self, row);
    else
        see_one_path(self, row);
}
