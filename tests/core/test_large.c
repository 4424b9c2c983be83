/* Values that are files: mappings, and storing from several buffers. */
#include "support.h"

#include <string.h>
#include <unistd.h>

static sekali_value value = SEKALI_VALUE_INIT;

static void set_up(void)
{
    open_store(64 * MIB);
}

static void tear_down(void)
{
    sekali_value_free(&value);
    remove_store();
}

TestSuite(large, .init = set_up, .fini = tear_down, .timeout = 120);

static bool holds(int64_t id, size_t size)
{
    return value.size == size && memcmp(value.data, bytes_for(id, size), size) == 0;
}

static bool is_mapped(void)
{
    return value.resize && (uintptr_t)value.data % (uintptr_t)getpagesize() == 0;
}

Test(large, buffers_may_end_anywhere_about_the_edge_of_a_huge_page)
{
    for (size_t size = 4 * MIB - 1; size <= 4 * MIB + 1; size++) {
        for (size_t cut = 2 * MIB - 1; cut <= 2 * MIB + 1; cut++) {
            const unsigned char *bytes = bytes_for(1, size);
            sekali_buffer parts[] = {{bytes, cut}, {bytes, 0}, {bytes + cut, size - cut}};
            cr_assert_eq(sekali_put_buffers(cache, key_for(1), parts, 3, NULL), SEKALI_OK);
            cr_assert_eq(sekali_map(cache, key_for(1), NULL, &value), SEKALI_HIT);
            cr_assert(holds(1, size) && is_mapped());
            memset(value.data, 0, size);
            cr_assert(hits(1));
        }
    }
}

Test(large, a_value_over_64_kib_is_mapped_and_a_smaller_one_copied)
{
    for (size_t size = 64 * KIB - 1; size <= 64 * KIB + 2; size++) {
        cr_assert_eq(put(1, size), SEKALI_OK);
        cr_assert_eq(sekali_map(cache, key_for(1), NULL, &value), SEKALI_HIT);
        cr_assert(holds(1, size));
        cr_assert_eq(is_mapped(), size > 64 * KIB);
        cr_assert_eq(sekali_get(cache, key_for(1), &value), SEKALI_HIT);
        cr_assert(holds(1, size) && !is_mapped());
    }
    cr_assert_eq(sekali_map(cache, key_for(2), NULL, &value), SEKALI_MISS);
}

Test(large, a_mapping_is_private)
{
    put(1, MIB);
    cr_assert_eq(sekali_map(cache, key_for(1), NULL, &value), SEKALI_HIT);
    memset(value.data, 'x', value.size);
    cr_assert(hits(1));
    cr_assert_eq(sekali_value_append(&value, "y", 1), SEKALI_OK);
    cr_assert(value.size == MIB + 1 && !memcmp((char *)value.data + MIB - 1, "xy", 2));
}

static void delete_it(void)
{
    sekali_delete(cache, key_for(1));
}

static void replace_it(void)
{
    put(1, 10);
}

static void evict_it(void)
{
    cr_assert_eq(sekali_resize(cache, 4 * MIB), SEKALI_OK);
    cr_assert_eq(sekali_resize(cache, 64 * MIB), SEKALI_OK);
}

static void clear_it(void)
{
    sekali_prune_options all = SEKALI_PRUNE_OPTIONS_INIT;
    all.flags = SEKALI_PRUNE_ALL;
    sekali_prune(cache, &all, NULL);
}

Test(large, a_mapping_outlives_its_entry_whose_memory_goes_at_once)
{
    void (*const ends[])(void) = {delete_it, replace_it, evict_it, clear_it};
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        cr_assert_eq(put(1, 8 * MIB), SEKALI_OK);
        cr_assert_eq(sekali_map(cache, key_for(1), NULL, &value), SEKALI_HIT);
        ends[i]();
        cr_assert_lt(store_du(), MIB);
        cr_assert(is_mapped() && holds(1, 8 * MIB));
    }
}

static int give_a_megabyte(void *context, sekali_value *out)
{
    (void)context;
    return sekali_value_append(out, bytes_for(1, MIB), MIB);
}

Test(large, a_fetch_maps_its_hit)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.flags = SEKALI_MAP;
    for (int round = 0; round < 3; round++) {
        cr_assert_eq(sekali_fetch(cache, key_for(1), &policy, give_a_megabyte, NULL, &value),
                     round ? SEKALI_HIT : SEKALI_MISS);
        cr_assert(holds(1, MIB) && is_mapped() == (round > 0));
    }
}

Test(large, buffers_cut_anywhere_store_the_same_value)
{
    enum { MOST_BUFFERS = 12 };
    uint64_t random = 1;
    sekali_policy verifying = SEKALI_POLICY_INIT;
    sekali_report report = SEKALI_REPORT_INIT;
    verifying.verify = 1;
    verifying.report = &report;
    for (int round = 0; round < 500; round++) {
        sekali_buffer buffers[MOST_BUFFERS];
        sekali_flight *flight;
        size_t size = next_random(&random) % (2U << round % 18);
        size_t count = 1 + next_random(&random) % MOST_BUFFERS;
        const unsigned char *bytes = bytes_for(1, size);
        for (size_t i = 0, done = 0; i < count; done += buffers[i++].size)
            buffers[i] = (sekali_buffer){bytes + done,
                                         i + 1 < count ? next_random(&random) % (size - done + 1)
                                                       : size - done};
        cr_assert_eq(sekali_put_buffers(cache, key_for(1), buffers, count, NULL), SEKALI_OK);
        cr_assert(sekali_get(cache, key_for(1), &value) == SEKALI_HIT && holds(1, size));
        /* Verifying compares the checksums. */
        put(1, size);
        cr_assert_eq(sekali_begin(cache, key_for(1), &verifying, &value, &flight), SEKALI_MISS);
        cr_assert_eq(sekali_commit_buffers(flight, buffers, count, SEKALI_TAG_RAW), SEKALI_OK);
        cr_assert(report.verifying && !report.impure);
    }
    cr_assert_eq(sekali_put_buffers(cache, key_for(1), NULL, 0, NULL), SEKALI_OK);
    cr_assert_eq(sekali_put_buffers(cache, key_for(1), &(sekali_buffer){NULL, 1}, 1, NULL),
                 SEKALI_INVALID);
}

static double cost_seconds;

static int give_two_fifths(void *id, sekali_value *out)
{
    pass_time((int64_t)(cost_seconds * 1000));
    return sekali_value_append(out, bytes_for(*(int64_t *)id, 25 * MIB), 25 * MIB);
}

Test(large, three_in_turn_that_do_not_fit_together_still_hit)
{
    freeze_time(); /* so that their costs are equal */
    for (int64_t first = 0; first < 6; first += 3, cost_seconds += 10) {
        int hit_count = 0;
        clear_it();
        for (int64_t turn = 0; turn < 6; turn++) {
            int64_t id = first + turn % 3;
            hit_count +=
                sekali_fetch(cache, key_for(id), NULL, give_two_fifths, &id, &value) == SEKALI_HIT;
        }
        cr_assert_geq(hit_count, 1);
    }
}
