/* Runs numbered tasks on the cores that the process may use. */
#ifndef SEKALI_KEY_PARALLEL_H
#define SEKALI_KEY_PARALLEL_H

#include <stdbool.h>
#include <stddef.h>

enum { PARALLEL_MAX_WORKERS = 64 };

/* Worker 0 is the calling thread. False keeps further tasks from starting. */
typedef bool parallel_task(void *context, size_t task, unsigned worker);

/* Runs tasks 0 to `tasks` - 1 on at most `max_workers` threads, all of which have ended when it
 * returns. False if a task gave false. */
bool parallel_run(parallel_task *run, void *context, size_t tasks, size_t max_workers);

/* Calls `run` on a thread with a table of descriptors of its own, in which only the standard ones
 * and `kept` are open. Closing a file there leaves the process's record locks on it alone.
 * Meanwhile the caller calls `waiting` ten times a second. Where the system gives no such thread,
 * the table is the process's. */
void parallel_run_apart(void (*run)(void *context), void (*waiting)(void *context), void *context,
                        int kept);

#endif
