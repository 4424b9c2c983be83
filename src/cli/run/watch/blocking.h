/* What a signal would have done to a call without us. */
#ifndef SEKALI_WATCH_BLOCKING_H
#define SEKALI_WATCH_BLOCKING_H

#include "calls.h"
#include "registers.h"

/* Whether a watched call would wait by itself now, so that a signal may rightly interrupt it. */
bool call_would_block(pid_t thread, const call *row, const struct seccomp_data *data);

/* Whether a call that was to move all of some bytes has moved only a part. */
bool call_was_cut_short(pid_t thread, const stopped_call *stopped);

/* Whether it is a wait that no signal restarts, and that can begin again without ending later. */
bool call_has_no_timeout(const stopped_call *stopped);

#endif
