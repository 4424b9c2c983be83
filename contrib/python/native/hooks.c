/* Stand-ins for the C library's functions. Each reports to the watches and then makes the call.
 *
 * This module's own imports are never hooked, so a call by name here reaches the real function.
 * Hooks exist only for 64-bit systems, where the names with "64" are the same functions.
 */
#include "watch.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <netdb.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    HERE = AT_FDCWD,
    PROBE = SEKALI_PATH_PROBE,
    STAT = SEKALI_PATH_STAT,
    READ = SEKALI_PATH_READ,
    EDIT = SEKALI_PATH_EDIT,
    LIST = SEKALI_PATH_LIST,
    ITSELF = SEKALI_PATH_NOFOLLOW,
    MAKE = SEKALI_PATH_REPLACE | ITSELF,
    MAKE_OR_REMOVE = MAKE | PROBE,
    MOVE = SEKALI_PATH_MOVE_IN | ITSELF,
};

/* Defines hook_NAME(), which evaluates `report` and then calls NAME(). */
#define HOOK(type, name, parameters, arguments, report)                                            \
    static type hook_##name parameters                                                             \
    {                                                                                              \
        report;                                                                                    \
        return name arguments;                                                                     \
    }

/* ---- Opening ---- */

static unsigned access_of_flags(int flags)
{
    bool reads = (flags & O_ACCMODE) != O_WRONLY, writes = (flags & O_ACCMODE) != O_RDONLY;
    unsigned itself = flags & O_NOFOLLOW ? ITSELF : 0;
    if (flags & (O_DIRECTORY | O_PATH))
        return itself | (flags & O_DIRECTORY ? PROBE : STAT);
    if ((flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL))
        return MAKE_OR_REMOVE;
    if (flags & O_TRUNC)
        return itself | SEKALI_PATH_REPLACE | (flags & O_CREAT ? 0 : PROBE);
    unsigned change = writes && flags & O_APPEND ? SEKALI_PATH_APPEND : EDIT;
    return itself | (reads ? READ : 0) | (writes || flags & O_CREAT ? change : 0);
}

static unsigned access_of_mode(const char *mode)
{
    int flags = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    if (mode[0] != 'r')
        flags |= O_CREAT | (mode[0] == 'a' ? O_APPEND : O_TRUNC) | (strchr(mode, 'x') ? O_EXCL : 0);
    return access_of_flags(flags);
}

/* A mode that was not passed arrives as whatever its register held, and is then not used. */
HOOK(int, open, (const char *path, int flags, mode_t mode), (path, flags, mode),
     watch_path(access_of_flags(flags), HERE, path))
HOOK(int, openat, (int at, const char *path, int flags, mode_t mode), (at, path, flags, mode),
     watch_path(access_of_flags(flags), at, path))
HOOK(int, creat, (const char *path, mode_t mode), (path, mode),
     watch_path(SEKALI_PATH_REPLACE, HERE, path))
HOOK(FILE *, fopen, (const char *path, const char *mode), (path, mode),
     watch_path(access_of_mode(mode), HERE, path))
HOOK(FILE *, freopen, (const char *path, const char *mode, FILE *file), (path, mode, file),
     watch_path(access_of_mode(mode), HERE, path))
HOOK(DIR *, opendir, (const char *path), (path), watch_path(LIST, HERE, path))
HOOK(DIR *, fdopendir, (int at), (at), watch_path(LIST, at, "."))
HOOK(int, scandir,
     (const char *path, struct dirent ***names, int (*keep)(const struct dirent *),
      int (*order)(const struct dirent **, const struct dirent **)),
     (path, names, keep, order), watch_path(LIST, HERE, path))
HOOK(int, glob, (const char *pattern, int flags, int (*failed)(const char *, int), glob_t *found),
     (pattern, flags, failed, found), watch_outside(OUTSIDE_PROGRAM, "searched for ", pattern))

static int hook_mkostemp(char *path, int flags)
{
    int descriptor = mkostemp(path, flags);
    if (descriptor >= 0)
        watch_path(SEKALI_PATH_WRITTEN, HERE, path);
    return descriptor;
}

static int hook_mkstemp(char *path)
{
    return hook_mkostemp(path, 0);
}

/* ---- Looking ---- */

static unsigned itself_if(int flags)
{
    return flags & AT_SYMLINK_NOFOLLOW ? ITSELF : 0;
}

HOOK(int, stat, (const char *path, struct stat *status), (path, status),
     watch_path(STAT, HERE, path))
HOOK(int, lstat, (const char *path, struct stat *status), (path, status),
     watch_path(STAT | ITSELF, HERE, path))
HOOK(int, fstatat, (int at, const char *path, struct stat *status, int flags),
     (at, path, status, flags), watch_path(STAT | itself_if(flags), at, path))
HOOK(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status),
     (at, path, flags, mask, status), watch_path(STAT | itself_if(flags), at, path))
HOOK(int, access, (const char *path, int mode), (path, mode), watch_path(PROBE, HERE, path))
HOOK(int, faccessat, (int at, const char *path, int mode, int flags), (at, path, mode, flags),
     watch_path(PROBE | itself_if(flags), at, path))
HOOK(int, chdir, (const char *path), (path), watch_path(PROBE, HERE, path))
HOOK(ssize_t, readlink, (const char *path, char *target, size_t size), (path, target, size),
     watch_path(PROBE | ITSELF, HERE, path))
HOOK(ssize_t, readlinkat, (int at, const char *path, char *target, size_t size),
     (at, path, target, size), watch_path(PROBE | ITSELF, at, path))
HOOK(char *, realpath, (const char *path, char *resolved), (path, resolved),
     (watch_working_directory(), watch_path(PROBE, HERE, path)))
HOOK(char *, getcwd, (char *path, size_t size), (path, size), watch_working_directory())

HOOK(char *, getenv, (const char *name), (name), watch_variable(name))
HOOK(char *, secure_getenv, (const char *name), (name), watch_variable(name))

/* Libraries that were built for glibc before 2.33 call these. */
static int hook_xstat(int Py_UNUSED(version), const char *path, struct stat *status)
{
    return hook_stat(path, status);
}

static int hook_lxstat(int Py_UNUSED(version), const char *path, struct stat *status)
{
    return hook_lstat(path, status);
}

static int hook_fxstatat(int Py_UNUSED(version), int at, const char *path, struct stat *status,
                         int flags)
{
    return hook_fstatat(at, path, status, flags);
}

/* ---- Changing ---- */

static void watch_move(int from_at, const char *from, int to_at, const char *to)
{
    watch_path(MOVE | READ, from_at, from);
    watch_path(MOVE, to_at, to);
}

static void watch_link(int from_at, const char *from, int to_at, const char *to)
{
    watch_path(READ | EDIT | ITSELF, from_at, from);
    watch_path(MAKE_OR_REMOVE, to_at, to);
}

HOOK(int, mkdir, (const char *path, mode_t mode), (path, mode), watch_path(MAKE, HERE, path))
HOOK(int, mkdirat, (int at, const char *path, mode_t mode), (at, path, mode),
     watch_path(MAKE, at, path))
HOOK(int, unlink, (const char *path), (path), watch_path(MAKE_OR_REMOVE, HERE, path))
HOOK(int, remove, (const char *path), (path), watch_path(MAKE_OR_REMOVE, HERE, path))
HOOK(int, rmdir, (const char *path), (path), watch_path(MAKE_OR_REMOVE | LIST, HERE, path))
HOOK(int, unlinkat, (int at, const char *path, int flags), (at, path, flags),
     watch_path(MAKE_OR_REMOVE, at, path))
HOOK(int, symlink, (const char *target, const char *path), (target, path),
     watch_path(MAKE_OR_REMOVE, HERE, path))
HOOK(int, symlinkat, (const char *target, int at, const char *path), (target, at, path),
     watch_path(MAKE_OR_REMOVE, at, path))
HOOK(int, rename, (const char *from, const char *to), (from, to), watch_move(HERE, from, HERE, to))
HOOK(int, renameat, (int from_at, const char *from, int to_at, const char *to),
     (from_at, from, to_at, to), watch_move(from_at, from, to_at, to))
HOOK(int, link, (const char *from, const char *to), (from, to), watch_link(HERE, from, HERE, to))
HOOK(int, linkat, (int from_at, const char *from, int to_at, const char *to, int flags),
     (from_at, from, to_at, to, flags), watch_link(from_at, from, to_at, to))
HOOK(int, truncate, (const char *path, off_t size), (path, size), watch_path(EDIT, HERE, path))
HOOK(int, chmod, (const char *path, mode_t mode), (path, mode), watch_path(EDIT, HERE, path))
HOOK(int, fchmodat, (int at, const char *path, mode_t mode, int flags), (at, path, mode, flags),
     watch_path(EDIT, at, path))
HOOK(int, utimensat, (int at, const char *path, const struct timespec times[2], int flags),
     (at, path, times, flags), watch_path(EDIT | itself_if(flags), at, path))

/* ---- Descriptors, which may have been opened before the computation ---- */

/* One byte is how an event loop or a signal handler wakes a thread. */
static void watch_write(int to, size_t size)
{
    if (size > 1)
        watch_descriptor(to, false);
}

static void watch_lock(int file, int command)
{
    if (command == F_SETLK || command == F_SETLKW)
        watch_descriptor(file, true);
}

HOOK(ssize_t, read, (int from, void *data, size_t size), (from, data, size),
     watch_descriptor(from, true))
HOOK(ssize_t, pread, (int from, void *data, size_t size, off_t offset), (from, data, size, offset),
     watch_descriptor(from, true))
HOOK(ssize_t, readv, (int from, const struct iovec *parts, int count), (from, parts, count),
     watch_descriptor(from, true))
HOOK(ssize_t, recv, (int from, void *data, size_t size, int flags), (from, data, size, flags),
     watch_descriptor(from, true))
HOOK(ssize_t, recvfrom,
     (int from, void *data, size_t size, int flags, struct sockaddr *peer, socklen_t *peer_size),
     (from, data, size, flags, peer, peer_size), watch_descriptor(from, true))
HOOK(ssize_t, recvmsg, (int from, struct msghdr *message, int flags), (from, message, flags),
     watch_descriptor(from, true))
HOOK(int, fcntl, (int file, int command, void *argument), (file, command, argument),
     watch_lock(file, command))
HOOK(ssize_t, write, (int to, const void *data, size_t size), (to, data, size),
     watch_write(to, size))
HOOK(ssize_t, writev, (int to, const struct iovec *parts, int count), (to, parts, count),
     watch_descriptor(to, false))
HOOK(ssize_t, send, (int to, const void *data, size_t size, int flags), (to, data, size, flags),
     watch_write(to, size))
HOOK(ssize_t, sendto,
     (int to, const void *data, size_t size, int flags, const struct sockaddr *peer,
      socklen_t peer_size),
     (to, data, size, flags, peer, peer_size), watch_write(to, size))
HOOK(ssize_t, sendmsg, (int to, const struct msghdr *message, int flags), (to, message, flags),
     watch_descriptor(to, false))
HOOK(int, connect, (int to, const struct sockaddr *peer, socklen_t size), (to, peer, size),
     watch_outside(OUTSIDE_WORLD, "used the network", NULL))
HOOK(int, getaddrinfo,
     (const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found),
     (host, port, hints, found), watch_outside(OUTSIDE_WORLD, "used the network", NULL))

static int own_both(int status, const int ends[2])
{
    for (int end = 0; status == 0 && end < 2; end++)
        watch_own_descriptor(ends[end]);
    return status;
}

static int hook_pipe(int ends[2])
{
    return own_both(pipe(ends), ends);
}

static int hook_pipe2(int ends[2], int flags)
{
    return own_both(pipe2(ends, flags), ends);
}

static int hook_socketpair(int domain, int type, int protocol, int ends[2])
{
    return own_both(socketpair(domain, type, protocol, ends), ends);
}

/* ---- Programs. After vfork() the child still shares the watches. ---- */

static void watch_program(const char *path)
{
    /* Libraries run these to learn about the machine. */
    static const char *const harmless[] = {"ldconfig", "lscpu", "uname"};
    if (!watch_is_on() || !path)
        return;
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t index = 0; index < Py_ARRAY_LENGTH(harmless); index++)
        if (strcmp(name, harmless[index]) == 0)
            return;
    if (slash)
        watch_path(READ, HERE, path);
    watch_outside(OUTSIDE_PROGRAM, "ran ", name);
}

#define SPAWN_PARAMETERS                                                                           \
    (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions,                     \
     const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])

HOOK(int, posix_spawn, SPAWN_PARAMETERS, (pid, path, actions, attributes, argv, envp),
     watch_program(path))
HOOK(int, posix_spawnp, SPAWN_PARAMETERS, (pid, path, actions, attributes, argv, envp),
     watch_program(path))
HOOK(int, execve, (const char *path, char *const argv[], char *const envp[]), (path, argv, envp),
     watch_program(path))
HOOK(int, execv, (const char *path, char *const argv[]), (path, argv), watch_program(path))
HOOK(int, execvp, (const char *path, char *const argv[]), (path, argv), watch_program(path))
HOOK(int, system, (const char *command), (command), watch_program("sh"))
HOOK(FILE *, popen, (const char *command, const char *mode), (command, mode), watch_program("sh"))

/* ---- The time of day. Reading a clock may only measure; making a date of it does not. ---- */

/* It converts the times of files, which may be new. Its queries for the time are seen by name. */
static bool is_in_duckdb(const void *address)
{
    Dl_info library;
    return dladdr(address, &library) && strstr(library.dli_fname, "duckdb.");
}

static void watch_conversion(const time_t *moment, const void *caller)
{
    if (watch_is_on() && labs(*moment - time(NULL)) <= 1 && PyGILState_Check() &&
        !is_in_duckdb(caller))
        watch_clock();
}

HOOK(struct tm *, localtime_r, (const time_t *moment, struct tm *date), (moment, date),
     watch_conversion(moment, __builtin_return_address(0)))
HOOK(struct tm *, gmtime_r, (const time_t *moment, struct tm *date), (moment, date),
     watch_conversion(moment, __builtin_return_address(0)))

/* Rust's standard library makes some calls by number. */
static long hook_syscall(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth)
{
    if (number == SYS_statx)
        watch_path(STAT | itself_if((int)third), (int)first, (const char *)second);
    else if (number == SYS_openat)
        watch_path(access_of_flags((int)third), (int)first, (const char *)second);
    return syscall(number, first, second, third, fourth, fifth, sixth);
}

#define ALIAS(name, function) {#name, (void (*)(void))hook_##function}
#define ROW(name) ALIAS(name, name)

/* clang-format off */
const Hook hooks[] = {
    ROW(open), ALIAS(open64, open), ALIAS(__open_2, open), ALIAS(__open64_2, open),
    ROW(openat), ALIAS(openat64, openat), ALIAS(__openat_2, openat), ALIAS(__openat64_2, openat),
    ROW(creat), ALIAS(creat64, creat), ROW(fopen), ALIAS(fopen64, fopen),
    ROW(freopen), ALIAS(freopen64, freopen), ROW(opendir), ROW(fdopendir),
    ROW(scandir), ALIAS(scandir64, scandir), ROW(glob), ALIAS(glob64, glob),
    ROW(mkstemp), ALIAS(mkstemp64, mkstemp), ROW(mkostemp), ALIAS(mkostemp64, mkostemp),

    ROW(stat), ALIAS(stat64, stat), ALIAS(__xstat, xstat), ALIAS(__xstat64, xstat),
    ROW(lstat), ALIAS(lstat64, lstat), ALIAS(__lxstat, lxstat), ALIAS(__lxstat64, lxstat),
    ROW(fstatat), ALIAS(fstatat64, fstatat), ALIAS(__fxstatat, fxstatat),
    ALIAS(__fxstatat64, fxstatat), ROW(statx), ROW(access), ROW(faccessat), ROW(chdir),
    ROW(readlink), ROW(readlinkat), ROW(realpath), ALIAS(__realpath_chk, realpath), ROW(getcwd),
    ROW(getenv), ROW(secure_getenv),

    ROW(mkdir), ROW(mkdirat), ROW(unlink), ROW(remove), ROW(rmdir), ROW(unlinkat), ROW(symlink),
    ROW(symlinkat), ROW(rename), ROW(renameat), ROW(link), ROW(linkat), ROW(truncate),
    ALIAS(truncate64, truncate), ROW(chmod), ROW(fchmodat), ROW(utimensat),

    ROW(read), ROW(pread), ALIAS(pread64, pread), ROW(readv), ROW(recv), ROW(recvfrom),
    ROW(recvmsg), ROW(fcntl), ALIAS(fcntl64, fcntl), ROW(write), ROW(writev), ROW(send),
    ROW(sendto), ROW(sendmsg), ROW(connect), ROW(getaddrinfo), ROW(pipe), ROW(pipe2),
    ROW(socketpair),

    ROW(posix_spawn), ROW(posix_spawnp), ROW(execve), ROW(execv), ROW(execvp), ROW(system),
    ROW(popen), ROW(localtime_r), ROW(gmtime_r), ROW(syscall),
    {NULL, NULL},
};
/* clang-format on */
