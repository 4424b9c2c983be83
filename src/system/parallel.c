/* Threads live for one call, so the library leaves none behind to trouble a fork(). The caller
 * works too, which makes a thread that could not be created only a loss of speed. */
#include "system/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

enum { WORKER_STACK_BYTES = 256 << 10 };

struct team {
    parallel_task *run;
    void *context;
    size_t tasks;
    atomic_size_t next_task;
    atomic_uint next_worker;
    atomic_bool stopped;
};

static void work(struct team *team, unsigned worker)
{
    while (!atomic_load(&team->stopped)) {
        size_t task = atomic_fetch_add(&team->next_task, 1);
        if (task >= team->tasks)
            return;
        if (!team->run(team->context, task, worker))
            atomic_store(&team->stopped, true);
    }
}

static void *help(void *argument)
{
    struct team *team = argument;
    work(team, atomic_fetch_add(&team->next_worker, 1));
    return NULL;
}

static size_t usable_cores(void)
{
    cpu_set_t cores;
    /* The call fails only where there are more cores than the set can name. */
    if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) > PARALLEL_MAX_WORKERS)
        return PARALLEL_MAX_WORKERS;
    return (size_t)CPU_COUNT(&cores);
}

/* Returns how many started. They block every signal: the application's are not theirs to take. */
static size_t start_helpers(struct team *team, pthread_t *helpers, size_t workers)
{
    size_t cores = usable_cores();
    size_t wanted = (workers < cores ? workers : cores) - 1;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    size_t started = 0;
    while (started < wanted && pthread_create(&helpers[started], &attributes, help, team) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

bool parallel_run(parallel_task *run, void *context, size_t tasks, size_t max_workers)
{
    struct team team = {.run = run, .context = context, .tasks = tasks, .next_worker = 1};
    pthread_t helpers[PARALLEL_MAX_WORKERS];
    size_t workers = max_workers < tasks ? max_workers : tasks;

    /* The helpers use this stack frame, so the caller must not be cancelled under them. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    size_t started = workers > 1 ? start_helpers(&team, helpers, workers) : 0;
    work(&team, 0);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    pthread_setcancelstate(cancel_state, NULL);
    return !atomic_load(&team.stopped);
}
