/* The size limit, and what eviction keeps. */
#include "support.h"

#include <math.h>
#include <sys/wait.h>

TestSuite(limit, .fini = remove_store, .timeout = 240);

static uint64_t limit;

/* As likely in each power of ten. */
static size_t size_between(uint64_t *random, size_t least, size_t most)
{
    double share = (double)next_random(random) / 0x1p64;
    return (size_t)((double)least * pow((double)most / (double)least, share));
}

static int write_a_quarter_of_50_limits(int number)
{
    uint64_t random = number;
    int64_t id = (int64_t)number << 32;
    for (uint64_t written = 0; written < limit * 50 / 4; id++) {
        size_t size = size_between(&random, 100, limit / 4);
        sekali_result result = put(id, size);
        if (result != SEKALI_OK)
            return -result;
        written += size;
        hits(id - (int64_t)(next_random(&random) % 8));
        if (store_du() > limit)
            return 100;
    }
    return 0;
}

Test(limit, the_smallest_store_takes_fifty_times_its_limit)
{
    open_store(limit = 4 * MIB);
    run_children(4, write_a_quarter_of_50_limits);
}

Test(limit, a_larger_store_takes_fifty_times_its_limit)
{
    open_store(limit = 32 * MIB);
    run_children(4, write_a_quarter_of_50_limits);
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
            cr_assert_geq(counter(SEKALI_VALUE_BYTES), limit * 6 / 10);
    }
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
