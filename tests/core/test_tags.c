/* Invalidating tags and clearing namespaces. */
#include "support.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static sekali_value value = SEKALI_VALUE_INIT;

static void set_up(void)
{
    open_store(64 * MIB);
}

TestSuite(tags, .init = set_up, .fini = remove_store, .timeout = 240);

static sekali_key *tagged(sekali_key *key, int64_t tag)
{
    sekali_key_tag(key, (const char *)&tag, sizeof tag);
    return key;
}

static void invalidate(int64_t tag)
{
    if (sekali_invalidate(cache, (const char *)&tag, sizeof tag) != SEKALI_OK)
        cr_assert_fail("tag %ld", tag);
}

static void put_tagged(int64_t id, int64_t first_tag, int64_t second_tag)
{
    size_t size = id % 500 ? 100 : 100 * KIB;
    if (sekali_put(cache, tagged(tagged(key_for(id), first_tag), second_tag), bytes_for(id, size),
                   size, NULL) != SEKALI_OK)
        cr_assert_fail("put %ld", id);
}

Test(tags, they_follow_a_model)
{
    enum { KEYS = 2000, TAGS = 60 };
    static int64_t tags_of[KEYS][2];
    static bool is_stored[KEYS];
    uint64_t random = 1;
    for (int step = 0; step < 100000; step++) {
        int64_t id = (int64_t)(next_random(&random) % KEYS);
        int64_t tag = (int64_t)(next_random(&random) % TAGS);
        cr_assert(hits(id) == is_stored[id], "step %d", step);
        if (step % 20000 == 0)
            sekali_prune(cache, NULL, NULL);
        if (step % 100 == 0) {
            invalidate(tag);
            for (size_t key = 0; key < KEYS; key++)
                is_stored[key] &= tags_of[key][0] != tag && tags_of[key][1] != tag;
        } else if (step % 3 == 0) {
            tags_of[id][0] = tag;
            tags_of[id][1] = (int64_t)(next_random(&random) % TAGS);
            put_tagged(id, tags_of[id][0], tags_of[id][1]);
            is_stored[id] = true;
        }
    }
}

Test(tags, a_million_fit_in_bounded_memory_and_cost_only_misses)
{
    enum { KEYS = 5000 };
    for (int64_t id = 1; id <= KEYS; id++)
        put_tagged(id, -id, -id);
    put(0, 100);
    uint64_t size = store_du();
    int kept = 0;
    for (int64_t tag = 0; tag < 1000000; tag++) {
        invalidate(tag);
        for (int64_t id = 1; tag == 1000 && id <= KEYS; id++)
            kept += hits(id);
    }
    cr_assert_geq(kept, KEYS * 99 / 100);
    cr_assert(store_du() == size && hits(0));
    put_tagged(1, 1, -1);
    cr_assert(hits(1));
}

static sekali_flight *begin(sekali_key *key, sekali_inputs *used_by)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_flight *flight;
    policy.used_by = used_by;
    cr_assert_eq(sekali_begin(cache, key, &policy, &value, &flight), SEKALI_MISS);
    return flight;
}

static sekali_result commit(sekali_flight *flight, sekali_inputs *inputs, int64_t id)
{
    sekali_result result = sekali_commit_with(
        flight, inputs, &(sekali_buffer){bytes_for(id, 100), 100}, 1, SEKALI_TAG_RAW);
    sekali_inputs_free(inputs);
    return result;
}

Test(tags, an_invalidation_stops_the_computations_of_its_tag_alone)
{
    for (int with_inputs = 0; with_inputs < 2; with_inputs++) {
        sekali_flight *flights[] = {begin(tagged(key_for(1), 1), NULL),
                                    begin(tagged(key_for(2), 2), NULL)};
        invalidate(1);
        for (int64_t id = 1; id <= 2; id++) {
            sekali_inputs *inputs = sekali_inputs_new(NULL);
            if (with_inputs)
                sekali_inputs_variable(inputs, "SEKALI_TEST_UNSET", NULL);
            cr_assert_eq(commit(flights[id - 1], inputs, id),
                         id == 1 ? SEKALI_SUPERSEDED : SEKALI_OK);
            cr_assert_eq(hits(id), id == 2);
        }
        invalidate(2);
        cr_assert_not(hits(2));
    }
}

/* Key 3 is computed from 2, which is computed from 1. */
static void compute_chain(sekali_key *(*key_of)(int64_t), int64_t id, sekali_inputs *enclosing)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_flight *flight;
    policy.used_by = enclosing;
    if (sekali_begin(cache, key_of(id), &policy, &value, &flight) == SEKALI_HIT)
        return;
    sekali_inputs *inputs = sekali_inputs_new(enclosing);
    if (id > 0)
        compute_chain(key_of, id - 1, inputs);
    cr_assert_eq(commit(flight, inputs, id), SEKALI_OK);
}

static sekali_key *own_tag_key(int64_t id)
{
    return tagged(key_for(id), id);
}

Test(tags, a_result_inherits_them_from_hits_and_from_misses)
{
    for (int64_t warm = 0; warm <= 2; warm++) {
        for (int64_t tag = 1; tag <= 3; tag++) {
            sekali_clear(cache, NULL);
            compute_chain(own_tag_key, warm, NULL);
            compute_chain(own_tag_key, 3, NULL);
            invalidate(tag);
            for (int64_t id = 1; id <= 3; id++)
                cr_assert_eq(hits(id), id < tag);
        }
    }
}

static const char *const chain[] = {"rate", "price", "price", "report"};

static sekali_key *chain_key(int64_t id)
{
    return key_in(chain[id], id);
}

static bool chain_hits(int64_t id)
{
    return sekali_get(cache, chain_key(id), &value) == SEKALI_HIT;
}

Test(tags, a_clear_reaches_the_results_that_were_computed_from_the_namespace)
{
    static const int64_t firsts[] = {0, 1, 3};
    for (int64_t warm = 0; warm <= 3; warm++) {
        for (size_t i = 0; i < sizeof firsts / sizeof *firsts; i++) {
            sekali_clear(cache, NULL);
            compute_chain(chain_key, warm, NULL);
            compute_chain(chain_key, 3, NULL);
            cr_assert_eq(sekali_clear(cache, "unrelated"), SEKALI_OK);
            cr_assert_eq(sekali_clear(cache, chain[firsts[i]]), SEKALI_OK);
            for (int64_t id = 0; id <= 3; id++)
                cr_assert_eq(chain_hits(id), id < firsts[i]);
        }
    }
}

Test(tags, forgetting_a_key_spares_its_neighbours_and_ends_what_was_computed_from_it)
{
    compute_chain(chain_key, 3, NULL);
    cr_assert_eq(sekali_forget(cache, key_in("price", 2)), SEKALI_OK);
    for (int64_t id = 0; id <= 3; id++)
        cr_assert_eq(chain_hits(id), id < 2);
}

Test(tags, a_clear_stops_a_computation_that_has_used_the_namespace)
{
    sekali_flight *flight = begin(key_in("report", 9), NULL);
    sekali_inputs *inputs = sekali_inputs_new(NULL);
    compute_chain(chain_key, 0, inputs);
    sekali_clear(cache, "rate");
    cr_assert_eq(commit(flight, inputs, 9), SEKALI_SUPERSEDED);
}

Test(tags, a_result_that_asked_about_a_lock_or_a_ttl_needs_a_ttl)
{
    for (int call = 0; call < 3; call++) {
        sekali_flight *flight = begin(key_for(1), NULL);
        sekali_policy policy = SEKALI_POLICY_INIT;
        policy.used_by = sekali_inputs_new(NULL);
        if (call == 0)
            sekali_touch(cache, key_for(2), &policy);
        else if (call == 1)
            sekali_ttl(cache, key_for(2), &policy, &(int64_t){0});
        else
            sekali_remove(cache, key_for(2), NULL, &policy);
        cr_assert_eq(commit(flight, policy.used_by, 1), SEKALI_NEEDS_TTL);
    }
}

Test(tags, a_counter_keeps_them_and_too_many_are_refused)
{
    sekali_increment(cache, tagged(key_for(1), 7), 1, NULL, NULL);
    sekali_increment(cache, key_for(1), 99, NULL, NULL);
    sekali_touch(cache, key_for(1), NULL);
    cr_assert_eq(sekali_get(cache, key_for(1), &value), SEKALI_HIT);
    invalidate(7);
    cr_assert_eq(sekali_get(cache, key_for(1), &value), SEKALI_MISS);

    sekali_key *key = key_for(2);
    for (int64_t tag = 0; tag < 2 * SEKALI_MAX_TAGS; tag++)
        tagged(key, tag / 2);
    cr_assert_eq(sekali_put(cache, key, bytes_for(2, 50000), 50000, NULL), SEKALI_OK);
    cr_assert_eq(sekali_get(cache, key, &value), SEKALI_HIT);
    invalidate(SEKALI_MAX_TAGS - 1);
    cr_assert_eq(sekali_get(cache, key, &value), SEKALI_MISS);
    cr_assert_eq(sekali_put(cache, key, "old", 3, NULL), SEKALI_OK);
    cr_assert_eq(sekali_put(cache, tagged(key, -1), "", 0, NULL), SEKALI_INVALID);
    cr_assert_eq(sekali_get(cache, key_for(2), &value), SEKALI_MISS);
}

Test(tags, a_clear_takes_one_of_any_number_of_namespaces)
{
    enum { NAMESPACES = 1000 };
    char name[16];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < NAMESPACES; i++) {
            snprintf(name, sizeof name, "n%d", i);
            if (round == 0) {
                cr_assert_eq(sekali_put(cache, key_in(name, 1), "x", 1, NULL), SEKALI_OK);
                sekali_flight *flight = begin(key_in(name, 2), NULL);
                cr_assert(i % 9 || sekali_clear(cache, name) == SEKALI_OK);
                sekali_commit(flight, "x", 1, SEKALI_TAG_RAW);
            }
            for (int64_t id = 1; id <= 2; id++)
                cr_assert_eq(sekali_get(cache, key_in(name, id), &value),
                             i % 9 ? SEKALI_HIT : SEKALI_MISS);
        }
    }
    cr_assert_eq(sekali_clear(cache, NULL), SEKALI_OK);
    cr_assert(counter(SEKALI_ENTRIES) == 0 &&
              sekali_get(cache, key_in("n998", 1), &value) == SEKALI_MISS);
    put(1, 100);
    sekali_prune(cache, NULL, NULL);
    cr_assert(hits(1) && counter(SEKALI_ENTRIES) == 1);
}

Test(tags, the_room_of_cleared_entries_is_used_before_any_eviction)
{
    enum { EACH = 20000 };
    for (int64_t id = 0; id < EACH; id++)
        put(id, 1000);
    for (int64_t id = 0; id < 10 * EACH; id++) {
        sekali_put(cache, key_in("other", id), bytes_for(id, 1000), 1000, NULL);
        if (id % EACH == 0)
            sekali_clear(cache, "other");
    }
    cr_assert_eq(counter(SEKALI_EVICTIONS), 0);
}

static int compute_new(void *context, sekali_value *out)
{
    (void)context;
    return sekali_value_append(out, "new", 3);
}

Test(tags, those_of_a_lookup_reach_an_entry_that_was_stored_without_them)
{
    sekali_put(cache, key_for(1), "old", 3, NULL);
    for (int i = 0; i < 4; i++)
        cr_assert_eq(sekali_get(cache, tagged(key_for(1), 7), &value), SEKALI_HIT);
    invalidate(7);
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(sekali_fetch(cache, tagged(key_for(1), 7), NULL, compute_new, NULL, &value),
                     i ? SEKALI_HIT : SEKALI_MISS);
        cr_assert(value.size == 3 && memcmp(value.data, "new", 3) == 0);
    }
}
