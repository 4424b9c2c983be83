/* Watches a command and all its descendants, and reports what they use to a list of inputs.
 *
 * filter.c has the kernel hold each call of calls.c, and a thread of ours takes it from the
 * listener. The tracer sees it first. Then the observer reports what it is about to do, nested.c
 * shows it to any run inside the command, and it goes on. The standby answers calls once we are
 * gone. */
#ifndef SEKALI_WATCH_WATCHER_H
#define SEKALI_WATCH_WATCHER_H

#include <stdbool.h>
#include <sys/types.h>

#include "reason.h"
#include "settings.h"
#include "stdin_watch.h"

/* After the command ends, for helpers that end with it, as in `> >(tee log)`. */
enum { STRAGGLER_MS = 100 };

typedef struct watcher watcher;

/* `outer` is the socket of nested_join(), or -1. NULL, with errno set, if it cannot watch. */
watcher *watcher_new(sekali *cache, sekali_inputs *inputs, const run_settings *settings, int outer);

/* For standard input that is not in the key. */
void watcher_mind_input(watcher *self, const stdin_watch *input);

/* In the child, just before exec. False if it must not go on. */
bool watcher_enter(watcher *self);

/* In the parent, once the child is forked. False, with errno set, if it cannot watch. */
bool watcher_start(watcher *self, pid_t command);

typedef struct watch_ending {
    bool left_processes; /* some descendant still runs */
    bool has_spoken;     /* the user has been told why nothing is stored */
    bool may_be_harmed;  /* a signal may have disturbed a call, in spite of tracer.h */
    bool examined_input; /* without reading it */
    reason disturbance;  /* of an output, by another program */
} watch_ending;

/* After the child has been reaped. Frees the watcher. Descendants go on, unwatched. */
watch_ending watcher_finish(watcher *self);

#endif
