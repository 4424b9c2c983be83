/* The size limit, and what eviction keeps. */
#include "cache/handle.h"
#include "store/gate.h"
#include "support.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

TestSuite(limit, .fini = remove_store, .timeout = 240);

static uint64_t limit;

/* As likely in each power of ten. */
static size_t size_between(uint64_t *random, size_t least, size_t most)
{
    double share = (double)next_random(random) / 0x1p64;
    return (size_t)((double)least * pow((double)most / (double)least, share));
}

/* Without the gate, du can count both a file and the one that took its room. */
static sekali_result measure_in_gate(struct store *store, void *used, unsigned stripe)
{
    (void)stripe;
    struct writer writer = {.store = store, .patience_ns = 60 * NS_PER_SECOND};
    sekali_result result = gate_enter(&writer);
    *(uint64_t *)used = store_du();
    gate_leave(&writer);
    return result;
}

static int write_a_quarter_of_50_limits(int number)
{
    uint64_t random = number;
    int64_t id = (int64_t)number << 32;
    for (uint64_t written = 0; written < limit * 50 / 4; id++) {
        size_t size = size_between(&random, 100, limit / 4);
        sekali_result result = put(id, size);
        /* It ran out of patience for the room that the others' unfinished values take. */
        if (result == SEKALI_BUSY)
            continue;
        if (result != SEKALI_OK)
            return -result;
        written += size;
        hits(id - (int64_t)(next_random(&random) % 8));
        uint64_t used = store_du();
        if (used > limit &&
            (handle_run(cache, measure_in_gate, &used) != SEKALI_OK || used > limit))
            return 100;
    }
    return 0;
}

static size_t files_ending_in(const char *suffix)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    snprintf(pattern, sizeof pattern, "%s/*%s", store_path, suffix);
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return count;
}

static void write_50_limits(uint64_t size)
{
    open_store(limit = size);
    hits(-1);
    run_children(4, write_a_quarter_of_50_limits);
    cr_assert_eq(files_ending_in(".mdb"), files_ending_in(".table"));
    /* The store was never taken for damaged. */
    cr_assert(!hits(-1) && counter(SEKALI_LOOKUPS) == counter(SEKALI_STORED) + 2);
}

Test(limit, the_smallest_store_takes_fifty_times_its_limit)
{
    write_50_limits(4 * MIB);
}

Test(limit, a_larger_store_takes_fifty_times_its_limit)
{
    write_50_limits(32 * MIB);
}

Test(limit, it_holds_when_sizes_swing_between_tiny_and_large)
{
    open_store(limit = 4 * MIB);
    int64_t id = 0;
    for (int swing = 0; swing < 6; swing++) {
        size_t size = swing % 2 ? 2 * MIB : 10;
        for (int i = 0; i < (swing % 2 ? 3 : 20000); i++, id++) {
            if (put_with_ttl(id, size, 1000000 + id) != SEKALI_OK || !hits(id))
                cr_assert_fail("swing %d, put %d", swing, i);
        }
        cr_assert_leq(store_du(), limit);
    }
}

Test(limit, an_empty_default_store_is_under_a_megabyte)
{
    open_default_store();
    put(1, 100);
    sekali_delete(cache, key_for(1));
    cr_assert_lt(store_du(), MIB);
}

Test(limit, the_largest_store_takes_memory_as_it_needs_it)
{
    open_store(SEKALI_LARGEST_STORE);
    cr_assert_eq(put(1, 100), SEKALI_OK);
    cr_assert(hits(1));
    cr_assert_lt(store_du(), MIB);
}

Test(limit, mixed_sizes_fill_most_of_it)
{
    open_store(limit = 64 * MIB);
    uint64_t random = 1;
    for (int64_t id = 0; id < 900; id++) {
        cr_assert_eq(put(id, size_between(&random, KIB, limit / 8)), SEKALI_OK);
        if (id > 200)
            cr_assert_geq(counter(SEKALI_VALUE_BYTES), limit * 8 / 10);
    }
}

static double share_in_values(size_t size, bool reads)
{
    uint64_t random = 1;
    open_store(limit = 64 * MIB);
    int64_t keys = (int64_t)(2 * limit / (size + 100));
    for (int64_t i = 0; i < 2 * keys; i++) {
        int64_t id = reads ? (int64_t)(next_random(&random) % (uint64_t)keys) : i;
        if (!(reads && hits(id)) && put(id, size) != SEKALI_OK)
            cr_assert_fail("put %ld", id);
    }
    cr_assert_leq(store_du(), limit);
    return (double)counter(SEKALI_VALUE_BYTES) / (double)limit;
}

Test(limit, values_of_100_bytes_hold_42_percent)
{
    cr_assert_geq(share_in_values(100, false), 0.42);
}

Test(limit, values_of_1000_bytes_read_at_random_hold_85_percent)
{
    cr_assert_geq(share_in_values(1000, true), 0.85);
}

Test(limit, a_store_of_brief_entries_stays_near_what_is_alive)
{
    enum { A_MILLISECOND = 10, TTL_MS = 500, SIZE = 1000 };
    open_store(1024 * MIB);
    freeze_time();
    put(-1, SIZE);
    for (int64_t id = 0; id < 300000; id++) {
        pass_time(id % A_MILLISECOND == 0);
        if (put_with_ttl(id, id % 3000 ? SIZE : MIB, TTL_MS) != SEKALI_OK)
            cr_assert_fail("put %ld", id);
        if (id % 1000 == 0)
            cr_assert_lt(store_du(), 40 * MIB, "%lu at %ld", store_du(), id);
    }
    cr_assert(hits(-1));
    cr_assert_eq(counter(SEKALI_EVICTIONS), 0);
}

Test(limit, a_large_value_takes_the_room_of_expired_entries_first)
{
    enum { EACH = 22000 };
    open_store(64 * MIB);
    for (size_t size = 5 * MIB; size <= 25 * MIB; size *= 5) {
        for (int64_t id = 0; id < 2 * EACH; id++)
            put_with_ttl(id, 1000, id < EACH ? SEKALI_FOREVER : 100000);
        pass_time(100000);
        for (int64_t id = -1; (size_t)-id * size <= 25 * MIB; id--)
            cr_assert_eq(put_with_ttl(id, size, 1000), SEKALI_OK);
        cr_assert_eq(counter(SEKALI_EVICTIONS), 0);
        pass_time(1000);
        sekali_prune(cache, NULL, NULL);
    }
}

Test(limit, overwriting_one_key_evicts_nothing)
{
    enum { KEPT = 4000 };
    open_store(8 * MIB);
    for (int64_t id = 0; id < 50 * KEPT; id++)
        put(id < KEPT ? id : KEPT, 1000);
    for (int64_t id = 0; id <= KEPT; id++)
        cr_assert(hits(id));
}

static int take_20_ms(void *id, sekali_value *out)
{
    pass_time(20);
    return sekali_value_append(out, bytes_for(*(int64_t *)id, 1000), 1000);
}

Test(limit, a_cheap_hot_set_displaces_a_costly_one_that_went_cold)
{
    enum { COSTLY = 8000, CHEAP = 4000, WINDOW = 10000 };
    sekali_value value = SEKALI_VALUE_INIT;
    uint64_t random = 1;
    open_store(9 * MIB);
    for (int i = 0; i < 20 * COSTLY; i++) {
        int64_t id = (int64_t)(next_random(&random) % COSTLY);
        sekali_fetch(cache, key_for(id), NULL, take_20_ms, &id, &value);
    }
    int hit_count = 0;
    for (int i = 0; i < 8 * WINDOW; i++) {
        int64_t id = COSTLY + (int64_t)(next_random(&random) % CHEAP);
        hit_count = i % WINDOW ? hit_count : 0;
        hit_count += hits(id) || put(id, 1000) != SEKALI_OK;
    }
    cr_assert_geq(hit_count, WINDOW * 95 / 100, "%d", hit_count);
    sekali_value_free(&value);
}

static void note_line(void *lines, sekali_result trouble, const char *message)
{
    *(int *)lines += trouble == SEKALI_INVALID && strstr(message, "keeps its limit") ? 1 : 100;
}

/* Returns how many lines the handle logged. */
static int ask_for(uint64_t max_size)
{
    int lines = 0;
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = max_size;
    options.log = note_line;
    options.context = &lines;
    sekali *handle = sekali_open(store_path, &options);
    pass_time(1000);
    cr_assert_eq(sekali_put(handle, key_for(-1), "", 0, NULL), SEKALI_OK);
    sekali_close(handle);
    return lines;
}

Test(limit, a_larger_one_is_applied_unless_a_resize_set_it)
{
    open_store(4 * MIB);
    put(0, 1000);
    cr_assert_eq(ask_for(16 * MIB), 0);
    for (int64_t id = 1; id < 12000; id++)
        put(id, 1000);
    for (int64_t id = 0; id < 12000; id++)
        cr_assert(hits(id));
    cr_assert_eq(ask_for(8 * MIB), 1);
    cr_assert_eq(sekali_max_value_size(cache), 8 * MIB);
    cr_assert_eq(sekali_resize(cache, 16 * MIB), SEKALI_OK);
    cr_assert_eq(ask_for(32 * MIB), 1);
    cr_assert_eq(ask_for(16 * MIB), 0);
    cr_assert_eq(ask_for(8 * MIB), 0);
    cr_assert_eq(sekali_max_value_size(cache), 8 * MIB);
}

Test(limit, half_of_it_is_the_largest_value)
{
    open_store(limit = 16 * MIB);
    cr_assert_eq(sekali_max_value_size(cache), limit / 2);
    for (int round = 0; round < 3; round++) {
        cr_assert_eq(put(1, limit / 2), SEKALI_OK);
        cr_assert(hits(1));
    }
    cr_assert_eq(put(1, limit / 2 + 1), SEKALI_TOO_LARGE);
    cr_assert_not(hits(1));
    cr_assert_eq(counter(SEKALI_UNSTORED_TOO_LARGE), 1);
}

static int take_two_seconds(void *context, sekali_value *out)
{
    (void)context;
    pass_time(2000);
    return sekali_value_append(out, bytes_for(-1, 200 * KIB), 200 * KIB);
}

static void survive_a_flood(size_t hot_size, size_t flood_size)
{
    open_store(limit = 8 * MIB);
    sekali_value value = SEKALI_VALUE_INIT;
    int64_t hot_count = (int64_t)(limit / 4 / (hot_size + 200));
    for (int64_t id = 0; id < hot_count; id++)
        put(id, hot_size);
    for (int64_t id = 0; id < 2 * hot_count; id++)
        hits(id % hot_count);
    cr_assert_eq(sekali_fetch(cache, key_for(-1), NULL, take_two_seconds, NULL, &value),
                 SEKALI_MISS);

    for (int64_t i = 0; i < (int64_t)(10 * limit / (flood_size + 200)); i++) {
        if (hits(hot_count + i) || put(hot_count + i, flood_size) != SEKALI_OK)
            cr_assert_fail("flood key %ld", i);
    }
    int64_t kept = 0;
    for (int64_t id = 0; id < hot_count; id++)
        kept += hits(id);
    cr_assert_eq(kept, hot_count, "%ld of %ld", kept, hot_count);
    cr_assert(hits(-1));
    sekali_value_free(&value);
}

Test(limit, a_flood_of_tiny_values_spares_the_hot_and_the_costly)
{
    survive_a_flood(8 * KIB, 100);
}

Test(limit, a_flood_of_like_values_spares_the_hot_and_the_costly)
{
    survive_a_flood(KIB, KIB);
}

Test(limit, a_flood_of_large_values_spares_the_hot_and_the_costly)
{
    survive_a_flood(100, 300 * KIB);
}

Test(limit, a_new_hot_set_displaces_an_old_one)
{
    enum { SET = 1200, ROUNDS = 12 };
    open_store(8 * MIB);
    for (int64_t first = 0; first <= SET; first += SET) {
        int hit_count = 0;
        for (int round = 0; round < ROUNDS; round++) {
            hit_count = 0;
            for (int64_t id = first; id < first + SET; id++)
                hit_count += hits(id) || put(id, 3900) != SEKALI_OK;
        }
        cr_assert_geq(hit_count, SET * 9 / 10, "%d", hit_count);
    }
}

Test(limit, expired_entries_go_first_and_misses_say_why)
{
    enum { EACH = 700 };
    open_store(8 * MIB);
    for (int64_t id = 0; id < 2 * EACH; id++)
        put_with_ttl(id, 3900, id < EACH ? SEKALI_FOREVER : 100000);
    pass_time(100000);
    for (int64_t id = 2 * EACH; id < 3 * EACH; id++)
        put(id, 3900);
    cr_assert_gt(counter(SEKALI_EXPIRATIONS), 0);
    cr_assert_eq(counter(SEKALI_EVICTIONS), 0);

    for (int64_t id = 3 * EACH; id < 4 * EACH; id++)
        put(id, 3900);
    for (int64_t id = 0; id < 4 * EACH; id++)
        hits(id);
    /* The history is bounded, so a few are forgotten. */
    cr_assert_geq(counter(SEKALI_MISSES_EXPIRED), EACH * 8 / 10);
    cr_assert_geq(counter(SEKALI_MISSES_EVICTED), counter(SEKALI_EVICTIONS) * 8 / 10);
    cr_assert_gt(counter(SEKALI_EVICTIONS), 0);
}
