/* The calling thread waits while this runs, so each file is seen as it was before the call. A call
 * whose arguments the kernel will refuse needs no report. One that we may not look at rejects the
 * run: no access is ever missed silently. */
#include "observer.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "paths.h"
#include "processes.h"

void observer_reject(observer *self, const char *format, ...)
{
    char text[SEKALI_TEXT_SIZE];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    sekali_inputs_reject(self->inputs, text);
}

void observer_outside(observer *self, const char *verb, const char *object)
{
    char text[SEKALI_TEXT_SIZE];
    snprintf(text, sizeof text, "%s %.400s", verb, object);
    if (self->covering_ttl_ms >= 0)
        sekali_inputs_expire(self->inputs, self->covering_ttl_ms);
    else
        sekali_inputs_outside(self->inputs, text);
}

static pid_t caller(const observer *self)
{
    return (pid_t)self->call->pid;
}

static uint64_t argument(const observer *self, int position)
{
    return position == NO_ARGUMENT ? 0 : self->call->data.args[position];
}

static bool allowed(observer *self, bool succeeded)
{
    if (!succeeded && errno != EFAULT && errno != ENAMETOOLONG && errno != ESRCH && errno != ENOENT)
        observer_reject(self, "process %d cannot be watched: %s", caller(self), strerror(errno));
    return succeeded;
}

bool observer_read(observer *self, uint64_t address, void *data, size_t size)
{
    return allowed(self, process_read(caller(self), address, data, size));
}

/* ---- Inherited descriptors ---- */

typedef struct finder {
    observer *self;
    char *const *words;
    bool has_listed;
} finder;

static bool add_inherited(void *context, int descriptor)
{
    finder *find = context;
    find->has_listed = true;
    inherited_file found = {.descriptor = descriptor};
    if (descriptor <= STDERR_FILENO || fcntl(descriptor, F_GETFD) != 0 ||
        fstat(descriptor, &found.file) != 0)
        return false;
    for (char *const *word = find->words; *word; word++)
        found.is_keyed |= descriptor_named_by(*word) == descriptor;
    if (sekali_value_append(&find->self->inherited, &found, sizeof found) != SEKALI_OK)
        observer_reject(find->self, "%s", sekali_describe(SEKALI_NO_MEMORY));
    return false;
}

void observer_find_inherited(observer *self, char *const *words)
{
    finder find = {self, words, false};
    process_any_number("/proc/self/fd", add_inherited, &find);
    if (!find.has_listed)
        observer_reject(self, "the descriptors that it inherits cannot be listed");
}

void observer_check_descriptor(observer *self, int descriptor)
{
    const inherited_file *files = self->inherited.data;
    char path[sizeof "/proc/2147483647/fd/-2147483648"];
    struct stat file;
    for (size_t i = 0; i < self->inherited.size / sizeof *files; i++) {
        if (files[i].descriptor != descriptor || files[i].is_keyed)
            continue;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", caller(self), descriptor);
        if (allowed(self, stat(path, &file) == 0) && same_inode(&file, &files[i].file))
            observer_reject(self, "it used descriptor %d, which it inherited", descriptor);
    }
}

/* ---- Paths ---- */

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
    if (!allowed(self, process_descriptor(caller(self), descriptor, path)) || path[0] != '/' ||
        lstat(path, &file) != 0)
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
        return allowed(self, process_link(caller(self), rest[1] == 'c' ? "cwd" : "root", path)) &&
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

static bool concerns_python(const char *path, unsigned access)
{
    const char *dot = strrchr(path, '.');
    return access & SEKALI_PATH_LIST || strstr(path, "__pycache__") ||
           (access & SEKALI_PATH_STAT && dot && !strcmp(dot, ".py"));
}

static bool is_python(observer *self)
{
    pid_t thread = caller(self);
    if (thread != self->python_thread &&
        (process_runs(thread, "python") || process_runs(thread, "pypy")))
        self->python_thread = thread;
    return thread == self->python_thread;
}

/* Python takes bytecode for current if its source has the same size and whole second. After an edit
 * within that second it runs the old code, so the source's content does not explain the result. */
static void check_bytecode(observer *self, const char *path)
{
    struct {
        uint32_t magic, flags, seconds, size;
    } header;
    char source[PATH_MAX];
    struct stat compiled, edited;
    const char *folder = strstr(path, "/__pycache__/"), *name = basename(path);
    if (!folder)
        return;
    snprintf(source, sizeof source, "%.*s/%.*s.py", (int)(folder - path), path,
             (int)strcspn(name, "."), name);
    if (stat(path, &compiled) != 0 || stat(source, &edited) != 0 ||
        edited.st_mtim.tv_sec != compiled.st_mtim.tv_sec ||
        edited.st_mtim.tv_nsec <= compiled.st_mtim.tv_nsec)
        return;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return;
    if (read(file, &header, sizeof header) == sizeof header &&
        le32toh(header.seconds) == (uint32_t)edited.st_mtim.tv_sec &&
        le32toh(header.size) == (uint32_t)edited.st_size) {
        sekali_inputs_path(self->inputs, SEKALI_PATH_READ, NULL, path);
        sekali_inputs_path(self->inputs, SEKALI_PATH_STAT | SEKALI_PATH_TIMES, NULL, source);
    }
    close(file);
}

/* These compare or record the times of files that are then read. Only an archive also holds those
 * of directories, which make and find look at in passing. */
static bool uses_times(const observer *self, const char *path)
{
    char program[PATH_MAX];
    struct stat file;
    if (!process_link(caller(self), "exe", program))
        return false;
    const char *name = basename(program);
    if (!strcmp(name, "tar") || !strcmp(name, "zip"))
        return true;
    return (!strcmp(name, "make") || !strcmp(name, "find")) && stat(path, &file) == 0 &&
           S_ISREG(file.st_mode);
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
        if (!(directory == AT_FDCWD ? allowed(self, process_link(caller(self), "cwd", base))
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
    if (concerns_python(ours, access) && is_python(self))
        access |= SEKALI_PATH_BY_PYTHON;
    if (access & SEKALI_PATH_BY_PYTHON && access & SEKALI_PATH_READ)
        check_bytecode(self, ours);
    if (access & SEKALI_PATH_STAT && uses_times(self, ours))
        access |= SEKALI_PATH_TIMES;
    /* A descriptor's own file is reported by its name, as if from the directory that holds it. */
    if (!*path && base[1]) {
        char *slash = strrchr(base, '/');
        path = ours + (slash - base) + 1;
        slash[slash == base] = '\0';
    }
    sekali_inputs_path(self->inputs, access, base, *path ? path : ".");
}

static int directory_of(const observer *self, int position)
{
    return position == NO_ARGUMENT ? AT_FDCWD : (int)argument(self, position);
}

/* A missing or empty path stands for the descriptor itself. */
static bool read_path(observer *self, int position, char path[PATH_MAX])
{
    uint64_t address = argument(self, position);
    path[0] = '\0';
    return !address || allowed(self, process_read_path(caller(self), address, path));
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
    if (row->kind != CALL_EXECUTE)
        return;
    self->python_thread = 0;
    if (*ours)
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
    if (picks_times || process_runs(caller(self), "stat"))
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

/* ---- Processes ---- */

static void see_kill(observer *self)
{
    pid_t target = (pid_t)argument(self, 0);
    if (target > 0 && process_lineage(target).process && !process_descends_from(target, getpid()))
        observer_outside(self, "signalled", "another program");
}

static void see_descriptor(observer *self, const call *row)
{
    int command = row->flags == NO_ARGUMENT ? F_DUPFD : (int)argument(self, row->flags);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        observer_check_descriptor(self, (int)argument(self, row->directory));
}

static void see_call(observer *self, const call *row)
{
    switch (row->kind) {
    case CALL_PATH:
    case CALL_EXECUTE:
        see_path(self, row, row->access | following(self, row));
        break;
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
    case CALL_KILL:
        see_kill(self);
        break;
    case CALL_SIGNAL_ACTION:
    case CALL_PTRACE:
        break; /* the tracer's */
    case CALL_DESCRIPTOR:
    case CALL_READ:
    case CALL_WRITE:
    case CALL_SPLICE:
    case CALL_FCNTL:
        see_descriptor(self, row);
        break;
    case CALL_OUTSIDE:
        observer_outside(self, "called", row->name);
        break;
    case CALL_NEW_VIEW:
        observer_reject(self, "its paths cannot be followed after %s()", row->name);
        break;
    default:
        observe_network(self, row);
    }
}

void observer_see(observer *self, const notification *seen, int64_t covering_ttl_ms)
{
    const call *row = calls_find(seen->data.arch, seen->data.nr);
    self->call = seen;
    self->covering_ttl_ms = covering_ttl_ms;
    if (row)
        see_call(self, row);
    else
        observer_reject(self, "a program of another architecture cannot be watched");
}

void observer_finish(observer *self)
{
    self->covering_ttl_ms = -1;
    observe_unused_servers(self);
    sekali_value_free(&self->inherited);
    sekali_value_free(&self->servers);
}
