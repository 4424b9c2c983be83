/* The seccomp filter that reports the calls of calls.h. */
#ifndef SEKALI_WATCH_FILTER_H
#define SEKALI_WATCH_FILTER_H

#include <linux/filter.h>

#include "observer.h"

/* A sendmsg() with this unused fourth argument is not reported: it carries the listener to us. */
#define UNWATCHED_SEND 0x5e4a1105U

typedef struct filter {
    size_t length; /* past BPF_MAXINSNS if it does not fit */
    struct sock_filter code[BPF_MAXINSNS];
} filter;

void filter_build(filter *self, const inherited_file *inherited, size_t count);

/* Whether an installed filter has such a call wait for us. */
bool filter_reports(const filter *self, const struct seccomp_data *data);

/* Puts it on this process. Returns the listener, or -1 with errno set. */
int filter_install(filter *self);

#endif
