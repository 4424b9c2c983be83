/* The local table changes nothing but speed. A keeper shows which hits came from it. */
#include "support.h"

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HITS_TO_KEEP = 4, SIZE = 100 };

static sekali_value value = SEKALI_VALUE_INIT;
static sekali_policy keeping;
static sekali_keeper keeper;
static size_t kept_count;

static void *keep(void *context, const sekali_value *given, size_t *bytes)
{
    (void)context;
    sekali_value *copy = calloc(1, sizeof *copy);
    sekali_value_append(copy, given->data, given->size);
    *bytes = sizeof *copy + given->size;
    kept_count++;
    return copy;
}

static void release(void *kept)
{
    sekali_value_free(kept);
    free(kept);
    kept_count--;
}

static void set_up(void)
{
    open_store(1024 * MIB);
    keeper = (sekali_keeper){.keep = keep, .release = release};
    keeping = (sekali_policy)SEKALI_POLICY_INIT;
    keeping.keeper = &keeper;
}

static void tear_down(void)
{
    sekali_keeper_clear(&keeper);
    cr_assert_eq(kept_count, 0);
    remove_store();
}

TestSuite(local, .init = set_up, .fini = tear_down, .timeout = 240);

/* NULL on a miss. */
static const sekali_value *look_up(sekali_key *key)
{
    if (sekali_get_with(cache, key, &keeping, &value) != SEKALI_HIT)
        return NULL;
    return keeper.found ? keeper.found : &value;
}

static void make_hot(sekali_key *key)
{
    for (int i = 0; i < HITS_TO_KEEP; i++)
        cr_assert(look_up(key));
    cr_assert(keeper.found && value.size == 0);
}

static bool gives(sekali_key *key, const char *text)
{
    const sekali_value *found = look_up(key);
    return found && found->size == strlen(text) && memcmp(found->data, text, found->size) == 0;
}

/* Every alias has one hash, so only their bytes tell them apart. */
static sekali_alias alias_of(const char *text)
{
    return (sekali_alias){text, strlen(text), 7};
}

static void make_recallable(sekali_key *key, sekali_alias alias)
{
    keeping.alias = &alias;
    make_hot(key);
    keeping.alias = NULL;
}

static const sekali_value *recall(const char *text, int64_t ttl_ms)
{
    sekali_alias alias = alias_of(text);
    return sekali_recall(cache, &keeper, &alias, ttl_ms);
}

Test(local, only_what_repeats_is_kept)
{
    for (int64_t id = 0; id < 1000; id++) {
        put(id, SIZE);
        cr_assert(look_up(key_for(id)));
    }
    for (int i = 0; i < 1000; i++) {
        put(0, SIZE + (size_t)i);
        cr_assert(look_up(key_for(0)));
    }
    cr_assert_eq(kept_count, 0);
    for (int64_t id = 0; id < 1000; id++)
        make_hot(key_for(id));
    cr_assert_eq(kept_count, 1000);
    cr_assert_eq(counter(SEKALI_HITS), 2000 + 1000 * HITS_TO_KEEP);
}

static sekali_key *tagged_key(void)
{
    sekali_key *key = key_for(1);
    sekali_key_tag(key, "tag", 3);
    return key;
}

enum { BY_PUT, BY_DELETE, BY_CLEAR, BY_TAG, BY_PRUNE, BY_TOUCH, BY_INCREMENT, WAYS };

static int end_the_value(int way)
{
    sekali_policy expired = SEKALI_POLICY_INIT;
    sekali_prune_options old = SEKALI_PRUNE_OPTIONS_INIT;
    expired.ttl_ms = old.older_than_ms = 0;
    return (way == BY_PUT      ? sekali_put(cache, key_for(1), "8", 1, NULL)
            : way == BY_DELETE ? sekali_delete(cache, key_for(1))
            : way == BY_CLEAR  ? sekali_clear(cache, "test")
            : way == BY_TAG    ? sekali_invalidate(cache, "tag", 3)
            : way == BY_PRUNE  ? sekali_prune(cache, &old, NULL)
            : way == BY_TOUCH  ? sekali_touch(cache, key_for(1), &expired)
                               : sekali_increment(cache, key_for(1), 1, NULL, NULL)) < 0;
}

Test(local, what_another_process_does_is_seen_at_once)
{
    for (int way = 0; way < WAYS; way++) {
        cr_assert_eq(sekali_put(cache, tagged_key(), "7", 1, NULL), SEKALI_OK);
        make_hot(key_for(1));
        cr_assert(gives(key_for(1), "7"));
        usleep(2000);
        cr_assert_eq(wait_for_exit(spawn(end_the_value, way)), 0);
        bool is_replaced = way == BY_PUT || way == BY_INCREMENT;
        cr_assert(is_replaced ? gives(key_for(1), "8") : !look_up(key_for(1)), "way %d", way);
    }
}

Test(local, both_ttls_are_checked)
{
    put_with_ttl(1, SIZE, 60000);
    make_hot(key_for(1));
    pass_time(30000);
    keeping.ttl_ms = 20000;
    cr_assert_not(look_up(key_for(1)));
    keeping.ttl_ms = SEKALI_FOREVER;
    cr_assert(look_up(key_for(1)) && keeper.found);
    pass_time(30000);
    cr_assert_not(look_up(key_for(1)));
    keeping.stale_ms = 10000;
    cr_assert(look_up(key_for(1)) == &value && value.size == SIZE);
}

Test(local, a_file_field_is_checked)
{
    char path[] = "/tmp/sekali-local-XXXXXX";
    int file = mkstemp(path);
    sekali_key *key = key_for(1);
    sekali_key_file(key, "file", path);
    cr_assert_eq(sekali_put(cache, key, "empty", 5, NULL), SEKALI_OK);
    make_recallable(key, alias_of("file"));
    cr_assert_not(recall("file", SEKALI_FOREVER));
    cr_assert_eq(write(file, "x", 1), 1);
    cr_assert_not(look_up(key));
    close(file);
    unlink(path);
}

Test(local, a_found_input_is_checked)
{
    sekali_flight *flight;
    sekali_inputs *inputs = sekali_inputs_new(NULL);
    cr_assert_eq(sekali_begin(cache, key_for(1), NULL, &value, &flight), SEKALI_MISS);
    sekali_inputs_variable(inputs, "SEKALI_TEST_COLOUR", NULL);
    cr_assert_eq(sekali_commit_with(flight, inputs, &(sekali_buffer){"none", 4}, 1, SEKALI_TAG_RAW),
                 SEKALI_OK);
    sekali_inputs_free(inputs);
    make_recallable(key_for(1), alias_of("found"));
    cr_assert(gives(key_for(1), "none") && !recall("found", SEKALI_FOREVER));
    setenv("SEKALI_TEST_COLOUR", "red", 1);
    cr_assert_not(look_up(key_for(1)));
}

Test(local, an_enclosing_computation_learns_of_the_hit)
{
    sekali_flight *flight;
    sekali_put(cache, tagged_key(), "7", 1, NULL);
    make_hot(key_for(1));
    cr_assert_eq(sekali_begin(cache, key_for(2), NULL, &value, &flight), SEKALI_MISS);
    keeping.used_by = sekali_inputs_new(NULL);
    cr_assert(look_up(key_for(1)) && keeper.found);
    sekali_commit_with(flight, keeping.used_by, &(sekali_buffer){"14", 2}, 1, SEKALI_TAG_RAW);
    sekali_inputs_free(keeping.used_by);
    keeping.used_by = NULL;
    cr_assert(gives(key_for(2), "14"));
    sekali_delete(cache, key_for(1));
    cr_assert_not(look_up(key_for(2)));
}

static int look_up_another(void *context, const sekali_value *given)
{
    (void)context;
    (void)given;
    sekali_value other = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("test");
    sekali_key_int(key, "id", 1);
    bool is_kept = sekali_get_with(cache, key, &keeping, &other) == SEKALI_HIT && keeper.found;
    sekali_key_free(key);
    sekali_value_free(&other);
    return is_kept;
}

Test(local, a_lookup_inside_the_decoding_of_another)
{
    put(1, SIZE);
    sekali_put(cache, key_for(2), "outer", 5, NULL);
    make_hot(key_for(1));
    keeping.usable = look_up_another;
    for (int i = 0; i <= HITS_TO_KEEP; i++)
        cr_assert(gives(key_for(2), "outer"));
}

Test(local, verify_computes)
{
    sekali_flight *flight;
    put(1, SIZE);
    make_hot(key_for(1));
    keeping.verify = 1;
    cr_assert_eq(sekali_begin(cache, key_for(1), &keeping, &value, &flight), SEKALI_MISS);
    sekali_abandon(flight);
}

Test(local, a_copy_of_the_store_has_values_of_its_own)
{
    char other_path[4096], command[3 * sizeof other_path];
    put(0, SIZE);
    snprintf(other_path, sizeof other_path, "%s-copy", store_path);
    snprintf(command, sizeof command, "cp -a %s %s", store_path, other_path);
    cr_assert_eq(system(command), 0); /* NOLINT(cert-env33-c) */
    sekali *other = sekali_open(other_path, NULL);
    sekali_put(cache, key_for(1), "ours", 4, NULL);
    sekali_put(other, key_for(1), "them", 4, NULL);
    make_hot(key_for(1));
    sekali_result result = sekali_get_with(other, key_for(1), &keeping, &value);
    sekali_close(other);
    snprintf(command, sizeof command, "rm -r %s", other_path);
    cr_assert_eq(system(command), 0); /* NOLINT(cert-env33-c) */
    cr_assert(result == SEKALI_HIT && !keeper.found && memcmp(value.data, "them", 4) == 0);
}

Test(local, eviction_learns_of_the_hits)
{
    cr_assert_eq(sekali_resize(cache, 4 * MIB), SEKALI_OK);
    put(0, SIZE);
    for (int64_t id = 1; id < 60000; id++) {
        put(id, 1000);
        cr_assert(hits(id) && hits(0), "at %ld", id);
    }
}

/* The seed of a value is its size, so an older value of a key shows. */
Test(local, it_follows_a_model_while_the_store_changes_shape)
{
    enum { KEYS = 30000, HOT_KEYS = 300 };
    static size_t sizes[KEYS];
    uint64_t random = 1, kept_hits = 0;
    cr_assert_eq(sekali_resize(cache, 64 * MIB), SEKALI_OK);
    for (int step = 1; step <= 400000; step++) {
        uint64_t dice = next_random(&random);
        int64_t id = (int64_t)(next_random(&random) % (dice & 64 ? KEYS : HOT_KEYS));
        if (step % 150000 == 0) {
            sekali_clear(cache, NULL);
            memset(sizes, 0, sizeof sizes);
        }
        if (step % 50000 == 0)
            sekali_prune(cache, NULL, NULL);
        if (dice % 64 == 0) {
            sekali_delete(cache, key_for(id));
            sizes[id] = 0;
        } else if (dice % 64 == 1 || !sizes[id]) {
            sizes[id] = 1 + next_random(&random) % 400;
            sekali_put(cache, key_for(id), bytes_for(sizes[id], sizes[id]), sizes[id], NULL);
        }
        const sekali_value *found = look_up(key_for(id));
        kept_hits += found && found != &value;
        if (found ? found->size != sizes[id] ||
                        memcmp(found->data, bytes_for(sizes[id], sizes[id]), sizes[id]) != 0
                  : sizes[id] != 0)
            cr_assert_fail("step %d", step);
    }
    cr_assert_gt(kept_hits, 100000);
}

Test(local, a_recall_is_the_hit_of_its_alias_alone)
{
    cr_assert_not(recall("one", SEKALI_FOREVER));
    put_with_ttl(1, SIZE, 60000);
    put(2, SIZE + 1);
    make_recallable(key_for(1), alias_of("one"));
    cr_assert_eq(recall("one", SEKALI_FOREVER)->size, SIZE);
    cr_assert_not(recall("two", SEKALI_FOREVER) || recall("on", SEKALI_FOREVER));
    keeping.alias = &(sekali_alias){"two", 3, 7};
    for (int i = 0; i < HITS_TO_KEEP; i++)
        cr_assert_eq(look_up(key_for(2))->size, SIZE + 1);
    pass_time(30000);
    cr_assert(!recall("one", 20000) && recall("one", 40000));
    pass_time(30000);
    cr_assert_not(recall("one", SEKALI_FOREVER));
    cr_assert_eq(counter(SEKALI_HITS), 2 * HITS_TO_KEEP + 2);
}

Test(local, a_recall_sees_what_another_process_does)
{
    for (int way = 0; way < WAYS; way++) {
        cr_assert_eq(sekali_put(cache, tagged_key(), "7", 1, NULL), SEKALI_OK);
        cr_assert_not(recall("one", SEKALI_FOREVER));
        make_recallable(key_for(1), alias_of("one"));
        cr_assert(recall("one", SEKALI_FOREVER));
        usleep(2000);
        cr_assert_eq(wait_for_exit(spawn(end_the_value, way)), 0);
        cr_assert_not(recall("one", SEKALI_FOREVER), "way %d", way);
    }
}

Test(local, a_recall_checks_the_callers_tag_that_the_entry_lacks)
{
    put(1, SIZE);
    make_recallable(tagged_key(), alias_of("tagged"));
    cr_assert(recall("tagged", SEKALI_FOREVER));
    sekali_invalidate(cache, "tag", 3);
    cr_assert_not(recall("tagged", SEKALI_FOREVER));
    cr_assert(look_up(key_for(1)));
}

static size_t allocated(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

enum { THREADS = 4, SCANNED_KEYS = 3000, SCANNED_SIZE = 6000 };
static pthread_barrier_t barrier;

static void *scan(void *unused)
{
    (void)unused;
    bool all_hit = true;
    for (int64_t i = 0; i < 3 * SCANNED_KEYS; i++)
        all_hit &= hits(i / 3);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    end_thread();
    return all_hit ? &barrier : NULL;
}

static void check_memory(size_t limit, size_t allowance)
{
    enum { OF_THREADS = 128 * 1024 };
    pthread_t threads[THREADS];
    cr_assert_eq(sekali_resize(cache, limit), SEKALI_OK);
    for (int64_t id = 0; id < SCANNED_KEYS; id++)
        put(id, SCANNED_SIZE);
    size_t before = allocated();
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, scan, NULL);
    pthread_barrier_wait(&barrier);
    size_t taken = allocated() - before;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) {
        void *all_hit;
        cr_assert(pthread_join(threads[i], &all_hit) == 0 && all_hit);
    }
    if (before == 0)
        cr_skip_test("sanitizers replace the allocator");
    cr_assert(taken > allowance / 2 && taken < allowance + OF_THREADS, "%zu", taken);
    cr_assert_lt(allocated(), before + OF_THREADS);
}

Test(local, threads_share_eight_mebibytes_and_give_them_back)
{
    check_memory(1024 * MIB, 8 * MIB);
}

Test(local, a_small_store_gets_a_sixty_fourth_of_its_limit)
{
    check_memory(64 * MIB, MIB);
}

Test(local, what_a_keeper_cannot_free_yet_counts)
{
    put(1, SIZE);
    keeper.pending_bytes = 8 * MIB;
    for (int i = 0; i < 100; i++)
        cr_assert(look_up(key_for(1)) == &value);
    keeper.pending_bytes = 0;
    make_hot(key_for(1));
}
