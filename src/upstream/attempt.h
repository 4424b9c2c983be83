/* The deadline of some work on the network, and why it failed. */
#ifndef SEKALI_UPSTREAM_ATTEMPT_H
#define SEKALI_UPSTREAM_ATTEMPT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct attempt {
    int64_t deadline_ns; /* on CLOCK_MONOTONIC */
    char why[160];
};

/* Always false. */
static inline bool attempt_fail(struct attempt *attempt, const char *why)
{
    snprintf(attempt->why, sizeof attempt->why, "%s", why);
    return false;
}

#endif
