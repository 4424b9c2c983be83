/* What the parts of the observer share. All of it concerns the call in hand. */
#ifndef SEKALI_WATCH_OBSERVING_H
#define SEKALI_WATCH_OBSERVING_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "calls.h"
#include "edits.h"
#include "inherited_file.h"
#include "listener.h"
#include "sekali.h"

typedef struct observer {
    sekali_inputs *inputs;
    const char *store_path;
    bool has_restored_outputs;
    sekali_value inherited; /* of inherited_file: descriptors above 2 that the command gets */
    sekali_value servers;   /* of the addresses that it listens on; see network.c */
    bool has_spoken;        /* it told the user of a privileged program */
    edit_watch edits;

    /* The command's standard input, unless it is in the key; see polls.c. */
    struct stat input;
    bool input_can_wait; /* it is not at its end, so a poll tells something */
    bool has_examined_input;

    /* What observer_program() has last found. */
    pid_t program_thread;
    char program[NAME_MAX + 1];

    /* Of the call in hand. */
    const notification *call;
    int64_t covering_ttl_ms; /* of a nested run that made it, or negative */
} observer;

static inline pid_t caller(const observer *self)
{
    return (pid_t)self->call->pid;
}

static inline uint64_t argument(const observer *self, int position)
{
    return position == NO_ARGUMENT ? 0 : self->call->data.args[position];
}

void observer_reject(observer *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
void observer_outside(observer *self, const char *verb, const char *object);

/* Passes on whether a look at the caller has succeeded. If it was forbidden, nothing is stored. */
bool observer_allowed(observer *self, bool succeeded);
bool observer_read(observer *self, uint64_t address, void *data, size_t size);

/* The name of the caller's executable. */
const char *observer_program(observer *self);

#endif
