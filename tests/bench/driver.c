/* The driver's command line, and the parent that removes its scratch directory however it ends. */
#include <ftw.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

struct settings settings;

static const struct {
    const char *name;
    void (*run)(void);
    const char *help;
} CASES[] = {
    {"hit", time_hits, "time hits"},
    {"put", time_puts, "time puts of new keys"},
    {"miss", time_misses, "time whole misses: look up, claim, store, release"},
    {"upstream", time_upstream_hits, "time hits that come from the upstream, beside a bare GET"},
    {"wake", time_waking, "time a waiter's waking, beside flock"},
    {"large", watch_large_put, "time small calls while one value is stored"},
    {"prune", watch_prune, "time a prune, and small calls meanwhile"},
    {"trace", replay_trace, "count hits on the first `keys` requests of a trace on stdin"},
    {"once", replay_together, "count computations when four processes fetch those requests"},
    {"density", measure_density, "sample the share of the limit that holds values under churn"},
    {"fill", fill_store, "fill a store"},
    {"call", time_one_call, "time one kind of call on a store that was filled"},
};

static const struct {
    const char *name;
    const char **text;
    uint64_t *number;
    const char *preset, *help;
} SETTINGS[] = {
    {"peers", &settings.peers, NULL, "sekali", "of sekali,lmdb,file,memcpy,redis,memcached,shared"},
    {"workers", &settings.workers, NULL, "1", "of 1,2"},
    {"access", &settings.access, NULL, "uniform", "of uniform,skewed,hot"},
    {"keys", NULL, &settings.keys, "100000", "how many are stored first"},
    {"size", NULL, &settings.size, "100", "of a value"},
    {"largest", NULL, &settings.largest, "0", "density: sizes spread up to this"},
    {"expired", NULL, &settings.expired, "0", "prune, fill: the percentage of entries"},
    {"call", &settings.call, NULL, "hit", "large, prune: hit or put; call: open, hit or miss"},
    {"limit", NULL, &settings.limit, "1G", "of each cache that has one"},
    {"rounds", NULL, &settings.rounds, "20", "how long to measure"},
    {"threads", NULL, &settings.threads, "0", "1: workers are threads"},
    {"full", NULL, &settings.full, "0", "1: sekali's store is evicting before the timing starts"},
    {"fields", NULL, &settings.fields, "0", "more fields in sekali's key"},
    {"tree", &settings.tree, NULL, NULL, "absolute path of a file field in sekali's key"},
    {"store", &settings.store, NULL, "./store", "absolute path of a store that is to stay"},
    {"hosts", NULL, &settings.hosts, "0", "once: this many stores share an upstream instead"},
    {"cpu", NULL, &settings.cpu, "0", "the first worker's CPU, among those allowed"},
};

static const int STOP_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static volatile pid_t measuring;

size_t start_peers(const struct peer *chosen[MAX_PEERS])
{
    static const struct peer *const all[MAX_PEERS] = {&sekali_peer, &lmdb_peer,  &file_peer,
                                                      &memcpy_peer, &redis_peer, &memcached_peer,
                                                      &shared_peer};
    size_t count = 0;
    for (size_t i = 0; i < MAX_PEERS; i++) {
        if (!listed(settings.peers, all[i]->name))
            continue;
        chosen[count++] = all[i];
        if (all[i]->start)
            all[i]->start();
    }
    return count;
}

static _Noreturn void usage(void)
{
    fputs("usage: driver CASE [NAME=VALUE...]\n\n", stderr);
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        fprintf(stderr, "  %-16s%s\n", CASES[i].name, CASES[i].help);
    fputc('\n', stderr);
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        fprintf(stderr, "  %8s=%-8s %s\n", SETTINGS[i].name,
                SETTINGS[i].preset ? SETTINGS[i].preset : "", SETTINGS[i].help);
    exit(2);
}

static void set(const char *name, const char *value)
{
    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
        if (strcmp(name, SETTINGS[i].name) != 0)
            continue;
        if (SETTINGS[i].text)
            *SETTINGS[i].text = value;
        else if (!value || sekali_parse_size(value, SETTINGS[i].number) != SEKALI_OK)
            break;
        return;
    }
    usage();
}

static void stop_measuring(int signal_number)
{
    (void)signal_number;
    if (measuring > 0)
        kill(measuring, SIGKILL);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int supervise(void (*run)(void))
{
    char scratch[] = "/dev/shm/sekali-bench-XXXXXX";
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++)
        signal(STOP_SIGNALS[i], stop_measuring);
    require(!prctl(PR_SET_CHILD_SUBREAPER, 1) && mkdtemp(scratch), "making a scratch directory");
    if (!(measuring = fork_bound())) {
        require(!chdir(scratch), scratch);
        run();
        exit(EXIT_SUCCESS);
    }
    int status = -1;
    waitpid(measuring, &status, 0);
    measuring = 0;
    while (wait(NULL) > 0) /* its workers and servers */
        continue;
    require(!nftw(scratch, remove_one, 1, FTW_DEPTH | FTW_PHYS), scratch);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    /* Client libraries allocate each reply; spare them fresh pages for every large one. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);

    for (size_t i = 0; i < COUNT_OF(SETTINGS); i++)
        set(SETTINGS[i].name, SETTINGS[i].preset);
    for (int i = 2; i < argc; i++) {
        const char *name = strsep(&argv[i], "=");
        if (!argv[i])
            usage();
        set(name, argv[i]);
    }
    for (size_t i = 0; i < COUNT_OF(CASES) && argc > 1; i++)
        if (!strcmp(argv[1], CASES[i].name))
            return supervise(CASES[i].run);
    usage();
}
