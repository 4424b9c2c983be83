/* The only file that uses libseccomp, which knows each architecture's numbers. */
#include "calls.h"

#include <seccomp.h>

#include "sekali.h"

enum {
    NO = NO_ARGUMENT,
    PROBE = SEKALI_PATH_PROBE,
    STAT = SEKALI_PATH_STAT,
    EDIT = SEKALI_PATH_EDIT,
    XATTRS = SEKALI_PATH_XATTRS,
    ITSELF = SEKALI_PATH_NOFOLLOW,
    /* These fail if the path is there, or if it is not, so they also probe it. */
    MAKE_OR_REMOVE = SEKALI_PATH_PROBE | SEKALI_PATH_REPLACE | SEKALI_PATH_NOFOLLOW
};

static const call calls[] = {
    {"newfstatat", CALL_PATH, 0, 1, 3, STAT},
    {"openat", CALL_OPEN, 0, 1, 2, 0},
    {"open", CALL_OPEN, NO, 0, 1, 0},
    {"openat2", CALL_OPEN_HOW, 0, 1, 2, 0},
    {"creat", CALL_OPEN, NO, 0, NO, 0},
    {"statx", CALL_STATX, 0, 1, 2, STAT},
    {"stat", CALL_PATH, NO, 0, NO, STAT},
    {"lstat", CALL_PATH, NO, 0, NO, STAT | ITSELF},
    {"stat64", CALL_PATH, NO, 0, NO, STAT},
    {"lstat64", CALL_PATH, NO, 0, NO, STAT | ITSELF},
    {"fstatat64", CALL_PATH, 0, 1, 3, STAT},
    {"access", CALL_PATH, NO, 0, NO, PROBE},
    {"faccessat", CALL_PATH, 0, 1, NO, PROBE},
    {"faccessat2", CALL_PATH, 0, 1, 3, PROBE},
    {"chdir", CALL_PATH, NO, 0, NO, PROBE},
    {"readlink", CALL_PATH, NO, 0, NO, PROBE | ITSELF},
    {"readlinkat", CALL_PATH, 0, 1, NO, PROBE | ITSELF},
    {"getxattr", CALL_PATH, NO, 0, NO, XATTRS},
    {"lgetxattr", CALL_PATH, NO, 0, NO, XATTRS | ITSELF},
    {"listxattr", CALL_PATH, NO, 0, NO, XATTRS},
    {"llistxattr", CALL_PATH, NO, 0, NO, XATTRS | ITSELF},
    {"fgetxattr", CALL_PATH, 0, NO, NO, XATTRS},
    {"flistxattr", CALL_PATH, 0, NO, NO, XATTRS},
    {"statfs", CALL_PATH, NO, 0, NO, PROBE},
    {"name_to_handle_at", CALL_PATH, 0, 1, NO, PROBE},
    {"getdents", CALL_PATH, 0, NO, NO, SEKALI_PATH_LIST},
    {"getdents64", CALL_PATH, 0, NO, NO, SEKALI_PATH_LIST},
    {"execve", CALL_EXECUTE, NO, 0, NO, SEKALI_PATH_READ},
    {"execveat", CALL_EXECUTE, 0, 1, 4, SEKALI_PATH_READ},

    {"mkdir", CALL_PATH, NO, 0, NO, SEKALI_PATH_REPLACE | ITSELF},
    {"mkdirat", CALL_PATH, 0, 1, NO, SEKALI_PATH_REPLACE | ITSELF},
    {"mknod", CALL_PATH, NO, 0, NO, MAKE_OR_REMOVE},
    {"mknodat", CALL_PATH, 0, 1, NO, MAKE_OR_REMOVE},
    {"symlink", CALL_PATH, NO, 1, NO, MAKE_OR_REMOVE},
    {"symlinkat", CALL_PATH, 1, 2, NO, MAKE_OR_REMOVE},
    {"unlink", CALL_REMOVE, NO, 0, NO, MAKE_OR_REMOVE},
    {"unlinkat", CALL_REMOVE, 0, 1, NO, MAKE_OR_REMOVE},
    {"rmdir", CALL_REMOVE, NO, 0, NO, MAKE_OR_REMOVE | SEKALI_PATH_LIST},
    {"rename", CALL_RENAME, NO, 0, NO, 0},
    {"renameat", CALL_RENAME, 0, 1, NO, 0},
    {"renameat2", CALL_RENAME, 0, 1, 4, 0},
    {"link", CALL_LINK, NO, 0, NO, 0},
    {"linkat", CALL_LINK, 0, 1, 4, 0},
    {"truncate", CALL_TRUNCATE, NO, 0, NO, 0},
    {"truncate64", CALL_PATH, NO, 0, NO, EDIT},
    {"ftruncate", CALL_TRUNCATE, 0, NO, NO, 0},
    {"chmod", CALL_PATH, NO, 0, NO, EDIT},
    {"fchmod", CALL_PATH, 0, NO, NO, EDIT},
    {"fchmodat", CALL_PATH, 0, 1, NO, EDIT},
    {"chown", CALL_PATH, NO, 0, NO, EDIT},
    {"fchown", CALL_PATH, 0, NO, NO, EDIT},
    {"lchown", CALL_PATH, NO, 0, NO, EDIT | ITSELF},
    {"fchownat", CALL_PATH, 0, 1, 4, EDIT},
    {"utime", CALL_PATH, NO, 0, NO, EDIT},
    {"utimes", CALL_PATH, NO, 0, NO, EDIT},
    {"futimesat", CALL_PATH, 0, 1, NO, EDIT},
    {"utimensat", CALL_PATH, 0, 1, 3, EDIT},
    {"setxattr", CALL_PATH, NO, 0, NO, EDIT | XATTRS},
    {"fsetxattr", CALL_PATH, 0, NO, NO, EDIT | XATTRS},
    {"fremovexattr", CALL_PATH, 0, NO, NO, EDIT | XATTRS},
    {"lsetxattr", CALL_PATH, NO, 0, NO, EDIT | XATTRS | ITSELF},
    {"removexattr", CALL_PATH, NO, 0, NO, EDIT | XATTRS},
    {"lremovexattr", CALL_PATH, NO, 0, NO, EDIT | XATTRS | ITSELF},

    {"connect", CALL_CONNECT, NO, NO, NO, 0},
    {"sendto", CALL_SEND_TO, NO, NO, NO, 0},
    {"sendmsg", CALL_SEND_MESSAGE, NO, NO, NO, 0},
    {"sendmmsg", CALL_SEND_MESSAGE, NO, NO, NO, 0},
    {"bind", CALL_BIND, NO, NO, NO, 0},
    {"listen", CALL_LISTEN, NO, NO, NO, 0},
    {"poll", CALL_POLL, NO, NO, NO, 0},
    {"ppoll", CALL_POLL, NO, NO, NO, 0},
    {"select", CALL_SELECT, NO, NO, NO, 0},
    {"pselect6", CALL_SELECT, NO, NO, NO, 0},
    {"epoll_ctl", CALL_EPOLL_ADD, 2, NO, NO, 0},
    {"ioctl", CALL_IOCTL, 0, NO, NO, 0},
    {"kill", CALL_KILL, NO, NO, NO, 0},
    {"rt_sigaction", CALL_SIGNAL_ACTION, NO, NO, NO, 0},
    {"ptrace", CALL_PTRACE, NO, NO, NO, 0},

    {"read", CALL_READ, 0, NO, NO, 0},
    {"readv", CALL_READ, 0, NO, NO, 0},
    {"pread64", CALL_READ, 0, NO, NO, 0},
    {"preadv", CALL_READ, 0, NO, NO, 0},
    {"preadv2", CALL_READ, 0, NO, NO, 0},
    {"write", CALL_WRITE, 0, NO, NO, 0},
    {"writev", CALL_WRITE, 0, NO, NO, 0},
    {"pwrite64", CALL_WRITE, 0, NO, NO, 0},
    {"pwritev", CALL_WRITE, 0, NO, NO, 0},
    {"pwritev2", CALL_WRITE, 0, NO, NO, 0},
    {"recvfrom", CALL_READ, 0, NO, NO, 0},
    {"recvmsg", CALL_READ, 0, NO, NO, 0},
    {"accept", CALL_READ, 0, NO, NO, 0},
    {"accept4", CALL_READ, 0, NO, NO, 0},
    {"dup", CALL_DESCRIPTOR, 0, NO, NO, 0},
    {"dup2", CALL_DESCRIPTOR, 0, NO, NO, 0},
    {"dup3", CALL_DESCRIPTOR, 0, NO, NO, 0},
    {"fcntl", CALL_FCNTL, 0, NO, 1, 0},
    {"mmap", CALL_DESCRIPTOR, 4, NO, NO, 0},
    {"sendfile", CALL_SPLICE, 1, NO, NO, 0},
    {"splice", CALL_SPLICE, 0, NO, NO, 0},
    {"copy_file_range", CALL_DESCRIPTOR, 0, NO, NO, 0},

    {"msgget", CALL_OUTSIDE, NO, NO, NO, 0},
    {"shmget", CALL_OUTSIDE, NO, NO, NO, 0},
    {"semget", CALL_OUTSIDE, NO, NO, NO, 0},
    {"sethostname", CALL_OUTSIDE, NO, NO, NO, 0},
    {"mq_open", CALL_OUTSIDE, NO, NO, NO, 0},
    {"syslog", CALL_OUTSIDE, NO, NO, NO, 0},
    {"mount", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"umount2", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"move_mount", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"open_tree", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"fsmount", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"chroot", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"pivot_root", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"setns", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"open_by_handle_at", CALL_NEW_VIEW, NO, NO, NO, 0},

    /* Newer than libseccomp may be. Their numbers are in `recent_numbers`. */
    {"fchmodat2", CALL_PATH, 0, 1, 3, EDIT},
    {"setxattrat", CALL_PATH, 0, 1, 2, EDIT | XATTRS},
    {"getxattrat", CALL_PATH, 0, 1, 2, XATTRS},
    {"listxattrat", CALL_PATH, 0, 1, 2, XATTRS},
    {"removexattrat", CALL_PATH, 0, 1, 2, EDIT | XATTRS},
    {"open_tree_attr", CALL_NEW_VIEW, NO, NO, NO, 0},
    {"file_getattr", CALL_PATH, 0, 1, 4, PROBE},
    {"file_setattr", CALL_PATH, 0, 1, 4, EDIT},
};

static const int recent_numbers[] = {452, 463, 464, 465, 466, 467, 468, 469};

enum {
    CALL_COUNT = sizeof calls / sizeof *calls,
    FIRST_RECENT = CALL_COUNT - sizeof recent_numbers / sizeof *recent_numbers
};

_Static_assert(sizeof calls <= MAX_CALLS * sizeof *calls, "the filter has room for all");

static int numbers[CALL_COUNT]; /* negative where our architecture lacks the call */

void calls_prepare(void)
{
    for (int i = 0; i < CALL_COUNT; i++)
        numbers[i] = i < FIRST_RECENT ? seccomp_syscall_resolve_name(calls[i].name)
                                      : recent_numbers[i - FIRST_RECENT];
}

const call *calls_find(unsigned architecture, int number)
{
    for (int i = 0; i < CALL_COUNT && architecture == seccomp_arch_native(); i++)
        if (numbers[i] == number)
            return &calls[i];
    return NULL;
}

const call *calls_at(size_t index, int *number)
{
    if (index >= CALL_COUNT)
        return NULL;
    *number = numbers[index];
    return &calls[index];
}

unsigned calls_architecture(void)
{
    return seccomp_arch_native();
}
