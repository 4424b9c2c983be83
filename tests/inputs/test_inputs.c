/* Found inputs through the public calls, and their stored form against any bytes. */
#include <criterion/criterion.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inputs/check.h"
#include "inputs/manifest.h"
#include "sekali.h"

enum { THREADS = 4, FILES_A_THREAD = 100, FUZZ_ROUNDS = 30000, HOUR_MS = 3600 * 1000 };

static char root[] = "/dev/shm/sekali-test-XXXXXX";
static sekali *cache;
static sekali_report report = SEKALI_REPORT_INIT;

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *position)
{
    (void)entry, (void)type, (void)position;
    return remove(path);
}

static void enter_root(void)
{
    cr_assert(mkdtemp(root) && chdir(root) == 0);
    cache = sekali_open("./store", NULL);
}

static void leave_root(void)
{
    sekali_close(cache);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

TestSuite(inputs, .init = enter_root, .fini = leave_root);

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

typedef void computation(sekali_inputs *inputs);

/* Looks the name up, and on a miss stores it with what `compute` reports. */
static sekali_result call(const char *name, computation *compute, int64_t ttl_ms,
                          sekali_inputs *enclosing)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = ttl_ms;
    policy.used_by = enclosing;
    policy.report = enclosing ? NULL : &report;
    sekali_key *key = sekali_key_new(name);
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_flight *flight;
    sekali_result result = sekali_begin(cache, key, &policy, &value, &flight);
    if (result == SEKALI_HIT) {
        cr_assert(value.size == strlen(name) && memcmp(value.data, name, value.size) == 0);
    } else {
        sekali_inputs *inputs = sekali_inputs_new(enclosing);
        compute(inputs);
        sekali_result stored = sekali_commit_with(
            flight, inputs, &(sekali_buffer){name, strlen(name)}, 1, SEKALI_TAG_RAW);
        result = stored == SEKALI_OK ? result : stored;
        sekali_inputs_free(inputs);
    }
    sekali_value_free(&value);
    sekali_key_free(key);
    return result;
}

static sekali_result outer(computation *compute)
{
    return call("outer", compute, SEKALI_FOREVER, NULL);
}

static void expect_miss_then_hit(computation *compute, const char *why)
{
    cr_assert_eq(outer(compute), SEKALI_MISS);
    cr_assert_str_eq(report.why, why);
    cr_assert_eq(outer(compute), SEKALI_HIT);
}

static void read_file_and_variable(sekali_inputs *inputs)
{
    sekali_inputs_path(inputs, SEKALI_PATH_READ, NULL, "in");
    sekali_inputs_variable(inputs, "STAGE", getenv("STAGE"));
}

Test(inputs, a_miss_names_what_changed_and_earlier_variants_stay)
{
    unsetenv("STAGE");
    expect_miss_then_hit(read_file_and_variable, "not seen before");
    write_file("in", "a");
    expect_miss_then_hit(read_file_and_variable, "in appeared");
    write_file("in", "b");
    expect_miss_then_hit(read_file_and_variable, "in changed");
    setenv("STAGE", "", 1);
    expect_miss_then_hit(read_file_and_variable, "$STAGE changed");
    unsetenv("STAGE");
    write_file("in", "a");
    cr_assert_eq(outer(read_file_and_variable), SEKALI_HIT);
}

static uint64_t entry_count(void)
{
    sekali_stats *stats;
    cr_assert_eq(sekali_stats_read(cache, NULL, &stats), SEKALI_OK);
    uint64_t count = stats->counters[SEKALI_ENTRIES];
    sekali_stats_free(stats);
    return count;
}

static void delete_outer(sekali_inputs *inputs)
{
    sekali_key *key = sekali_key_new("outer");
    read_file_and_variable(inputs);
    cr_assert_eq(sekali_delete(cache, key), SEKALI_OK);
    sekali_key_free(key);
}

Test(inputs, a_delete_drops_every_version_and_the_one_under_way)
{
    static const char *const texts[] = {"a", "b"};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 2; i++) {
            write_file("in", texts[i]);
            cr_assert_eq(outer(read_file_and_variable), SEKALI_MISS);
        }
        cr_assert_eq(entry_count(), 2);
        write_file("in", "c");
        cr_assert_eq(outer(delete_outer), SEKALI_SUPERSEDED);
        cr_assert_eq(entry_count(), 0);
    }
}

static void report_nothing(sekali_inputs *inputs)
{
    (void)inputs;
}

Test(inputs, only_a_result_without_inputs_is_served_by_try)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *plain = sekali_key_new("plain"), *found = sekali_key_new("outer");
    cr_assert_eq(call("plain", report_nothing, SEKALI_FOREVER, NULL), SEKALI_MISS);
    cr_assert_eq(outer(read_file_and_variable), SEKALI_MISS);
    cr_assert_eq(sekali_try(cache, plain, NULL, &value), SEKALI_HIT);
    cr_assert_eq(sekali_try(cache, found, NULL, &value), SEKALI_MISS);
    cr_assert_eq(sekali_explain(cache, found, NULL), SEKALI_HIT);
    cr_assert(sekali_get(cache, found, &value) == SEKALI_HIT && value.size == strlen("outer"));
    write_file("in", "a");
    cr_assert(sekali_get(cache, found, &value) == SEKALI_MISS && value.size == 0);
    sekali_value_free(&value);
    sekali_key_free(plain);
    sekali_key_free(found);
}

static void call_inner(sekali_inputs *inputs)
{
    cr_assert_gt(call("inner", read_file_and_variable, SEKALI_FOREVER, inputs), 0);
}

Test(inputs, an_enclosing_computation_inherits_from_a_miss_and_from_a_hit)
{
    write_file("in", "a");
    expect_miss_then_hit(call_inner, "not seen before");
    write_file("in", "b");
    cr_assert_eq(call("inner", read_file_and_variable, SEKALI_FOREVER, NULL), SEKALI_MISS);
    expect_miss_then_hit(call_inner, "in changed");
    write_file("in", "c");
    expect_miss_then_hit(call_inner, "in changed");
}

static void ask_server(sekali_inputs *inputs)
{
    sekali_inputs_outside(inputs, "asked a server");
}

static void call_inner_with_ttl(sekali_inputs *inputs)
{
    cr_assert_gt(call("inner", ask_server, HOUR_MS, inputs), 0);
}

static void call_inner_without_ttl(sekali_inputs *inputs)
{
    cr_assert_eq(call("inner", ask_server, SEKALI_FOREVER, inputs), SEKALI_NEEDS_TTL);
}

static int expect_an_hour_left(void *count, const sekali_entry_info *entry)
{
    cr_assert(entry->ttl_left_ms > HOUR_MS / 2 && entry->ttl_left_ms <= HOUR_MS);
    ++*(int *)count;
    return 0;
}

Test(inputs, the_outside_world_needs_a_ttl_which_is_inherited)
{
    int count = 0;
    cr_assert_eq(outer(call_inner_without_ttl), SEKALI_NEEDS_TTL);
    cr_assert_eq(outer(call_inner_with_ttl), SEKALI_MISS);
    cr_assert_eq(call("second", call_inner_with_ttl, SEKALI_FOREVER, NULL), SEKALI_MISS);
    cr_assert_eq(sekali_list_entries(cache, NULL, expect_an_hour_left, &count), SEKALI_OK);
    cr_assert_eq(count, 3);
}

static sekali_key *setting_key(void)
{
    sekali_key *key = sekali_key_new("setting");
    sekali_key_glob(key, "files", "conf/*.ini");
    return key;
}

static void get_setting(sekali_inputs *inputs)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = setting_key();
    policy.used_by = inputs;
    cr_assert_neq(sekali_get_with(cache, key, &policy, &value), SEKALI_BYPASS);
    sekali_value_free(&value);
    sekali_key_free(key);
}

Test(inputs, a_value_that_was_put_and_the_files_of_its_key_are_inputs)
{
    sekali_key *key = setting_key();
    expect_miss_then_hit(get_setting, "not seen before");
    for (const char *text = "ab"; *text; text++) {
        cr_assert_eq(sekali_put(cache, key, text, 1, NULL), SEKALI_OK);
        expect_miss_then_hit(get_setting, "a value in the namespace setting changed");
    }
    cr_assert_eq(mkdir("conf", S_IRWXU), 0);
    expect_miss_then_hit(get_setting, "conf appeared");
    write_file("conf/a.ini", "a");
    expect_miss_then_hit(get_setting, "the names in conf changed");
    write_file("conf/a.ini", "b");
    expect_miss_then_hit(get_setting, "conf/a.ini changed");
    sekali_key_free(key);
}

static void *report_files(void *inputs)
{
    static _Atomic unsigned next;
    char name[16];
    for (int i = 0; i < FILES_A_THREAD; i++) {
        snprintf(name, sizeof name, "%u", next++ % (THREADS * FILES_A_THREAD));
        sekali_inputs_path(inputs, SEKALI_PATH_READ, NULL, name);
    }
    return NULL;
}

static void report_from_threads(sekali_inputs *inputs)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, report_files, inputs), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

Test(inputs, no_report_from_many_threads_is_lost)
{
    char name[16];
    cr_assert_eq(outer(report_from_threads), SEKALI_MISS);
    for (int i = 0; i < THREADS * FILES_A_THREAD; i++) {
        snprintf(name, sizeof name, "%d", i);
        write_file(name, "");
        sekali_key *key = sekali_key_new("outer");
        cr_assert_eq(sekali_explain(cache, key, NULL), SEKALI_MISS);
        cr_assert(unlink(name) == 0 && sekali_explain(cache, key, NULL) == SEKALI_HIT);
        sekali_key_free(key);
    }
}

Test(inputs, structs_of_the_first_release_are_not_read_past_their_end)
{
    sekali_report older = SEKALI_REPORT_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    older.struct_size = offsetof(sekali_report, newest_input_ns);
    older.newest_input_ns = -1;
    policy.struct_size = offsetof(sekali_policy, used_by);
    policy.used_by = (sekali_inputs *)(uintptr_t)1;
    policy.report = &older;
    sekali_key *key = sekali_key_new("outer");
    cr_assert_eq(outer(read_file_and_variable), SEKALI_MISS);
    cr_assert_eq(sekali_explain(cache, key, &policy), SEKALI_HIT);
    cr_assert_eq(older.newest_input_ns, -1);
    sekali_key_free(key);
}

static bool any_result_holds(void *context, const unsigned char *data, size_t size)
{
    (void)context, (void)data;
    return size > 0;
}

static struct buffer sample_manifest(void)
{
    struct input_services services = {.id = &(struct key_id){.locator = 0}};
    struct buffer list = {0}, encoded = {0};
    sekali_inputs *inputs = sekali_inputs_new(NULL);
    cr_assert(mkdir("d", S_IRWXU) == 0 && symlink("d", "link") == 0);
    write_file("in", "a");
    sekali_inputs_ignore(inputs, "*.log");
    sekali_inputs_restored(inputs, "d");
    read_file_and_variable(inputs);
    sekali_inputs_path(inputs, SEKALI_PATH_LIST, NULL, "link");
    sekali_inputs_path(inputs, SEKALI_PATH_LIST, NULL, ".");
    sekali_inputs_path(inputs, SEKALI_PATH_STAT, NULL, "absent");
    cr_assert_eq(list_seal(inputs, &services, false, &list), SEKALI_OK);
    for (int i = 0; i < 2; i++)
        manifest_append(&encoded, (struct variant){0},
                        (struct items){list.data, list.data + list.size});
    sekali_inputs_free(inputs);
    free(list.data);
    return encoded;
}

/* The sanitizers judge the damaged ones. Each copy has its exact size, so they see any overrun. */
Test(inputs, any_bytes_can_be_checked)
{
    struct input_services services = {.id = &(struct key_id){.locator = 0},
                                      .result_holds = any_result_holds};
    struct buffer sample = sample_manifest();
    unsigned seed = 1, held = 0;
    for (int round = 0; round < FUZZ_ROUNDS; round++) {
        size_t size = round % 4 ? sample.size : sample.size - (size_t)rand_r(&seed) % sample.size;
        unsigned char *bytes = malloc(size);
        cr_assert(bytes);
        memcpy(bytes, sample.data, size);
        for (int flips = round % 5; flips > 0; flips--)
            bytes[(size_t)rand_r(&seed) % size] ^= (unsigned char)(1 << rand_r(&seed) % 8);
        struct manifest manifest;
        manifest_parse(&manifest, bytes, size);
        struct check check = {&services, manifest.lists, manifest.count, .covers_outside = false};
        bool holds = manifest.count > 0 && check_items(&check, manifest.lists[0]);
        cr_assert(holds || round % 5 || size < sample.size, "%s", check.why);
        held += holds;
        free(bytes);
    }
    cr_assert(held < FUZZ_ROUNDS * 3 / 4);
    free(sample.data);
}
