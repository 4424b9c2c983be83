/* A filter cannot be removed, and its calls fail once no one listens. So a second process, the
 * standby, holds the listener too. It sleeps until we end or die, and then lets every call go on
 * until the last descendant has ended. */
#ifndef SEKALI_WATCH_STANDBY_H
#define SEKALI_WATCH_STANDBY_H

#include "tracer.h"

typedef struct standby {
    pid_t process; /* 0 until it is started */
    int socket;    /* it takes over when this closes */
    struct standby_notes *notes;
} standby;

/* `tracing` has the listener, and traces nothing yet. False with errno set. */
bool standby_start(standby *self, tracer *tracing, sekali *cache);

/* After each call that we take, so that it can be answered if we are killed. */
void standby_note_call(standby *self, uint64_t id);

/* Once our calls are answered and our tracing thread has ended. The standby takes over if any
 * descendant is left, and is ended otherwise. */
void standby_finish(standby *self, const tracer *traced, bool has_descendants);

#endif
