/* The torture's driver. Each round kills, stops and starves the workers of a sound store, then
 * damages it under them, sees that caching resumes, and removes it.
 *
 *     torture [--seed N] [--kills N] [--corruptions N] [--patience SECONDS] [--expect VERDICT]
 *             [--disk DIRECTORY]
 *
 * The seed fixes what each thread and the driver choose to do, but not how they interleave. */
#include "support/dice.h"
#include "system/clock.h"
#include "torture/crew.h"
#include "torture/worker.h"

#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    KILLS_A_ROUND = 100,
    CORRUPTIONS_A_ROUND = 20,
    CALLS_BETWEEN_BLOWS = 600,
    /* Past the library's 100 ms, by more than its clock can lag. */
    REMOVAL_NOTICE_MS = 120,
    MOST_EXTRA_ROUNDS = 20,
    CORRUPTIONS_A_CRASH = 2000,
};

static const char *const verdict_names[] = {"clean",      "broken-rig",  "wrong-value",
                                            "old-value",  "hang",        "crash",
                                            "over-limit", "no-recovery", "not-covered"};

static const struct {
    const char *name;
    bool must_happen;
} tally_kinds[TALLY_KINDS] = {
    [CALLS] = {"calls", true},
    [HITS] = {"hits checked", true},
    [FILE_HITS] = {"  of values in files", true},
    [MAPPED_HITS] = {"  mapped", true},
    [COALESCED_HITS] = {"  after a wait", true},
    [WRITES] = {"writes", true},
    [INVALIDATIONS] = {"invalidations", true},
    [TOUCHES] = {"touches", true},
    [PRUNES] = {"prunes", true},
    [RESIZES] = {"resizes", true},
    [KILLS] = {"kills", false},
    [STOPS] = {"stops", true},
    [FILLS] = {"times the tmpfs was filled", false},
    [CORRUPTIONS] = {"corruptions", false},
    [TREE_CORRUPTIONS] = {"  of live branch, leaf and free-list pages", false},
    [REMOVALS] = {"removals", true},
    [CRASHES_IN_WRITES] = {"crashes in a write after damage", false},
    [ENDLESS_WRITES] = {"writes after damage that never ended", false},
    [INDEX_GROWTHS] = {"seen: index grew", true},
    [INDEX_SHRINKS] = {"seen: index shrank", true},
    [NEW_LOG_FILES] = {"seen: a new log file", true},
};

struct settings {
    uint64_t seed;
    uint64_t kills;
    uint64_t corruptions;
    int64_t patience_ms;
    const char *expected;
    const char *disk; /* a directory to use instead of RAM */
};

static bool is_clean(const struct crew *crew)
{
    return crew->model->verdict == VERDICT_CLEAN;
}

/* Workers that all hang must not be rescued by the next blow. */
static void let_work(struct crew *crew)
{
    crew_watch(crew, 1 + dice_below(&crew->dice, CALLS_BETWEEN_BLOWS), INT64_MAX);
}

/* Some stops outlast the others' patience with a lock's holder. */
static void stop_one(struct crew *crew)
{
    unsigned worker = dice_below(&crew->dice, WORKERS);
    pid_t pid = crew->pids[worker];
    if (pid && kill(pid, SIGSTOP) == 0) {
        crew_watch(crew, UINT64_MAX, dice_below(&crew->dice, 6) == 0 ? 90 : 5);
        if (crew->pids[worker] == pid)
            kill(pid, SIGCONT);
        crew->model->tallies[STOPS]++;
    }
}

static void kill_one(struct crew *crew)
{
    crew_kill(crew, dice_below(&crew->dice, WORKERS));
    crew->model->tallies[KILLS]++;
}

static void harass(struct crew *crew)
{
    struct model *model = crew->model;
    for (int kills = 0; kills < KILLS_A_ROUND && is_clean(crew); kills++) {
        bool fills = kills == KILLS_A_ROUND / 2 && site_fill(&model->site);
        model->tallies[FILLS] += fills;
        if (kills == KILLS_A_ROUND / 2 + 5)
            site_drain(&model->site);
        if (dice_below(&crew->dice, 6) == 0)
            stop_one(crew);
        let_work(crew);
        kill_one(crew);
        /* Left to chance, a slow build takes minutes to see the index shrink. */
        model->wants_emptying = crew->index_steps > 1 && model->tallies[INDEX_SHRINKS] == 0;
    }
}

static bool truncate_file(struct crew *crew, enum store_file file)
{
    int fd = site_open(&crew->model->site, file);
    off_t length = (off_t)dice_below(&crew->dice, UINT64_C(1) << dice_below(&crew->dice, 20));
    bool done = fd >= 0 && lseek(fd, 0, SEEK_END) > length && ftruncate(fd, length) == 0;
    if (fd >= 0)
        close(fd);
    return done;
}

/* Each transaction moves these pages, so the workers must stand still while they are found. */
static bool damage_tree(struct crew *crew)
{
    crew_freeze(crew);
    bool struck = site_damage_tree(&crew->model->site, &crew->dice);
    crew_thaw(crew);
    crew->model->tallies[TREE_CORRUPTIONS] += struck;
    return struck;
}

static bool strike(struct crew *crew)
{
    static const enum store_file files[] = {CONTROL_FILE, CONTROL_FILE, CONTROL_FILE, LOG_FILE,
                                            LOG_FILE,     LOG_FILE,     TABLE_FILE,   VALUE_FILE};
    enum store_file file = files[dice_below(&crew->dice, sizeof files / sizeof *files)];
    if (dice_below(&crew->dice, 4) == 0)
        return damage_tree(crew);
    return dice_below(&crew->dice, 20) == 0 ? truncate_file(crew, file)
                                            : site_damage(&crew->model->site, file, &crew->dice);
}

/* Waits until every thread has begun another call, so that none is reading a mapping. */
static void end_mappings(struct crew *crew)
{
    struct model *model = crew->model;
    model->damages_values = true;
    int64_t told_ms = clock_ms(CLOCK_MONOTONIC);
    for (unsigned seat = 0; seat < WORKERS * THREADS; seat++) {
        while (is_clean(crew) &&
               model->seats[seat / THREADS][seat % THREADS].call_began_ms <= told_ms)
            let_work(crew);
    }
}

static void damage(struct crew *crew)
{
    end_mappings(crew);
    crew->model->is_harmed = true;
    for (int done = 0; done < CORRUPTIONS_A_ROUND && is_clean(crew);) {
        bool struck = strike(crew);
        done += struck;
        crew->model->tallies[CORRUPTIONS] += struck;
        let_work(crew);
        let_work(crew);
    }
}

static void await_recovery(struct crew *crew)
{
    enum { PROOF = 200 };
    const _Atomic uint64_t *tallies = crew->model->tallies;
    uint64_t hits = tallies[HITS] + PROOF;
    uint64_t writes = tallies[WRITES] + PROOF;
    int64_t deadline_ms = clock_ms(CLOCK_MONOTONIC) + 2 * crew->patience_ms;
    while (is_clean(crew) && (tallies[HITS] < hits || tallies[WRITES] < writes)) {
        let_work(crew);
        if (clock_ms(CLOCK_MONOTONIC) > deadline_ms)
            model_fail(crew->model, VERDICT_NO_RECOVERY, "caching does not resume");
    }
}

static void remove_store(struct crew *crew)
{
    struct model *model = crew->model;
    char gone[PATH_MAX];
    snprintf(gone, sizeof gone, "%s/gone", model->site.root);
    model->removals++;
    /* Removing file after file could leave what the workers make meanwhile. */
    if (rename(model->site.store, gone) != 0)
        model_fail(model, VERDICT_BROKEN_RIG, "cannot move the store");
    struct site moved = model->site;
    snprintf(moved.store, sizeof moved.store, "%s/gone", model->site.root);
    site_remove_store(&moved);
    crew_watch(crew, UINT64_MAX, REMOVAL_NOTICE_MS);
    model->removals++;
    model->tallies[REMOVALS]++;
    if (model->is_harmed)
        crew->harm_ended_ms = clock_ms(CLOCK_MONOTONIC);
    model->is_harmed = model->damages_values = false;
}

static const char *what_is_missing(const struct model *model)
{
    for (size_t kind = 0; kind < TALLY_KINDS; kind++) {
        if (tally_kinds[kind].must_happen && model->tallies[kind] == 0)
            return tally_kinds[kind].name;
    }
    return NULL;
}

static void run_rounds(struct crew *crew, const struct settings *settings)
{
    const struct model *model = crew->model;
    for (int extra_rounds = 0; is_clean(crew);) {
        bool wants_damage = model->tallies[CORRUPTIONS] < settings->corruptions;
        if (model->tallies[KILLS] >= settings->kills && !wants_damage) {
            if (!what_is_missing(model))
                return;
            if (++extra_rounds > MOST_EXTRA_ROUNDS)
                model_fail(crew->model, VERDICT_NOT_COVERED, "never %s", what_is_missing(model));
        }
        if (model->tallies[KILLS] < settings->kills || !wants_damage) {
            harass(crew);
            await_recovery(crew);
        }
        if (wants_damage) {
            damage(crew);
            await_recovery(crew);
        }
        remove_store(crew);
    }
}

static bool parse(int count, char **arguments, struct settings *settings)
{
    static const struct option options[] = {{"seed", required_argument, NULL, 's'},
                                            {"kills", required_argument, NULL, 'k'},
                                            {"corruptions", required_argument, NULL, 'c'},
                                            {"patience", required_argument, NULL, 'p'},
                                            {"expect", required_argument, NULL, 'e'},
                                            {"disk", required_argument, NULL, 'd'},
                                            {0}};
    for (int option; (option = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (option == '?')
            return false;
        uint64_t number = strtoull(optarg, NULL, 10);
        settings->seed = option == 's' ? number : settings->seed;
        settings->kills = option == 'k' ? number : settings->kills;
        settings->corruptions = option == 'c' ? number : settings->corruptions;
        settings->patience_ms = option == 'p' ? (int64_t)number * 1000 : settings->patience_ms;
        settings->expected = option == 'e' ? optarg : settings->expected;
        settings->disk = option == 'd' ? optarg : settings->disk;
    }
    return optind == count;
}

int main(int count, char **arguments)
{
    struct settings settings = {1, KILLS_A_ROUND, 2 * CORRUPTIONS_A_ROUND, 30000, "clean", NULL};
    struct model *model = model_new();
    if (!parse(count, arguments, &settings) || !model ||
        !site_make(&model->site, settings.disk ? settings.disk : "/dev/shm"))
        return VERDICT_BROKEN_RIG;
    if (!settings.disk && !site_mount(&model->site, 2 * LARGEST_LIMIT))
        fputs("torture: no right to mount a tmpfs, so none is filled\n", stderr);
    model->size_bound = SMALLEST_LIMIT;
    /* Under Meson's MALLOC_PERTURB_, a damaged length would have gigabytes filled. */
    mallopt(M_PERTURB, 0);

    struct crew crew = {.model = model, .dice = settings.seed, .patience_ms = settings.patience_ms};
    crew_start(&crew);
    run_rounds(&crew, &settings);
    crew_dismiss(&crew);
    if (model->tallies[CRASHES_IN_WRITES] + model->tallies[ENDLESS_WRITES] >
        1 + model->tallies[CORRUPTIONS] / CORRUPTIONS_A_CRASH)
        model_fail(model, VERDICT_CRASH, "too many writes failed after damage");
    site_remove(&model->site);

    for (size_t kind = 0; kind < TALLY_KINDS; kind++)
        printf("%12" PRIu64 "  %s\n", (uint64_t)model->tallies[kind], tally_kinds[kind].name);
    printf("seed %" PRIu64 ": %s\n", settings.seed, verdict_names[model->verdict]);
    return strcmp(verdict_names[model->verdict], settings.expected) != 0;
}
