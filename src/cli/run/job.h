/* One `sekali run`: looked up (lookup.c), computed on a miss (compute.c), answered (run.c). */
#ifndef SEKALI_RUN_JOB_H
#define SEKALI_RUN_JOB_H

#include "command_key.h"
#include "progress.h"
#include "record.h"

typedef struct job {
    const run_settings *settings;
    double started; /* monotonic seconds */
    sekali *cache;
    sekali_flight *flight;
    command_key key;
    sekali_value value;
    record hit; /* points into `value` */
    progress_line progress;
    double next_deadlock_check; /* in seconds of waiting */
    int outer;                  /* the socket to a run that watches us, or -1 */
    sekali_inputs *inherited;   /* what that run is to be told */
    sekali_report report;
    reason damage;  /* that made the library replace the store */
    reason refusal; /* why a stored result could not be used */
    reason trouble; /* why the command runs uncached, or its result was not stored */
    program executable;
} job;

/* Opens the store and builds the key. */
void job_open(job *self);
void job_close(job *self);

/* After SEKALI_HIT the outputs are in place and `hit` is to be replayed. After SEKALI_MISS the job
 * holds the flight. After SEKALI_BYPASS, `trouble` says why. */
sekali_result job_look_up(job *self);

/* What job_look_up() would give. It changes, counts and waits for nothing. */
sekali_result job_predict(job *self);
void job_list_inputs(job *self, sekali_input_visitor *visit);

/* Prints both for --explain, and gives the exit status. */
int job_explain(job *self);

/* Whether this process is the one to refresh a stale result. If so, it holds the flight. */
bool job_claim_refresh(job *self);

/* The stored result that a verifying miss is to be compared with, in `hit`. */
bool job_recall(job *self);

/* Notes why the library refused, in the words of the key or the store where they have any. */
void job_note_trouble(job *self, sekali_result trouble);

typedef struct computed {
    int wait_status;
    bool noteworthy; /* `trouble` is to be told even without -v */
} computed;

/* Runs the command, ends the flight and closes the job. False if it could not be watched, and so
 * has not been started. */
bool job_compute(job *self, computed *result);

#endif
