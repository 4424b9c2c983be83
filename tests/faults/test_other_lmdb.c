/* A process whose LMDB has another major version than the store's. */
#include "support/interpose.h"
#include "support/rig.h"

FAULT_SUITE(other_lmdb);

enum { KEYS = 2000, PUT_OVER = KEYS - 1, DELETED = KEYS - 2, KEPT = KEYS - 3 };

static void fill_smallest_store(void)
{
    cache = open_with(SEKALI_SMALLEST_STORE, 0);
    for (uint64_t number = 0; number < KEYS; number++)
        must_equal(put(cache, number, 1, SIZE_PIECES), SEKALI_OK);
    for (uint64_t number = KEPT; number < KEYS; number++)
        must_equal(get(cache, number), 1);
}

static sekali *open_with_next_lmdb(void)
{
    interpose_next_lmdb = true;
    return open_with(0, 0);
}

static void read_and_write(void)
{
    char text[SEKALI_TEXT_SIZE];
    sekali *other = open_with_next_lmdb();
    must_equal(get(other, KEPT), 1);
    for (uint64_t number = KEYS; number < KEYS + 10; number++)
        must_equal(fetch(other, number, number % 2 ? SIZE_PIECES : SIZE_FILE), UNCACHED);
    must(strstr(sekali_status_text(other, text), "another major version of LMDB"));
    must_equal(put(other, PUT_OVER, 2, SIZE_SMALL), SEKALI_UNUSABLE);
    must_equal(erase(other, DELETED), SEKALI_OK);
    sekali_close(other);
}

Test(other_lmdb, it_stores_and_evicts_nothing_but_its_removals_count)
{
    fill_smallest_store();
    uint64_t entries = counter(cache, SEKALI_ENTRIES);
    in_child(read_and_write);
    must_equal(counter(cache, SEKALI_ENTRIES), entries - 2);
    must(get(cache, KEPT) == 1 && get(cache, PUT_OVER) == 0 && get(cache, DELETED) == 0);
    must_equal(put(cache, PUT_OVER, 3, SIZE_PIECES), SEKALI_OK);
}

static void prune(void)
{
    sekali *other = open_with_next_lmdb();
    must_equal(sekali_prune(other, NULL, NULL), SEKALI_UNUSABLE);
    must_equal(put(other, 0, 2, SIZE_SMALL), SEKALI_UNUSABLE);
    sekali_close(other);
}

/* With this much waste, a prune would copy the entries into a new file. */
Test(other_lmdb, its_prune_does_not_shut_out_the_others)
{
    fill_smallest_store();
    for (uint64_t number = 0; number < KEPT; number++)
        must_equal(erase(cache, number), SEKALI_OK);
    in_child(prune);
    must_equal(get(cache, KEPT), 1);
    must_equal(put(cache, PUT_OVER, 3, SIZE_PIECES), SEKALI_OK);
}

static void empty_and_write(void)
{
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    sekali *other = open_with_next_lmdb();
    options.flags = SEKALI_PRUNE_ALL;
    must_equal(sekali_prune(other, &options, NULL), SEKALI_OK);
    must_equal(put(other, 0, 2, SIZE_SMALL), SEKALI_OK);
    sekali_close(other);
}

Test(other_lmdb, it_can_write_once_it_has_emptied_the_store)
{
    fill_smallest_store();
    in_child(empty_and_write);
    must(get(cache, 0) == 2 && get(cache, KEPT) == 0);
}
