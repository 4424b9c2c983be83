/* A `sekali run` inside another. A process can have only one listener, so the outermost run passes
 * each call of the inner command down a socket, and lets it go on when the inner run has seen it.
 *
 * The inner run makes its requests by a faccessat() on a descriptor that cannot exist. Its own
 * calls are not inputs of the outer run: it tells what its result depends on instead. */
#ifndef SEKALI_WATCH_NESTED_H
#define SEKALI_WATCH_NESTED_H

#include <sys/types.h>

#include "observer.h"
#include "tracer.h"

/* What goes down the socket. The answer is one byte. */
typedef struct passed_call {
    notification call;
    int64_t covering_ttl_ms;
} passed_call;

/* ---- The inner run ---- */

/* The socket, or -1 if no run is watching us. A negative TTL means that none was given. */
int nested_join(int64_t ttl_ms);

/* Asks for the calls of our descendants, each of which then waits for our answer. */
void nested_start_watching(void);

/* Tells the outer runs all that the list holds. */
void nested_tell_inputs(sekali_inputs *inputs);
void nested_tell_path(unsigned access, const char *path);

/* Whether the outermost run reports the use of this descriptor of ours. */
bool nested_is_watched(int descriptor);

/* The `risks` of the outermost run's tracer, or -1. */
long nested_risks(void);

/* Gives a call to the observer, whether it is a request of a run below or an ordinary one. */
void nested_observe(observer *watching, const passed_call *passed);

/* ---- The outermost run ---- */

enum { MAX_INNER_RUNS = 512 }; /* at once; further ones run uncached */

typedef struct inner_run {
    int socket;
    pid_t process;
    uint64_t serial; /* grows with each one that joins, so an enclosed run has a higher one */
    int64_t ttl_ms;
    bool is_watching;
    sekali_value waiting; /* of notification: passed to it and not yet answered, oldest first */
} inner_run;

typedef struct dispatcher {
    int listener;
    observer *watching;
    const tracer *tracing;
    inner_run runs[MAX_INNER_RUNS]; /* in the order of joining */
    size_t run_count;
    uint64_t last_serial;
} dispatcher;

/* Shows a call to all whom it concerns, and sees to it that it is answered. */
void dispatcher_take(dispatcher *self, const notification *call);

/* Takes an inner run's answer, or its end. Runs after it may move down in `runs`. */
void dispatcher_hear(dispatcher *self, size_t index);

/* Lets all waiting calls go on, and parts from the inner runs. */
void dispatcher_finish(dispatcher *self);

#endif
