/* Files are stamped from the coarse clock, so two writes in one tick can leave one timestamp. */
#ifndef SEKALI_TIMESTAMPS_H
#define SEKALI_TIMESTAMPS_H

#include <stdbool.h>
#include <time.h>

static inline bool is_later(struct timespec one, struct timespec other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec > other.tv_sec : one.tv_nsec > other.tv_nsec;
}

/* Returns once any change to a file would get a timestamp after this one. A moment in the future
 * is not waited for. */
static inline void let_timestamps_pass(struct timespec moment)
{
    enum { MILLISECOND_NS = 1000 * 1000, LONGEST_TICK_MS = 20 /* twice the slowest kernel's */ };
    for (int waited_ms = 0; waited_ms < LONGEST_TICK_MS; waited_ms++) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        if (is_later(now, moment) || moment.tv_sec > now.tv_sec + 1)
            return;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND_NS}, NULL);
    }
}

#endif
