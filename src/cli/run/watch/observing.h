/* What the parts of the observer share. All of it concerns the call in hand. */
#ifndef SEKALI_WATCH_OBSERVING_H
#define SEKALI_WATCH_OBSERVING_H

#include "observer.h"

static inline pid_t caller(const observer *self)
{
    return (pid_t)self->call->pid;
}

static inline uint64_t argument(const observer *self, int position)
{
    return position == NO_ARGUMENT ? 0 : self->call->data.args[position];
}

/* ---- observer.c ---- */

void observer_reject(observer *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
void observer_outside(observer *self, const char *verb, const char *object);

/* Passes on whether a look at the caller has succeeded. If it was forbidden, nothing is stored. */
bool observer_allowed(observer *self, bool succeeded);
bool observer_read(observer *self, uint64_t address, void *data, size_t size);

/* The name of the caller's executable. */
const char *observer_program(observer *self);

/* ---- resolve.c ---- */

/* Reports a path as the caller means it. `directory` may be AT_FDCWD. The result is the same file
 * for us, or empty. */
void observer_report(observer *self, unsigned access, int directory, const char *path,
                     char ours[PATH_MAX]);

/* ---- descriptors.c ---- */

/* Rejects the run if this descriptor of the caller is an inherited one. */
void observer_check_descriptor(observer *self, int descriptor);
void observe_descriptor_call(observer *self, const call *row);

/* ---- file_calls.c ---- */

void observe_file_call(observer *self, const call *row);

/* ---- executables.c ---- */

void observe_program(observer *self, const char *typed, const char *path);

/* ---- python.c and habits.c ---- */

/* Gives `access`, with SEKALI_PATH_BY_PYTHON where that applies. */
unsigned observe_python(observer *self, unsigned access, const char *path);

/* The SEKALI_PATH_* bits that this program adds to an access. */
unsigned habits_of_caller(observer *self, unsigned access, const char *path);

/* ---- polls.c ---- */

void observe_poll(observer *self, const call *row);
void observe_stat_of_stdin(observer *self, const char *path);

/* ---- network.c ---- */

void observe_network(observer *self, const call *row);
void observe_unused_servers(observer *self);

#endif
