#include "torture/worker.h"

#include "support/dice.h"
#include "system/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    /* These expire at once and are only fetched, so no put ends a wait for their owner. */
    COMPUTED_KEYS = 2,
    HOT_KEYS = 24,
    WARM_KEYS = 400
};

struct user {
    struct model *model;
    struct seat *seat;
    sekali *cache;
    sekali_key *key;
    sekali_value value;
    uint64_t dice;
    uint64_t number;
    bool resizes; /* only one does, so that the limit in force is known */
};

static bool one_in(struct user *user, uint64_t chances)
{
    return dice_below(&user->dice, chances) == 0;
}

static void choose_key(struct user *user)
{
    static const uint64_t ranges[] = {HOT_KEYS, WARM_KEYS, KEYS};
    user->number = dice_below(&user->dice, ranges[dice_below(&user->dice, 3)]);
    sample_key(user->key, user->number);
    if (user->number % 2 == 1)
        sekali_key_tag(user->key, &(char){(char)(user->number % TAGS)}, 1);
}

/* Such a key gets no short TTL, which a touch would lengthen. */
static bool may_be_touched(const struct user *user)
{
    return user->number % 3 == COMPUTED_KEYS;
}

static struct sample choose_sample(struct user *user)
{
    uint64_t most = 4 * SIZE_SMALL;
    if (user->number < HOT_KEYS && one_in(user, 24))
        most = 4 * SIZE_FILE;
    else if (user->number < WARM_KEYS && one_in(user, 3))
        most = 2 * SIZE_PIECES;
    uint64_t longest_ttl_ms = user->number < COMPUTED_KEYS               ? 3
                              : !may_be_touched(user) && one_in(user, 3) ? 80
                                                                         : 0;
    return (struct sample){.number = user->number,
                           .size = sizeof(struct sample) + dice_below(&user->dice, most),
                           .ttl_ms = longest_ttl_ms
                                         ? (int64_t)dice_below(&user->dice, longest_ttl_ms)
                                         : SEKALI_FOREVER};
}

static void get(struct user *user)
{
    struct reading reading = model_begin_reading(user->model, user->number);
    /* A mapping shows what is done to its file afterwards. */
    bool maps = one_in(user, 2) && !user->model->damages_values;
    if ((maps ? sekali_map(user->cache, user->key, NULL, &user->value)
              : sekali_get(user->cache, user->key, &user->value)) != SEKALI_HIT)
        return;
    user->model->tallies[MAPPED_HITS] += user->value.resize != NULL;
    model_check_hit(user->model, &reading, &user->value);
}

static void end_write(struct user *user, const struct write *write, sekali_result result)
{
    user->model->tallies[WRITES] += result == SEKALI_OK;
    /* A put that could not store has removed the older value, unless there was no store. */
    bool has_effect = result == SEKALI_OK || result == SEKALI_BUSY;
    model_end_write(user->model, write, has_effect ? &user->model->floors[user->number] : NULL);
    get(user);
}

static void put(struct user *user)
{
    struct write write = model_begin_write(user->model, user->seat);
    struct sample sample = choose_sample(user);
    sekali_policy policy = SEKALI_POLICY_INIT;
    sample.version = write.version;
    policy.ttl_ms = sample.ttl_ms;
    sample_write(sample, &user->value);
    end_write(user, &write,
              sekali_put(user->cache, user->key, user->value.data, user->value.size, &policy));
}

static void delete_key(struct user *user)
{
    struct write write = model_begin_write(user->model, user->seat);
    sekali_result result = sekali_delete(user->cache, user->key);
    if (result != SEKALI_OK && !user->model->is_harmed && write.removals % 2 == 0 &&
        write.removals == user->model->removals)
        model_fail(user->model, VERDICT_OLD_VALUE, "a delete failed: %s", sekali_describe(result));
    end_write(user, &write, result);
}

static void invalidate(struct user *user)
{
    char tag = (char)(user->number % TAGS | 1);
    struct write write = model_begin_write(user->model, user->seat);
    bool done = sekali_invalidate(user->cache, &tag, 1) == SEKALI_OK;
    model_end_write(user->model, &write, done ? &user->model->tag_floors[(int)tag] : NULL);
    user->model->tallies[INVALIDATIONS] += done;
}

/* It writes the value again, which must not bring back one that was ended meanwhile. */
static void touch(struct user *user)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    user->seat->is_writing = true;
    user->model->tallies[TOUCHES] += sekali_touch(user->cache, user->key, &policy) == SEKALI_HIT;
    user->seat->is_writing = false;
}

static void compute(struct user *user, struct sample sample, sekali_flight *flight)
{
    sample.version = model_begin_computation(user->model);
    if (user->number < HOT_KEYS && one_in(user, 4))
        usleep(300);
    if (one_in(user, 20)) {
        sekali_abandon(flight);
        return;
    }
    sample_write(sample, &user->value);
    user->seat->is_writing = true;
    user->model->tallies[WRITES] +=
        sekali_commit(flight, user->value.data, user->value.size, SEKALI_TAG_RAW) == SEKALI_OK;
    user->seat->is_writing = false;
    model_note_stored(user->model, sample.version);
}

/* It waits for ever, so only a takeover gets it past an owner who was killed. */
static void fetch(struct user *user)
{
    struct sample sample = choose_sample(user);
    struct reading reading = model_begin_reading(user->model, user->number);
    sekali_report report = SEKALI_REPORT_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_flight *flight;
    policy.ttl_ms = sample.ttl_ms;
    policy.wait_ms = SEKALI_FOREVER;
    policy.report = &report;
    if (sekali_begin(user->cache, user->key, &policy, &user->value, &flight) != SEKALI_HIT) {
        compute(user, sample, flight);
        return;
    }
    user->model->tallies[COALESCED_HITS] += report.coalesced;
    model_check_hit(user->model, &reading, &user->value);
}

/* Manner 0 empties the store. */
static void prune(struct user *user, uint64_t manner)
{
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.flags = manner == 0 ? SEKALI_PRUNE_ALL : manner == 1 ? SEKALI_PRUNE_NEVER_HIT : 0;
    options.older_than_ms = manner == 2 ? 20 : SEKALI_FOREVER;
    options.to_size = manner >= 3 && manner <= 5 ? SMALLEST_LIMIT / 3 : UINT64_MAX;
    struct write write = model_begin_write(user->model, user->seat);
    bool done = sekali_prune(user->cache, &options, NULL) == SEKALI_OK;
    model_end_write(user->model, &write, done && manner == 0 ? &user->model->floor_of_all : NULL);
    user->model->tallies[PRUNES] += done;
}

static void resize(struct user *user)
{
    struct model *model = user->model;
    uint64_t limit = SMALLEST_LIMIT;
    limit += one_in(user, 2) ? dice_below(&user->dice, LARGEST_LIMIT - SMALLEST_LIMIT) : 0;
    if (limit > model->size_bound)
        model->size_bound = limit;
    struct write write = model_begin_write(model, user->seat);
    bool done = sekali_resize(user->cache, limit) == SEKALI_OK;
    model_end_write(model, &write, NULL);
    if (done && write.removals % 2 == 0 && write.removals == model->removals)
        model->size_bound = limit;
    model->tallies[RESIZES] += done;
}

static int ignore_entry(void *context, const sekali_entry_info *entry)
{
    (void)context;
    (void)entry;
    return 0;
}

static int ignore_finding(void *context, const sekali_finding *finding)
{
    (void)context;
    (void)finding;
    return 0;
}

static void observe(struct user *user)
{
    sekali_stats *stats;
    sekali_stats_read(user->cache, NULL, &stats);
    sekali_stats_free(stats);
    sekali_list_entries(user->cache, NULL, ignore_entry, NULL);
    sekali_list_findings(user->cache, NULL, ignore_finding, NULL);
}

static void act(struct user *user)
{
    static void (*const usual[])(struct user *) = {get, get,   get,   put,       put,
                                                   put, fetch, fetch, delete_key};
    choose_key(user);
    if (user->model->wants_emptying && atomic_exchange(&user->model->wants_emptying, false))
        prune(user, 0);
    else if (one_in(user, 8000))
        prune(user, dice_below(&user->dice, 12));
    else if (user->resizes && one_in(user, 2000))
        resize(user);
    else if (one_in(user, 5000))
        observe(user);
    else if (one_in(user, 1000))
        invalidate(user);
    else if (user->number < COMPUTED_KEYS)
        fetch(user);
    else if (may_be_touched(user) && one_in(user, 4))
        touch(user);
    else
        usual[dice_below(&user->dice, sizeof usual / sizeof *usual)](user);
}

static void *use_store(void *argument)
{
    struct user *user = argument;
    user->key = sekali_key_new("sample");
    while (!user->model->is_over) {
        user->seat->call_began_ms = clock_ms(CLOCK_MONOTONIC);
        act(user);
        user->model->tallies[CALLS]++;
    }
    sekali_value_free(&user->value);
    sekali_key_free(user->key);
    return NULL;
}

sekali *worker_open(const struct model *model)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = SMALLEST_LIMIT;
    return sekali_open(model->site.store, &options);
}

void worker_run(struct model *model, unsigned worker, uint64_t seed)
{
    struct user users[THREADS];
    pthread_t threads[THREADS];
    sekali *cache = worker_open(model);
    for (unsigned i = 0; i < THREADS; i++) {
        users[i] = (struct user){.model = model,
                                 .seat = &model->seats[worker][i],
                                 .cache = cache,
                                 .dice = dice_roll(&seed),
                                 .resizes = worker == 0 && i == 0};
        if (pthread_create(&threads[i], NULL, use_store, &users[i]) != 0)
            _exit(VERDICT_BROKEN_RIG);
    }
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    sekali_close(cache);
}
