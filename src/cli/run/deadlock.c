/* An owner is held up by whatever one of its descendants waits for: the holder of a file lock, or
 * the owner of another key. If that leads to us or an ancestor, we must go ahead. A false alarm
 * costs one more computation. */
#include "deadlock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline.h"
#include "processes.h"

#define ANNOUNCEMENT "sekali waits for "

enum { MAX_CHAIN = 8, LOCK_ID_SIZE = 64 };

typedef struct search {
    pid_t owner;
    pid_t process; /* whose descriptors are looked at */
    int depth;
    const char *lock; /* as /proc/locks names its file */
} search;

int deadlock_announce(pid_t owner)
{
    char name[sizeof ANNOUNCEMENT "2147483647"];
    snprintf(name, sizeof name, ANNOUNCEMENT "%d", owner);
    return memfd_create(name, MFD_CLOEXEC);
}

static bool any_descriptor(search *state, pid_t process, bool (*visit)(void *, int))
{
    char directory[sizeof "/proc/2147483647/fd"];
    snprintf(directory, sizeof directory, "/proc/%d/fd", process);
    state->process = process;
    return process_any_number(directory, visit, state);
}

/* A lock of flock() belongs to an open file, and the process that took it may have ended. */
static bool holds_lock(void *context, int descriptor)
{
    const search *state = context;
    char path[sizeof "/proc/2147483647/fdinfo/2147483647"], line[256];
    snprintf(path, sizeof path, "/proc/%d/fdinfo/%d", state->process, descriptor);
    FILE *details = fopen(path, "re");
    bool holds = false;
    while (details && !holds && fgets(line, sizeof line, details))
        holds = !strncmp(line, "lock:", 5) && strstr(line, state->lock);
    if (details)
        fclose(details);
    return holds;
}

static bool waits_for_our_lock(pid_t owner)
{
    FILE *locks = fopen("/proc/locks", "re");
    char line[256], waiter[LOCK_ID_SIZE], lock[LOCK_ID_SIZE];
    bool found = false;
    while (locks && !found && fgets(line, sizeof line, locks)) {
        if (sscanf(line, "%*s -> %*s %*s %*s %63s %63s", waiter, lock) != 2)
            continue;
        /* The waiter for a lock of an open file is not named. */
        pid_t blocked = (pid_t)strtol(waiter, NULL, 10);
        if (blocked > 0 && !process_descends_from(blocked, owner))
            continue;
        search state = {.lock = lock};
        for (pid_t ours = getpid(); ours > 0 && !found; ours = process_lineage(ours).parent)
            found = any_descriptor(&state, ours, holds_lock);
    }
    if (locks)
        fclose(locks);
    return found;
}

static bool leads_to_us(pid_t owner, int depth);

static bool announces_cycle(void *context, int descriptor)
{
    static const char prefix[] = "/memfd:" ANNOUNCEMENT;
    const search *state = context;
    char target[PATH_MAX];
    if (!process_descriptor(state->process, descriptor, target) ||
        strncmp(target, prefix, strlen(prefix)) != 0)
        return false;
    pid_t next = (pid_t)strtol(target + strlen(prefix), NULL, 10);
    return next > 0 &&
           (process_descends_from(getpid(), next) || leads_to_us(next, state->depth + 1));
}

static bool waits_in_cycle(void *context, int process)
{
    search *state = context;
    return process_descends_from(process, state->owner) &&
           any_descriptor(state, process, announces_cycle);
}

static bool leads_to_us(pid_t owner, int depth)
{
    return depth < MAX_CHAIN &&
           (waits_for_our_lock(owner) ||
            process_any_number("/proc", waits_in_cycle, &(search){.owner = owner, .depth = depth}));
}

bool deadlock_with(pid_t owner)
{
    return shares_pipeline_with(owner) || leads_to_us(owner, 0);
}
