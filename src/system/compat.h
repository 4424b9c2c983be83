/* What the library needs and glibc 2.28, the oldest that it supports, lacks. */
#ifndef SEKALI_COMPAT_H
#define SEKALI_COMPAT_H

#include "system/clock.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
static inline pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}
#endif

#if !__GLIBC_PREREQ(2, 31)
static inline int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                                       const struct timespec *deadline)
{
    int64_t wall_ns = clock_ns(CLOCK_REALTIME) - clock_ns(clock) +
                      deadline->tv_sec * NS_PER_SECOND + deadline->tv_nsec;
    struct timespec wall = {wall_ns / NS_PER_SECOND, wall_ns % NS_PER_SECOND};
    return pthread_timedjoin_np(thread, result, &wall);
}
#endif

#endif
