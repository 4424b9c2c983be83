/* The seccomp filter that reports the calls of calls.h. */
#ifndef SEKALI_WATCH_FILTER_H
#define SEKALI_WATCH_FILTER_H

#include <linux/filter.h>
#include <signal.h>

#include "calls.h"
#include "inherited_file.h"
#include "seccomp_abi.h"
#include "sekali.h"

/* A sendmsg() with this unused fourth argument is not reported: it carries the listener to us. */
#define UNWATCHED_SEND 0x5e4a1105U

/* A handler of these reports a crash, or serves the faults of its own thread. The last two signals
 * are the C library's, whose handlers have SA_RESTART. */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number) - 1))
#define UNWATCHED_SIGNALS                                                                          \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(32) |             \
     SIGNAL_BIT(33))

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
