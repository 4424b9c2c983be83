#include "torture/crew.h"

#include "store/index.h"
#include "support/dice.h"
#include "system/clock.h"
#include "torture/worker.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A damaged list of free pages can send LMDB in circles. */
enum { GLANCE_US = 500, LONGEST_WRITE_MS = 8000 };

static void hire(struct crew *crew, unsigned worker)
{
    uint64_t seed = dice_roll(&crew->dice);
    for (unsigned i = 0; i < THREADS; i++) {
        model_vacate(crew->model, &crew->model->seats[worker][i]);
        crew->model->seats[worker][i].call_began_ms = clock_ms(CLOCK_MONOTONIC);
    }
    crew->pids[worker] = 0;
    if (crew->model->is_over)
        return;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        worker_run(crew->model, worker, seed);
        _exit(0);
    }
    if (pid < 0)
        model_fail(crew->model, VERDICT_BROKEN_RIG, "cannot fork");
    else
        crew->pids[worker] = pid;
}

void crew_start(struct crew *crew)
{
    for (unsigned worker = 0; worker < WORKERS; worker++)
        hire(crew, worker);
}

/* LMDB can overwrite its process's memory when it writes over damaged pages. */
static void judge_exit(struct crew *crew, unsigned worker, int status)
{
    bool was_writing = false;
    for (unsigned i = 0; i < THREADS; i++)
        was_writing |= crew->model->seats[worker][i].is_writing;
    if (status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL))
        return;
    if (was_writing && crew->model->is_harmed)
        crew->model->tallies[CRASHES_IN_WRITES]++;
    else
        model_fail(crew->model, VERDICT_CRASH, "a worker crashed, with wait status %#x", status);
}

static void reap(struct crew *crew, unsigned worker, int flags)
{
    int status;
    if (crew->pids[worker] && waitpid(crew->pids[worker], &status, flags) > 0) {
        judge_exit(crew, worker, status);
        hire(crew, worker);
    }
}

void crew_kill(struct crew *crew, unsigned worker)
{
    if (crew->pids[worker])
        kill(crew->pids[worker], SIGKILL);
    reap(crew, worker, 0);
}

static void check_workers(struct crew *crew)
{
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        reap(crew, worker, WNOHANG);
        for (unsigned i = 0; i < THREADS && crew->pids[worker]; i++) {
            const struct seat *seat = &crew->model->seats[worker][i];
            int64_t spent_ms = clock_ms(CLOCK_MONOTONIC) - seat->call_began_ms;
            bool met_harm = crew->model->is_harmed || seat->call_began_ms <= crew->harm_ended_ms;
            if (met_harm && seat->is_writing && spent_ms > LONGEST_WRITE_MS) {
                crew->model->tallies[ENDLESS_WRITES]++;
                crew_kill(crew, worker);
            } else if (spent_ms > crew->patience_ms)
                model_fail(crew->model, VERDICT_HANG, "process %d hangs in a %s",
                           crew->pids[worker], seat->is_writing ? "write" : "lookup");
        }
    }
}

/* The files are measured one after another, so an excess counts only if it is still there while
 * the workers stand still. */
static void check_size(struct crew *crew)
{
    struct model *model = crew->model;
    if (site_du(&model->site) <= model->size_bound)
        return;
    crew_freeze(crew);
    uint64_t size = site_du(&model->site);
    if (size > model->size_bound)
        model_fail(model, VERDICT_OVER_LIMIT, "du gives %" PRIu64 " with a limit of %" PRIu64, size,
                   (uint64_t)model->size_bound);
    crew_thaw(crew);
}

/* Evidence that the run reaches the paths that it is meant to test. */
static void note_coverage(struct crew *crew)
{
    struct model *model = crew->model;
    struct identity identity;
    site_peek(&model->site, 0, &identity, sizeof identity);
    uint64_t steps = without_check(identity.index_shape) % (1 << SHAPE_STEPS_BITS);
    if (identity.generation == crew->generation) {
        model->tallies[INDEX_GROWTHS] += steps > crew->index_steps;
        model->tallies[INDEX_SHRINKS] += steps < crew->index_steps;
        model->tallies[NEW_LOG_FILES] +=
            without_check(identity.chain) >> 8 > without_check(crew->chain) >> 8;
    }
    crew->generation = identity.generation;
    crew->index_steps = steps;
    crew->chain = identity.chain;
}

void crew_freeze(struct crew *crew)
{
    siginfo_t info;
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        if (crew->pids[worker] && kill(crew->pids[worker], SIGSTOP) == 0)
            waitid(P_PID, (id_t)crew->pids[worker], &info, WSTOPPED | WEXITED | WNOWAIT);
    }
}

void crew_thaw(struct crew *crew)
{
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        if (crew->pids[worker])
            kill(crew->pids[worker], SIGCONT);
    }
}

void crew_watch(struct crew *crew, uint64_t calls, int64_t most_ms)
{
    struct model *model = crew->model;
    uint64_t first_call = model->tallies[CALLS];
    int64_t began_ms = clock_ms(CLOCK_MONOTONIC);
    do {
        usleep(GLANCE_US);
        check_workers(crew);
        if (!crew->model->is_harmed) {
            check_size(crew);
            note_coverage(crew);
        }
    } while (model->verdict == VERDICT_CLEAN && model->tallies[CALLS] - first_call < calls &&
             clock_ms(CLOCK_MONOTONIC) - began_ms < most_ms);
}

void crew_dismiss(struct crew *crew)
{
    crew->model->is_over = true;
    for (unsigned worker = 0; worker < WORKERS; worker++) {
        while (crew->pids[worker] && crew->model->verdict == VERDICT_CLEAN)
            crew_watch(crew, 0, 0);
        crew_kill(crew, worker);
    }
}
