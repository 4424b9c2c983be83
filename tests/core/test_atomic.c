/* Counters, locks, touch and remove. */
#include "support.h"

#include <string.h>

static sekali_policy policy = SEKALI_POLICY_INIT;
static atomic_long *total;

static void set_up(void)
{
    open_store(8 * MIB);
    total = shared_memory(sizeof *total);
}

TestSuite(atomic, .init = set_up, .fini = remove_store, .timeout = 240);

static int64_t increment(int64_t id, int64_t by)
{
    int64_t sum = 0;
    cr_assert_eq(sekali_increment(cache, key_for(id), by, &policy, &sum), SEKALI_OK);
    return sum;
}

static int64_t ttl_left(int64_t id)
{
    int64_t left_ms = -1;
    sekali_ttl(cache, key_for(id), NULL, &left_ms);
    return left_ms;
}

enum { WORKERS = 16, INCREMENTS = 10000 };

static int count_up(int unused)
{
    (void)unused;
    for (int done = 0; done < INCREMENTS; done++) {
        int64_t sum;
        if (sekali_increment(cache, key_for(1), 1, NULL, &sum) != SEKALI_OK)
            return 1;
        *total += sum;
    }
    return 0;
}

Test(atomic, each_increment_counts_once_and_gets_a_sum_of_its_own)
{
    const long all = (long)WORKERS * INCREMENTS;
    run_children(WORKERS, count_up);
    cr_assert_eq(increment(1, 0), all);
    cr_assert_eq(*total, all * (all + 1) / 2);
    cr_assert(counter(SEKALI_ENTRIES) == 1 && counter(SEKALI_VALUE_BYTES) == strlen("160000"));
}

Test(atomic, a_counter_keeps_its_first_ttl)
{
    freeze_time();
    policy.ttl_ms = 1000;
    cr_assert_eq(increment(1, 5), 5);
    pass_time(600);
    policy.ttl_ms = 5000;
    cr_assert_eq(increment(1, -7), -2);
    cr_assert_eq(ttl_left(1), 400);
    pass_time(400);
    cr_assert_eq(ttl_left(1), -1);
    cr_assert_eq(increment(1, 1), 1);
    cr_assert_eq(ttl_left(1), 5000);
}

Test(atomic, only_an_integer_is_incremented)
{
    static const char *const others[] = {"",
                                         "1.5",
                                         " 1",
                                         "+1",
                                         "01",
                                         "-0",
                                         "1\n",
                                         "x",
                                         "9223372036854775807",
                                         "99999999999999999999"};
    sekali_value value = SEKALI_VALUE_INIT;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        sekali_put(cache, key_for(1), others[i], strlen(others[i]), NULL);
        cr_assert_eq(sekali_increment(cache, key_for(1), 1, NULL, NULL), SEKALI_NOT_A_COUNTER);
        cr_assert(sekali_get(cache, key_for(1), &value) == SEKALI_HIT &&
                  value.size == strlen(others[i]));
    }
    sekali_put(cache, key_for(1), "-41", 3, NULL);
    cr_assert_eq(increment(1, -1), -42);
    cr_assert_eq(sekali_get(cache, key_for(1), &value), SEKALI_HIT);
    cr_assert(value.tag == SEKALI_TAG_INTEGER && value.size == 3 && !memcmp(value.data, "-42", 3));
    policy.flags = SEKALI_EXISTING;
    cr_assert_eq(sekali_increment(cache, key_for(2), 1, &policy, NULL), SEKALI_MISS);
    sekali_value_free(&value);
}

static int take_turns(int number)
{
    sekali_buffer owner = {&number, sizeof number};
    for (int turns = 0; turns < 300;) {
        if (sekali_add(cache, key_for(1), owner.data, owner.size, NULL) != SEKALI_OK) {
            if (sekali_remove(cache, key_for(1), &owner, NULL) != SEKALI_MISS)
                return 1;
            pause_briefly();
            continue;
        }
        bool is_alone = ++*total == 1;
        put(2, 100);
        --*total;
        if (!is_alone || sekali_remove(cache, key_for(1), &owner, NULL) != SEKALI_HIT)
            return 2;
        turns++;
    }
    return 0;
}

Test(atomic, add_and_remove_make_a_lock)
{
    run_children(6, take_turns);
}

Test(atomic, add_replaces_only_what_cannot_be_served)
{
    for (size_t size = 10; size < MIB; size *= 100) {
        policy.ttl_ms = 1000;
        cr_assert_eq(sekali_add(cache, key_for(1), bytes_for(1, size), size, &policy), SEKALI_OK);
        cr_assert_eq(sekali_add(cache, key_for(1), "other", 5, NULL), SEKALI_HIT);
        cr_assert(hits(1));
        if (size == 1000)
            sekali_clear(cache, "test");
        else
            pass_time(1000);
    }
    cr_assert_eq(sekali_remove(cache, key_for(1), NULL, NULL), SEKALI_MISS);
    put(1, 10);
    cr_assert_eq(sekali_remove(cache, key_for(1), NULL, NULL), SEKALI_HIT);
    cr_assert_eq(sekali_remove(cache, key_for(1), NULL, NULL), SEKALI_MISS);
}

Test(atomic, touch_gives_a_new_ttl_to_a_value_of_any_size)
{
    freeze_time();
    for (size_t size = 0; size < 2 * MIB; size = 4 * size + 1) {
        put_with_ttl(1, size, 1000);
        pass_time(900);
        policy.ttl_ms = 2000;
        cr_assert_eq(sekali_touch(cache, key_for(1), &policy), SEKALI_HIT);
        pass_time(1999);
        cr_assert_eq(sekali_prune(cache, NULL, NULL), SEKALI_OK);
        cr_assert(hits(1) && ttl_left(1) == 1 && counter(SEKALI_VALUE_BYTES) == size);
        pass_time(1);
        cr_assert_eq(sekali_touch(cache, key_for(1), NULL), SEKALI_MISS);
    }
    put_with_ttl(1, 10, 1000);
    cr_assert(sekali_touch(cache, key_for(1), NULL) == SEKALI_HIT && ttl_left(1) == SEKALI_FOREVER);
}

Test(atomic, pinned_entries_outlast_any_pressure_within_their_share)
{
    int64_t pinned = 0;
    policy.ttl_ms = 100000;
    while (sekali_increment(cache, key_for(pinned), 1, &policy, NULL) == SEKALI_OK)
        pinned++;
    cr_assert_eq(sekali_add(cache, key_for(-1), "x", 1, NULL), SEKALI_PINNED_FULL);
    cr_assert(pinned > 9000 && pinned <= (int64_t)(MIB / 100), "%ld", pinned);
    for (int64_t id = pinned; id < pinned + 40000; id++) {
        cr_assert_eq(put(id, id % 5000 ? 1000 : 4 * MIB), SEKALI_OK);
        hits(id);
    }
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.to_size = 0;
    cr_assert_eq(sekali_prune(cache, &options, NULL), SEKALI_OK);
    for (int64_t id = 0; id < pinned; id++)
        cr_assert_eq(increment(id, 1), 2);

    policy.flags = SEKALI_EVICTABLE;
    cr_assert_eq(sekali_add(cache, key_for(-1), "x", 1, &policy), SEKALI_OK);
    pass_time(100000);
    cr_assert_eq(sekali_add(cache, key_for(-2), "x", 1, NULL), SEKALI_OK);
}

Test(atomic, a_resize_that_pinned_entries_stopped_does_not_fail_the_next_one)
{
    cr_assert_eq(sekali_resize(cache, 64 * MIB), SEKALI_OK);
    for (int64_t id = 0; id < 200; id++)
        cr_assert_eq(sekali_add(cache, key_for(id), bytes_for(id, 30 * KIB), 30 * KIB, NULL),
                     SEKALI_OK);
    cr_assert_eq(sekali_resize(cache, 4 * MIB), SEKALI_PINNED_FULL);
    cr_assert_eq(sekali_resize(cache, 32 * MIB), SEKALI_OK);
    for (int64_t id = 0; id < 200; id++)
        cr_assert(hits(id));
}
