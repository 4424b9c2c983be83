/* Finds out whether the run that we wait for is itself waiting for us. */
#ifndef SEKALI_RUN_DEADLOCK_H
#define SEKALI_RUN_DEADLOCK_H

#include <stdbool.h>
#include <sys/types.h>

/* Shows other runs whom we wait for, until the descriptor that it gives is closed. */
int deadlock_announce(pid_t owner);

/* Through a pipeline, a file lock, or other runs that wait in turn. */
bool deadlock_with(pid_t owner);

#endif
