/* Runs the command, passing its output on as it comes and recording it. */
#ifndef SEKALI_RUN_CHILD_H
#define SEKALI_RUN_CHILD_H

#include "record.h"
#include "stdin_watch.h"
#include "watch/watcher.h"

enum {
    STREAM_COUNT = 2 /* standard output, then standard error */
};

typedef struct child {
    /* Set by the caller. */
    const char *path;
    char **argv;
    stdin_watch input;
    record_writer record;
    watcher *watch; /* or NULL */
    /* Optional: called once, as soon as the command is seen to read from a pipe. */
    void (*on_read)(void *context);
    void *context;

    int wait_status;
    int exec_error;  /* an errno, if it never started */
    int write_error; /* an errno, if some of its output could not be delivered */
    int streams[STREAM_COUNT];
} child;

typedef enum child_outcome { CHILD_RAN, CHILD_NO_RESOURCES, CHILD_UNWATCHABLE } child_outcome;

/* Returns when it has ended, with signals still held. Otherwise it has not been started, and errno
 * says why. */
child_outcome child_run(child *command);

/* Whether something that it left running can still write. */
bool child_left_writers(const child *command);

/* Leaves a process behind that passes on what those write. */
void child_relay_in_background(child *command);

#endif
