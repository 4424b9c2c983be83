/* The torture's worker processes, and the watch that the driver keeps on them and on the store. */
#ifndef TORTURE_CREW_H
#define TORTURE_CREW_H

#include "torture/model.h"

#include <sys/types.h>

struct crew {
    struct model *model;
    uint64_t dice;
    int64_t patience_ms;   /* a call that takes longer hangs */
    int64_t harm_ended_ms; /* when a damaged store was last removed */
    pid_t pids[WORKERS];

    /* The store as it was last seen. */
    uint64_t generation;
    uint64_t index_steps;
    uint64_t chain;
};

void crew_start(struct crew *crew);

/* Kills a worker, and starts another in its place. */
void crew_kill(struct crew *crew, unsigned worker);

/* Stops every worker where it is, or lets them go on. */
void crew_freeze(struct crew *crew);
void crew_thaw(struct crew *crew);

/* Keeps watch until the workers have made this many calls or the time is up. */
void crew_watch(struct crew *crew, uint64_t calls, int64_t most_ms);

/* Lets the workers finish, or kills them if there is a verdict already. */
void crew_dismiss(struct crew *crew);

#endif
