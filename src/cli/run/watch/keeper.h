/* A filter cannot be removed, and its calls fail once no one listens. So a second process, the
 * keeper, holds the listener too. It sleeps until we end or die, and then lets every call go on
 * until the last descendant has ended. */
#ifndef SEKALI_WATCH_KEEPER_H
#define SEKALI_WATCH_KEEPER_H

#include "tracer.h"

typedef struct keeper {
    pid_t process; /* 0 until it is started */
    int socket;    /* it takes over when this closes */
    struct keeper_notes *notes;
} keeper;

/* `tracing` has the listener, and traces nothing yet. False with errno set. */
bool keeper_start(keeper *self, tracer *tracing, sekali *cache);

/* After each call that we take, so that it can be answered if we are killed. */
void keeper_note_call(keeper *self, uint64_t id);

/* Once our calls are answered and our tracing thread has ended. The keeper takes over if any
 * descendant is left, and is ended otherwise. */
void keeper_finish(keeper *self, const tracer *traced, bool has_descendants);

#endif
