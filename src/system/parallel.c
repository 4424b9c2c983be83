/* Threads live for one call, so the library leaves none behind to trouble a fork(). The caller
 * works too, which makes a thread that could not be created only a loss of speed. */
#include "system/parallel.h"

#include "system/clock.h"
#include "system/thread.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef SYS_close_range
#define SYS_close_range 436 /* on every architecture but Alpha and MIPS */
#endif

enum { WORKER_STACK_BYTES = 256 << 10, CLOSE_IN_OWN_TABLE = 2 /* CLOSE_RANGE_UNSHARE */ };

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

static bool start_worker(pthread_t *thread, void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    bool started = thread_start(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return started;
}

/* Returns how many started. */
static size_t start_helpers(struct team *team, pthread_t *helpers, size_t workers)
{
    size_t cores = usable_cores();
    size_t wanted = (workers < cores ? workers : cores) - 1;
    size_t started = 0;
    while (started < wanted && start_worker(&helpers[started], help, team))
        started++;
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

struct apart {
    void (*run)(void *context);
    void *context;
    int kept;
};

/* Docker refuses unshare(), and Linux before 5.9 has no close_range(). */
static void *run_with_own_table(void *argument)
{
    const struct apart *apart = argument;
    int last = apart->kept > STDERR_FILENO ? apart->kept : STDERR_FILENO;
    if (syscall(SYS_close_range, last + 1, ~0U, CLOSE_IN_OWN_TABLE) == 0)
        syscall(SYS_close_range, STDERR_FILENO + 1, last - 1, 0);
    else
        unshare(CLONE_FILES);
    apart->run(apart->context);
    return NULL;
}

static bool ends_soon(pthread_t thread)
{
    int64_t ns = clock_ns(CLOCK_REALTIME) + NS_PER_SECOND / 10;
    struct timespec deadline = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
    return pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT;
}

void parallel_run_apart(void (*run)(void *context), void (*waiting)(void *context), void *context,
                        int kept)
{
    struct apart apart = {run, context, kept};
    pthread_t thread;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (start_worker(&thread, run_with_own_table, &apart)) {
        do
            waiting(context);
        while (!ends_soon(thread));
    } else {
        run(context);
    }
    pthread_setcancelstate(cancel_state, NULL);
}
