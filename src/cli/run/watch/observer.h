/* Turns the command's system calls into reports to its list of inputs. */
#ifndef SEKALI_WATCH_OBSERVER_H
#define SEKALI_WATCH_OBSERVER_H

#include "observing.h"

/* Looks at one call, which has not yet been carried out. */
void observer_see(observer *self, const notification *seen, int64_t covering_ttl_ms);

/* After the last call. */
void observer_finish(observer *self);

#endif
