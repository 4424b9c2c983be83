/* Clocks, none of which makes a system call. */
#ifndef SEKALI_CLOCK_H
#define SEKALI_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

/* The coarse clocks are four times as fast to read, and trail by less than this. */
enum { COARSE_CLOCK_LAG_MS = 50 };

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t clock_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 + (uint32_t)now.tv_nsec / (uint32_t)NS_PER_MS;
}

#endif
