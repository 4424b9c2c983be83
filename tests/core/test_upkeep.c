/* Listing, pruning and resizing. */
#include "support.h"

#include <string.h>
#include <unistd.h>

static sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
static sekali_prune_report report = SEKALI_PRUNE_REPORT_INIT;

static void set_up(void)
{
    open_store(64 * MIB);
}

TestSuite(upkeep, .init = set_up, .fini = remove_store, .timeout = 240);

static uint64_t prune(void)
{
    cr_assert_eq(sekali_prune(cache, &options, &report), SEKALI_OK);
    return report.entries;
}

static void fill(int64_t first, int64_t end, size_t size, int64_t ttl_ms)
{
    for (int64_t id = first; id < end; id++) {
        sekali_result result;
        AWAIT((result = put_with_ttl(id, size, ttl_ms)) != SEKALI_BUSY);
        if (result != SEKALI_OK)
            cr_assert_fail("put %ld", id);
    }
}

static int64_t hits_among(int64_t first, int64_t end)
{
    int64_t count = 0;
    for (int64_t id = first; id < end; id++)
        count += hits(id);
    return count;
}

struct listed {
    uint64_t count;
    uint64_t bytes;
    uint64_t ever_hit;
    sekali_entry_info last;
};

static int add_entry(void *context, const sekali_entry_info *entry)
{
    struct listed *listed = context;
    listed->count++;
    listed->bytes += entry->size;
    listed->ever_hit += entry->ever_hit;
    listed->last = *entry;
    return 0;
}

static struct listed list(const char *name_space)
{
    struct listed listed = {0};
    cr_assert_eq(sekali_list_entries(cache, name_space, add_entry, &listed), SEKALI_OK);
    return listed;
}

Test(upkeep, a_listing_describes_each_entry)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    freeze_time();
    put_with_ttl(1, 100 * KIB, 5000);
    pass_time(2000);
    sekali_key_digest(key_for(1), digest);
    sekali_entry_info entry = list(NULL).last;
    cr_assert(entry.size == 100 * KIB && entry.age_ms == 2000 && entry.ttl_left_ms == 3000);
    cr_assert_arr_eq(entry.digest, digest, sizeof digest);
    cr_assert_not(entry.ever_hit);
    cr_assert(hits(1));
    cr_assert(list("test").last.ever_hit);
    cr_assert_eq(list("other").count, 0);
}

Test(upkeep, a_plain_prune_takes_only_the_expired_and_gives_their_memory_back)
{
    fill(0, 10000, 100, SEKALI_FOREVER);
    fill(10000, 60000, 300, 100000);
    pass_time(100000);
    uint64_t before = store_du();
    options.flags = SEKALI_PRUNE_DRY_RUN;
    cr_assert_eq(prune(), 50000);
    cr_assert_eq(store_du(), before);
    cr_assert_eq(counter(SEKALI_ENTRIES), 60000);

    options.flags = 0;
    cr_assert_eq(prune(), 50000);
    cr_assert_eq(report.value_bytes, 50000 * 300);
    cr_assert(report.size_before == before && report.size_after == store_du());
    cr_assert_lt(store_du(), before / 6);
    cr_assert_eq(hits_among(0, 60000), 10000);

    /* Writing takes only about as much again as is alive. */
    for (int round = 0; round < 200000; round++)
        put(0, 100);
    cr_assert_lt(store_du(), before / 3);
}

Test(upkeep, an_entry_in_its_stale_period_stays)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = policy.stale_ms = 100000;
    sekali_put(cache, key_for(1), "x", 1, &policy);
    pass_time(150000);
    cr_assert_eq(prune(), 0);
    pass_time(50000);
    cr_assert_eq(prune(), 1);
}

Test(upkeep, age_use_and_namespace_choose_entries)
{
    fill(0, 100, 100, SEKALI_FOREVER);
    pass_time(100000);
    fill(100, 200, 100, SEKALI_FOREVER);
    sekali_put(cache, key_in("other", 1), "x", 1, NULL);
    cr_assert_eq(hits_among(50, 150), 100);
    options.name_space = "test";
    options.older_than_ms = 50000;
    options.flags = SEKALI_PRUNE_NEVER_HIT;
    cr_assert_eq(prune(), 50);
    options.older_than_ms = SEKALI_FOREVER;
    cr_assert_eq(prune(), 50);
    cr_assert_eq(hits_among(0, 200), 100);
    options.flags = SEKALI_PRUNE_ALL;
    cr_assert_eq(prune(), 100);
    cr_assert_eq(list("other").count, 1);
}

Test(upkeep, pruning_to_a_size_keeps_what_was_hit)
{
    fill(0, 10000, 3000, SEKALI_FOREVER);
    hits_among(0, 500);
    options.to_size = 8 * MIB;
    prune();
    cr_assert(store_du() <= 8 * MIB && store_du() > 6 * MIB, "%lu", store_du());
    cr_assert_eq(hits_among(0, 500), 500);
    options.name_space = "test";
    options.to_size = 3000000;
    prune();
    cr_assert_eq(counter(SEKALI_VALUE_BYTES), 3000000);
}

static atomic_int *stage;

static int sit_on_the_store(int unused)
{
    (void)unused;
    sekali_flight *flight;
    sekali_value value = SEKALI_VALUE_INIT;
    hits_among(0, 1000);
    sekali_begin(cache, key_for(-1), NULL, &value, &flight);
    *stage = 1;
    return pause();
}

Test(upkeep, pruning_all_frees_memory_under_an_idle_application)
{
    stage = shared_memory(sizeof *stage);
    fill(0, 100000, 200, SEKALI_FOREVER);
    pid_t idle = spawn(sit_on_the_store, 0);
    AWAIT(*stage == 1);
    options.flags = SEKALI_PRUNE_ALL;
    cr_assert_eq(prune(), 100000);
    cr_assert_eq(report.markers, 0);
    cr_assert_lt(store_du(), MIB);
    cr_assert_eq(hits_among(0, 1000), 0);
    cr_assert_eq(counter(SEKALI_HITS), 1000);
    kill_and_reap(idle);
}

Test(upkeep, a_prune_counts_the_markers_of_dead_owners)
{
    stage = shared_memory(sizeof *stage);
    pid_t owner = spawn(sit_on_the_store, 0);
    AWAIT(*stage == 1);
    prune();
    cr_assert_eq(report.markers, 0);
    kill_and_reap(owner);
    prune();
    cr_assert_eq(report.markers, 1);
}

static int stop_halfway(void *last, double done)
{
    cr_assert(done >= *(double *)last && done <= 1);
    *(double *)last = done;
    return done > 0.2;
}

Test(upkeep, an_interrupted_prune_is_finished_by_the_next)
{
    double last = 0;
    fill(0, 20000, 100, 0);
    options.progress = stop_halfway;
    options.context = &last;
    cr_assert_eq(sekali_prune(cache, &options, &report), SEKALI_INTERRUPTED);
    uint64_t first = report.entries;
    options.progress = NULL;
    cr_assert(first > 0 && first < 20000);
    cr_assert_eq(first + prune(), 20000);
}

enum { DOOMED_KEYS = 20000 };

static int delete_all_at_a_step(void *steps_left, double done)
{
    (void)done;
    if ((*(int *)steps_left)-- != 0)
        return 0;
    for (int64_t id = 0; id < DOOMED_KEYS; id++) {
        if (sekali_delete(cache, key_for(id)) != SEKALI_OK)
            return 1;
    }
    return 0;
}

static int count_step(void *steps, double done)
{
    (void)done;
    ++*(int *)steps;
    return 0;
}

static void fill_with_expired_between(void)
{
    for (int64_t id = 0; id < DOOMED_KEYS; id++) {
        put(id, 100);
        put_with_ttl(DOOMED_KEYS + id, 1000, 100000);
    }
    pass_time(100000);
}

Test(upkeep, keys_deleted_between_two_steps_of_a_prune_stay_gone)
{
    int steps = 0;
    fill_with_expired_between();
    options.progress = count_step;
    options.context = &steps;
    prune();
    options.progress = delete_all_at_a_step;
    for (int before_end = 1; before_end < steps; before_end += 1 + before_end / 2) {
        int steps_left = steps - before_end;
        options.context = &steps_left;
        fill_with_expired_between();
        prune();
        if (steps_left < 0)
            cr_assert_eq(hits_among(0, DOOMED_KEYS), 0, "%d steps before the end", before_end);
    }
}

Test(upkeep, resizing_goes_both_ways_and_keeps_what_was_hit)
{
    fill(0, 20000, 3000, SEKALI_FOREVER);
    cr_assert_eq(hits_among(19500, 20000), 500);
    cr_assert_eq(sekali_resize(cache, 4 * MIB), SEKALI_OK);
    cr_assert_leq(store_du(), 4 * MIB);
    cr_assert_eq(hits_among(19500, 20000), 500);
    fill(20000, 25000, 3000, SEKALI_FOREVER);
    cr_assert_leq(store_du(), 4 * MIB);
    cr_assert_eq(sekali_resize(cache, 256 * MIB), SEKALI_OK);
    fill(0, 30000, 3000, SEKALI_FOREVER);
    cr_assert_eq(hits_among(0, 30000), 30000);
    cr_assert_eq(sekali_resize(cache, 4 * MIB - 1), SEKALI_INVALID);
}

Test(upkeep, a_small_step_down_evicts_only_what_it_must)
{
    fill(0, 70000, 1000, SEKALI_FOREVER);
    hits_among(0, 70000);
    uint64_t before = counter(SEKALI_ENTRIES);
    cr_assert_eq(sekali_resize(cache, 60 * MIB), SEKALI_OK);
    cr_assert_leq(store_du(), 60 * MIB);
    cr_assert_geq(counter(SEKALI_ENTRIES), before * 59 / 64);
    cr_assert_eq((uint64_t)hits_among(0, 70000), counter(SEKALI_ENTRIES));
}

enum { MODEL_KEYS = 3000 };

/* Its keys are its own and never evicted, so it knows what each get must give. */
static int follow_a_model(int number)
{
    static size_t sizes[MODEL_KEYS];
    uint64_t random = number;
    sekali_value value = SEKALI_VALUE_INIT;
    while (*stage == 0) {
        size_t slot = next_random(&random) % MODEL_KEYS;
        int64_t id = -1 - (int64_t)slot - number * MODEL_KEYS;
        sekali_result result = sekali_get(cache, key_for(id), &value);
        if (result != (sizes[slot] ? SEKALI_HIT : SEKALI_MISS) || value.size != sizes[slot] ||
            (value.size > 0 && memcmp(value.data, bytes_for(id, value.size), value.size) != 0))
            return 1;
        uint64_t choice = next_random(&random) % 1000;
        sizes[slot] = choice < 300 ? 0 : 1 + next_random(&random) % (choice < 999 ? 1500 : 300000);
        result = sizes[slot] ? put(id, sizes[slot]) : sekali_delete(cache, key_for(id));
        if (result == SEKALI_BUSY && sizes[slot])
            sizes[slot] = 0;
        else if (result != SEKALI_OK)
            return 2;
    }
    return 0;
}

Test(upkeep, writers_lose_nothing_to_prunes_and_resizes)
{
    stage = shared_memory(sizeof *stage);
    pid_t writers[] = {spawn(follow_a_model, 0), spawn(follow_a_model, 1)};
    for (int round = 0; round < 4; round++) {
        cr_assert_eq(sekali_resize(cache, (128 + round) * MIB), SEKALI_OK);
        fill(0, 9000, 8000, 0);
        if (round % 2)
            cr_assert_eq(sekali_resize(cache, 48 * MIB), SEKALI_OK);
        prune();
        cr_assert_lt(store_du(), 40 * MIB);
    }
    *stage = 1;
    cr_assert_eq(wait_for_exit(writers[0]), 0);
    cr_assert_eq(wait_for_exit(writers[1]), 0);
    struct listed listed = list(NULL);
    cr_assert_eq(listed.count, counter(SEKALI_ENTRIES));
    cr_assert_eq(listed.bytes, counter(SEKALI_VALUE_BYTES));
}
