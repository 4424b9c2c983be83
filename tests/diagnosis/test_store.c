/* The diagnosis of a real store, through sekali.h alone. */
#include "sekali.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char directory[] = "/dev/shm/sekali-test-XXXXXX";
static sekali *cache;
static sekali_key *key;
static sekali_value value = SEKALI_VALUE_INIT;
static sekali_policy policy = SEKALI_POLICY_INIT;
static size_t result_size = sizeof(int64_t);

static char found[4096];
static double hit_ratio_without;

static void open_store(void)
{
    cr_assert_not_null(mkdtemp(directory));
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = SEKALI_SMALLEST_STORE;
    cache = sekali_open(directory, &options);
    cr_assert_eq(sekali_status(cache), SEKALI_OK);
    key = sekali_key_new("test");
}

static int remove_path(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_store(void)
{
    sekali_value_free(&value);
    sekali_key_free(key);
    sekali_close(cache);
    nftw(directory, remove_path, 4, FTW_DEPTH | FTW_PHYS);
}

TestSuite(store, .init = open_store, .fini = remove_store);

static int describe(void *context, const sekali_finding *finding)
{
    fprintf(context, "%s:", finding->kind);
    for (size_t i = 0; i < finding->field_count; i++)
        fprintf(context, " %s", finding->fields[i]);
    hit_ratio_without = finding->hit_ratio_without;
    return 0;
}

static void assert_findings(const char *name_space, const char *expected)
{
    found[0] = '\0';
    FILE *text = fmemopen(found, sizeof found, "w");
    cr_assert_eq(sekali_list_findings(cache, name_space, describe, text), SEKALI_OK);
    fclose(text);
    cr_assert_str_eq(found, expected, "found \"%s\", not \"%s\"", found, expected);
}

static int compute(void *result, sekali_value *out)
{
    while (out->size < result_size)
        if (sekali_value_append(out, result, sizeof(int64_t)) != SEKALI_OK)
            return 1;
    return 0;
}

static void set_item(const char *name_space, int64_t item)
{
    sekali_key_reset(key, name_space);
    sekali_key_int(key, "item", item);
}

static sekali_result fetch(int64_t result)
{
    return sekali_fetch(cache, key, &policy, compute, &result, &value);
}

static int64_t set_counter_request(const char *name_space, int64_t site, int64_t number)
{
    const int64_t image = (number - (number + 1) / 5) * 10 + site;
    set_item(name_space, image);
    sekali_key_int(key, "mouse_x", number * 7 % 1920);
    sekali_key_int(key, "mouse_y", number * 13 % 1080);
    return image;
}

Test(store, four_processes_share_one_diagnosis)
{
    for (int site = 0; site < 4; site++)
        if (fork() == 0) {
            for (int i = 0; i < 500; i++)
                fetch(set_counter_request("counter", site, i));
            _exit(0);
        }
    for (int site = 0, status; site < 4; site++)
        cr_assert(wait(&status) > 0 && status == 0);
    assert_findings(NULL, "needless_field: mouse_x mouse_y");
    cr_assert_float_eq(hit_ratio_without, 0.2, 0.05);

    cr_assert_eq(sekali_stats_reset(cache, NULL), SEKALI_OK);
    assert_findings(NULL, "");
}

Test(store, get_and_put_are_diagnosed)
{
    for (int i = 0; i < 2000; i++) {
        const int64_t image = set_counter_request("counter", 0, i);
        cr_assert_eq(sekali_get(cache, key, &value), SEKALI_MISS);
        cr_assert_eq(sekali_put(cache, key, &image, sizeof image, NULL), SEKALI_OK);
    }
    assert_findings(NULL, "needless_field: mouse_x mouse_y");
    cr_assert_float_eq(hit_ratio_without, 0.2, 0.05);
}

Test(store, one_namespace_in_200_is_to_blame)
{
    for (int i = 0; i < 1000; i++) {
        for (int other = 0; other < 199; other++) {
            char name_space[16];
            (void)snprintf(name_space, sizeof name_space, "other%d", other);
            set_item(name_space, i % 20);
            fetch(i % 20);
        }
        fetch(set_counter_request("counter", 0, i));
    }
    assert_findings(NULL, "needless_field: mouse_x mouse_y");
    assert_findings("other7", "");
}

Test(store, keys_that_never_come_back)
{
    for (int i = 0; i < 2000; i++) {
        set_item("test", i);
        fetch(i);
    }
    assert_findings(NULL, "unique_field: item");
}

Test(store, a_working_set_larger_than_the_store)
{
    result_size = 32 << 10;
    for (int i = 0; i < 2000; i++) {
        set_item("test", i % 400);
        fetch(i % 400);
    }
    assert_findings(NULL, "too_small:");
}

Test(store, values_that_expire_at_once)
{
    policy.ttl_ms = 0;
    for (int i = 0; i < 200; i++) {
        set_item("test", i % 10);
        fetch(i);
    }
    assert_findings(NULL, "ttl_too_short:");
}

Test(store, values_that_are_too_large)
{
    result_size = sekali_max_value_size(cache) + 1;
    for (int i = 0; i < 10; i++) {
        set_item("test", 0);
        fetch(0);
    }
    assert_findings(NULL, "bypassing:");
}

Test(store, only_a_verified_hit_without_a_ttl_is_impure)
{
    set_item("test", 0);
    policy.verify = 1;
    for (int64_t i = 0; i < 100; i++) {
        cr_assert_eq(sekali_put(cache, key, &i, sizeof i, NULL), SEKALI_OK);
        fetch(i);
        cr_assert_eq(sekali_delete(cache, key), SEKALI_OK);
        fetch(-i);
    }
    set_item("test", 1);
    policy.ttl_ms = 3600 * 1000;
    fetch(1);
    fetch(2);
    assert_findings(NULL, "");

    set_item("test", 2);
    policy.ttl_ms = SEKALI_FOREVER;
    fetch(1);
    fetch(2);
    assert_findings(NULL, "impure:");

    policy.verify = 0;
    sekali_key_int(key, "forgotten", 1);
    for (int i = 0; i <= 10000; i++)
        fetch(2);
    assert_findings(NULL, "");
}

Test(store, a_miss_names_the_field_that_changed)
{
    sekali_report report = SEKALI_REPORT_INIT;
    policy.report = &report;
    for (int content = 0; content < 2; content++) {
        set_item("test", 0);
        sekali_key_int(key, "orders.csv", content);
        cr_assert_eq(fetch(content), SEKALI_MISS);
    }
    cr_assert_str_eq(report.why, "orders.csv changed");
}

Test(store, puts_and_gets_of_two_types)
{
    for (int i = 0; i < 10; i++) {
        set_item("test", i);
        cr_assert_eq(sekali_put(cache, key, &i, sizeof i, NULL), SEKALI_OK);
    }
    for (int i = 0; i < 2000; i++) {
        sekali_key_reset(key, "test");
        sekali_key_strn(key, "item", &"0123456789"[i % 10], 1);
        cr_assert_eq(sekali_get(cache, key, &value), SEKALI_MISS);
    }
    assert_findings(NULL, "never_hits: item");
}

Test(store, waits_that_run_out)
{
    sekali_flight *owner, *late;
    int began[2], done[2];
    char byte;
    set_item("test", 0);
    cr_assert(pipe(began) == 0 && pipe(done) == 0);
    if (fork() == 0) {
        close(done[1]);
        sekali_begin(cache, key, NULL, &value, &owner);
        _exit(write(began[1], "", 1) + read(done[0], &byte, 1) != 1);
    }
    cr_assert_eq(read(began[0], &byte, 1), 1);
    sekali_report report = SEKALI_REPORT_INIT;
    policy.report = &report;
    policy.wait_ms = 1;
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(sekali_begin(cache, key, &policy, &value, &late), SEKALI_MISS);
        cr_assert(strstr(report.why, "ran out"), "%s", report.why);
        sekali_abandon(late);
    }
    close(done[1]);
    wait(NULL);
    assert_findings(NULL, "waits_run_out:");
}

Test(store, expired_entries_are_weighed)
{
    enum { ENTRIES = 10000, FOOTPRINT = 96 + sizeof(int64_t) };
    uint64_t bytes;
    for (int64_t i = 0; i < ENTRIES; i++) {
        set_item("test", i);
        fetch(i);
    }
    cr_assert(sekali_expired_bytes(cache, NULL, &bytes) == SEKALI_OK && bytes == 0);
    /* A stale period keeps writers from removing them. */
    policy.ttl_ms = 0;
    policy.stale_ms = 3600 * 1000;
    for (int64_t i = 0; i < ENTRIES / 2; i++) {
        set_item("brief", i);
        fetch(i);
    }
    cr_assert_eq(sekali_expired_bytes(cache, NULL, &bytes), SEKALI_OK);
    cr_assert_float_eq((double)bytes / FOOTPRINT / ENTRIES, 0.5, 0.1);
    cr_assert(sekali_expired_bytes(cache, "test", &bytes) == SEKALI_OK && bytes == 0);
}

static bool has_row(const char *name_space)
{
    sekali_stats *stats;
    cr_assert_eq(sekali_stats_read(cache, name_space, &stats), SEKALI_OK);
    const bool has = stats->namespace_count > 0;
    sekali_stats_free(stats);
    return has;
}

Test(store, an_idle_empty_namespace_makes_room)
{
    for (int i = 0; i < SEKALI_MAX_NAMESPACES; i++) {
        char name_space[16];
        (void)snprintf(name_space, sizeof name_space, "old%d", i);
        set_item(name_space, 0);
        fetch(0);
    }
    set_item("late", 0);
    fetch(0);
    cr_assert_not(has_row("late"));
    cr_assert_eq(sekali_clear(cache, "old7"), SEKALI_OK);
    for (int tries = 1; tries < 200 && !has_row("late"); tries++) {
        usleep(50 * 1000);
        set_item("late", tries);
        fetch(tries);
    }
    cr_assert(has_row("late") && !has_row("old7") && has_row("old8"));

    /* The entry from its time in the pool is still its own. */
    set_item("late", 0);
    cr_assert_eq(fetch(0), SEKALI_HIT);
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.name_space = "late";
    options.flags = SEKALI_PRUNE_ALL;
    cr_assert_eq(sekali_prune(cache, &options, NULL), SEKALI_OK);
    cr_assert_eq(fetch(0), SEKALI_MISS);
}

static int find_costly_miss(void *unused, const sekali_miss_info *miss)
{
    (void)unused;
    return miss->compute_seconds >= 0.1 && strstr(miss->why, "not stored: no reason to");
}

Test(store, a_costly_miss_is_listed_in_the_midst_of_a_flood)
{
    sekali_flight *flight = NULL;
    for (int i = 0; i < 20000; i++) {
        set_item("test", i);
        if (i == 5000)
            sekali_begin(cache, key, NULL, &value, &flight);
        else
            sekali_get(cache, key, &value);
        if (i == 10000) {
            usleep(100 * 1000);
            sekali_flight_note(flight, "no reason to");
            sekali_decline(flight, SEKALI_OK);
        }
    }
    cr_assert_eq(sekali_list_misses(cache, NULL, find_costly_miss, NULL), SEKALI_INTERRUPTED);
}
