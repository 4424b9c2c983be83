/* Turns the command's system calls into reports to its list of inputs. */
#ifndef SEKALI_WATCH_OBSERVER_H
#define SEKALI_WATCH_OBSERVER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "calls.h"
#include "edits.h"
#include "listener.h"
#include "sekali.h"

typedef struct inherited_file {
    int descriptor;
    struct stat file;
    bool is_keyed; /* an argument names it, so its content is in the key */
} inherited_file;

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

/* Lists the descriptors that a child would inherit. */
void observer_find_inherited(observer *self, char *const *words);

/* Looks at one call, which has not yet been carried out. */
void observer_see(observer *self, const notification *seen, int64_t covering_ttl_ms);

/* After the last call. */
void observer_finish(observer *self);

#endif
