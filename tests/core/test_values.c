/* Get, put, delete, TTLs and counters. */
#include "../faults/support/sanitizers.h"
#include "support.h"
#include "system/huge_pages.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MINUTE_MS INT64_C(60000)

TestSuite(values, .init = open_default_store, .fini = remove_store, .timeout = 120);

Test(values, put_get_replace_delete)
{
    cr_assert_not(hits(1));
    cr_assert_eq(put(1, 10), SEKALI_OK);
    cr_assert(hits(1));
    cr_assert_not(hits(2));
    cr_assert_eq(put(1, 5000), SEKALI_OK);
    cr_assert(hits(1));
    cr_assert_eq(counter(SEKALI_ENTRIES), 1);
    cr_assert_eq(counter(SEKALI_VALUE_BYTES), 5000);
    cr_assert_eq(sekali_delete(cache, key_for(1)), SEKALI_OK);
    cr_assert_not(hits(1));
    cr_assert_eq(sekali_delete(cache, key_for(1)), SEKALI_OK);
    cr_assert_eq(counter(SEKALI_ENTRIES), 0);
    cr_assert_eq(counter(SEKALI_HITS), 2);
    cr_assert_eq(counter(SEKALI_MISSES_UNIQUE), 2);
    cr_assert_eq(counter(SEKALI_MISSES_OTHER), 1);
    cr_assert_eq(counter(SEKALI_LOOKUPS), 5);
}

Test(values, every_size_up_to_three_pages_comes_back_whole)
{
    sekali_value value = SEKALI_VALUE_INIT;
    for (size_t size = 0; size < 12500; size++) {
        cr_assert_eq(put(1, size), SEKALI_OK);
        /* The second read goes by the address that the first one left. */
        for (int read = 0; read < 2; read++) {
            if (sekali_get(cache, key_for(1), &value) != SEKALI_HIT || value.size != size ||
                (size > 0 && memcmp(value.data, bytes_for(1, size), size) != 0))
                cr_assert_fail("size %zu", size);
        }
    }
    sekali_value_free(&value);
}

Test(values, the_tag_is_kept)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_value value = SEKALI_VALUE_INIT;
    policy.tag = SEKALI_TAG_PHP;
    cr_assert_eq(sekali_put(cache, key_for(1), "N;", 2, &policy), SEKALI_OK);
    cr_assert_eq(sekali_get(cache, key_for(1), &value), SEKALI_HIT);
    cr_assert_eq(value.tag, SEKALI_TAG_PHP);
    sekali_value_free(&value);
}

Test(values, an_entry_is_within_both_ttls)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    put(1, 10);
    put_with_ttl(2, 10, 90 * MINUTE_MS);
    pass_time(60 * MINUTE_MS);
    cr_assert(hits(1) && hits(2));
    policy.ttl_ms = 5 * MINUTE_MS;
    cr_assert_not(hits_with(1, &policy));
    pass_time(30 * MINUTE_MS);
    policy.ttl_ms = 120 * MINUTE_MS;
    cr_assert(hits_with(1, &policy));
    cr_assert_not(hits_with(2, &policy));
    cr_assert_eq(counter(SEKALI_MISSES_EXPIRED), 2);
}

Test(values, a_ttl_ends_on_its_millisecond)
{
    freeze_time();
    put_with_ttl(1, 10, 1000);
    put_with_ttl(2, 10, 0);
    cr_assert_not(hits(2));
    pass_time(999);
    cr_assert(hits(1));
    pass_time(1);
    cr_assert_not(hits(1));
}

Test(values, setting_the_clock_back_does_not_lengthen_a_ttl)
{
    put_with_ttl(1, 10, 5 * MINUTE_MS);
    set_wall_clock_by(-60 * MINUTE_MS);
    pass_time(6 * MINUTE_MS);
    cr_assert_not(hits(1));
    pass_time(55 * MINUTE_MS);
    cr_assert_not(hits(1));
}

Test(values, a_key_with_an_error_bypasses)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *twice = key_for(1);
    sekali_key_int(twice, "id", 2);
    cr_assert_eq(sekali_put(cache, twice, "x", 1, NULL), SEKALI_INVALID);
    cr_assert_eq(sekali_get(cache, twice, &value), SEKALI_BYPASS);
    cr_assert_eq(counter(SEKALI_BYPASSED), 2);
    cr_assert_eq(counter(SEKALI_LOOKUPS), 0);
}

Test(values, try_and_explain_count_no_miss)
{
    sekali_report report = SEKALI_REPORT_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_value value = SEKALI_VALUE_INIT;
    policy.report = &report;
    put_with_ttl(1, 10, MINUTE_MS);
    cr_assert_eq(sekali_explain(cache, key_for(1), &policy), SEKALI_HIT);
    pass_time(MINUTE_MS);
    cr_assert_eq(sekali_explain(cache, key_for(1), &policy), SEKALI_MISS);
    cr_assert_str_eq(report.why, "expired");
    cr_assert_eq(sekali_try(cache, key_for(2), NULL, &value), SEKALI_MISS);
    cr_assert_eq(counter(SEKALI_LOOKUPS), 0);
    cr_assert_not(hits(2));
    cr_assert_eq(counter(SEKALI_MISSES_UNIQUE), 1);
}

static int hit_under_seccomp(int unused)
{
    (void)unused;
    freeze_time();
    bool all = true;
    /* Copying to the local table may allocate, so that is done first. */
    for (int i = 0; i < 3 * 103; i++)
        all = all && hits(1 + i % 103);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    for (int i = 0; i < 100; i++)
        all = all && hits(1) && hits(2) && hits(3) && hits(4 + i);
    return (int)syscall(SYS_exit, !all);
}

/* In strict mode, any system call but read, write and exit kills the child. */
Test(values, a_hit_of_up_to_64_kib_makes_no_system_call)
{
    put(1, 100);
    put(2, 5000);
    put(3, 64 * KIB);
    for (int i = 0; i < 100; i++)
        put_with_ttl(4 + i, 100, MINUTE_MS);
    cr_assert_eq(wait_for_exit(spawn(hit_under_seccomp, 0)), 0);
}

static bool kernel_makes_huge_pages(void)
{
    enum { COLLAPSE = 25 };
    int fd = memfd_create("probe", 0);
    cr_assert(write(fd, "x", 1) == 1 && ftruncate(fd, HUGE_PAGE_BYTES) == 0);
    void *start = huge_pages_map(HUGE_PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    bool does = madvise(start, HUGE_PAGE_BYTES, COLLAPSE) == 0;
    munmap(start, HUGE_PAGE_BYTES);
    close(fd);
    return does;
}

static long page_faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

Test(values, a_new_handle_on_a_large_store_takes_few_page_faults)
{
    enum { KEYS = 6000, SIZE = 16 * KIB, SMALL_FAULT_BYTES = 64 * KIB };
    if (SANITIZED)
        cr_skip_test("a sanitizer's shadow memory takes faults too");
    if (!kernel_makes_huge_pages())
        cr_skip_test("this kernel makes no huge pages in RAM files");
    for (int64_t id = 0; id < KEYS; id++)
        cr_assert_eq(put(id, SIZE), SEKALI_OK);
    sekali_close(cache);
    cache = sekali_open(store_path, NULL);
    sekali_value value = SEKALI_VALUE_INIT;
    long before = page_faults();
    for (int64_t id = 0; id < KEYS; id++)
        cr_assert_eq(sekali_get(cache, key_for(id), &value), SEKALI_HIT);
    cr_assert_lt(page_faults() - before, (long)KEYS * SIZE / SMALL_FAULT_BYTES / 2);
    sekali_value_free(&value);
}

enum { LOOKUPS_EACH = 20000 };

static void *look_up_many(void *number)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("test");
    for (int64_t i = 0; i < LOOKUPS_EACH; i++) {
        sekali_key_reset(key, "test");
        sekali_key_int(key, "id", i % 2 ? 1 : -1 - i - (intptr_t)number * LOOKUPS_EACH);
        sekali_get(cache, key, &value);
    }
    sekali_key_free(key);
    sekali_value_free(&value);
    return NULL;
}

static int look_up_on_two_threads(int number)
{
    pthread_t other;
    pthread_create(&other, NULL, look_up_many, (void *)(intptr_t)(2 * number));
    look_up_many((void *)(intptr_t)(2 * number + 1));
    return pthread_join(other, NULL);
}

Test(values, counters_are_exact_under_concurrency)
{
    put(1, 100);
    run_children(4, look_up_on_two_threads);
    cr_assert_eq(counter(SEKALI_HITS), 4 * LOOKUPS_EACH);
    cr_assert_eq(counter(SEKALI_MISSES), 4 * LOOKUPS_EACH);
}

Test(values, namespaces_past_the_limit_still_cache_and_are_pooled)
{
    enum { EXTRA = 20 };
    sekali_value value = SEKALI_VALUE_INIT;
    char name[300];
    for (int i = 0; i < SEKALI_MAX_NAMESPACES + EXTRA; i++) {
        snprintf(name, sizeof name, "%0200d", i);
        cr_assert_eq(sekali_put(cache, key_in(name, 1), name, 200, NULL), SEKALI_OK);
        cr_assert_eq(sekali_get(cache, key_in(name, 1), &value), SEKALI_HIT);
        cr_assert_arr_eq(value.data, name, 200);
    }
    sekali_stats *stats;
    cr_assert_eq(sekali_stats_read(cache, NULL, &stats), SEKALI_OK);
    cr_assert_eq(stats->namespace_count, SEKALI_MAX_NAMESPACES + 1);
    cr_assert_str_eq(stats->namespaces[0].name, SEKALI_POOLED_NAMESPACE);
    cr_assert_eq(stats->namespaces[0].counters[SEKALI_HITS], EXTRA);
    for (size_t i = 1; i < stats->namespace_count; i++)
        cr_assert_str_neq(stats->namespaces[i].name, stats->namespaces[i - 1].name);

    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.name_space = name;
    cr_assert_eq(sekali_prune(cache, &options, NULL), SEKALI_INVALID);
    sekali_stats_free(stats);
    sekali_value_free(&value);
}

Test(values, a_reset_keeps_the_entries)
{
    put(1, 10);
    cr_assert(hits(1));
    cr_assert_eq(sekali_stats_reset(cache, NULL), SEKALI_OK);
    cr_assert_eq(counter(SEKALI_HITS), 0);
    cr_assert_eq(counter(SEKALI_ENTRIES), 1);
}

Test(values, every_counter_is_described)
{
    for (int i = 0; i < SEKALI_COUNTER_COUNT; i++) {
        const sekali_counter_info *info = sekali_counter_describe((sekali_counter)i);
        cr_assert(info->name && info->help && info->parent < i);
    }
    cr_assert_null(sekali_counter_describe(SEKALI_COUNTER_COUNT));
}
