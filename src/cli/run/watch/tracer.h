/* Keeps signals from failing watched calls.
 *
 * Until we have taken a call, a signal can interrupt it. If the handler lacks SA_RESTART, even a
 * stat() then fails with EINTR, and a program takes the file for missing. So a process that
 * installs such a handler is traced, for its signals alone, and the interrupted call is made to
 * begin again.
 *
 * Tracing follows threads and forks. It ends at an exec, which drops the handlers, and when a
 * debugger in the command wants the thread. All calls here must come from one thread, the tracer.
 */
#ifndef SEKALI_WATCH_TRACER_H
#define SEKALI_WATCH_TRACER_H

#include "filter.h"
#include "listener.h"

enum { RECENT_EXECS = 64 };

typedef struct tracer {
    /* Set by the caller. */
    int listener;
    const filter *rules;
    pid_t command; /* our own child, which another thread reaps; or 0 */

    long risks; /* how often a signal may have harmed a process in spite of us */
    sekali_value tracees;
    pid_t recent_execs[RECENT_EXECS]; /* processes that have not set a SIGINT action since */
    size_t exec_count;
} tracer;

/* Sees each call first. True if the tracer answers it, and it concerns no one else. */
bool tracer_claims(tracer *self, const notification *seen);

/* After each SIGCHLD. */
void tracer_serve_stops(tracer *self);

/* Each traced thread in turn, and then 0. */
pid_t tracer_thread_at(const tracer *self, size_t index);

/* Traces a thread whose tracer has ended. */
void tracer_adopt(tracer *self, pid_t thread);

/* Before the tracing thread ends, which sets all tracees free. */
void tracer_stop(tracer *self);

void tracer_free(tracer *self);

#endif
