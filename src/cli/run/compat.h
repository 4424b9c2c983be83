/* What `sekali run` needs and glibc 2.28, the oldest that it supports, lacks. */
#ifndef SEKALI_RUN_COMPAT_H
#define SEKALI_RUN_COMPAT_H

#include <dirent.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Calls added since Linux 5.1 have the same number on every architecture that we support. */
#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

#if !__GLIBC_PREREQ(2, 30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#define tgkill(process, thread, number) syscall(SYS_tgkill, process, thread, number)
#endif

#if !__GLIBC_PREREQ(2, 34)
static inline void closefrom(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd >= first && fd != dirfd(descriptors))
            close(fd);
    }
    closedir(descriptors);
}
#endif

#endif
