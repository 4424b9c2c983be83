/* Signals while the command runs. They reach it as if we were not in between. */
#ifndef SEKALI_RUN_SIGNALS_H
#define SEKALI_RUN_SIGNALS_H

#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

/* Holds back the signals that would end us, and turns SIGPIPE and SIGXFSZ into failed writes. */
void signals_hold(void);

/* Only the second half of signals_hold(), for writes that may block. */
void signals_ignore_failed_writes(void);

/* Back to what we were started with. */
void signals_release(void);

/* The held signals go to this child from now on. */
void signals_forward_to(pid_t child);

/* As poll() without a timeout, but false once the child has ended. */
bool signals_poll_while_child_runs(struct pollfd *events, nfds_t count);

/* Has each SIGCHLD written to this eventfd, or to none if it is -1. */
void signals_tell_of_children(int event);

/* Reaps the child, which has ended, and gives its wait status. Other signals than SIGCHLD are then
 * held until signals_release(). */
int signals_reap(void);

/* Whether any was forwarded. */
bool signals_interrupted(void);

/* The interrupted child ended a while ago, so a stalled reader is no longer waited for. */
bool signals_overdue(void);

/* The exit status for a wait status. If that tells of a signal, we die of it too. */
int signals_exit_like(int wait_status);

#endif
