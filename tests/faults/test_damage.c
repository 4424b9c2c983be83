/* A store that is removed, truncated or overwritten, at rest and while it is open. */
#include "store/control.h"
#include "support/dice.h"
#include "support/lmdb_layout.h"
#include "support/rig.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

FAULT_SUITE(damage);

enum { VALUES = 40, PAGE = 4096 };

static void cut_to(enum store_file file, off_t size)
{
    char path[PATH_MAX];
    must(site_path(&site, file, path) && truncate(path, size) == 0);
}

static void empty(enum store_file file)
{
    cut_to(file, 0);
}

static void cut_short(enum store_file file)
{
    cut_to(file, PAGE + 100);
}

static void unlink_file(enum store_file file)
{
    char path[PATH_MAX];
    must(site_path(&site, file, path) && unlink(path) == 0);
}

static void overwrite(enum store_file file, off_t first, off_t end, uint64_t mask)
{
    uint64_t dice = 1;
    uint64_t page[PAGE / sizeof(uint64_t)];
    int fd = site_open(&site, file);
    for (off_t offset = first; offset < end; offset += PAGE) {
        size_t size = end - offset < PAGE ? (size_t)(end - offset) : PAGE;
        for (size_t i = 0; i < sizeof page / sizeof *page; i++)
            page[i] = dice_roll(&dice) & mask;
        must(pwrite(fd, page, size, offset) > 0);
    }
    close(fd);
}

static off_t end_of(enum store_file file)
{
    return file == CONTROL_FILE ? (off_t)CONTROL_FIRST_SIZE : used_bytes(file);
}

static void randomize(enum store_file file)
{
    overwrite(file, 0, end_of(file), UINT64_MAX);
}

static void randomize_all_but_the_start(enum store_file file)
{
    overwrite(file, file == LOG_FILE ? 2 * PAGE : (off_t)sizeof(struct identity), end_of(file),
              UINT64_MAX);
}

static void zero(enum store_file file)
{
    overwrite(file, 0, end_of(file), 0);
}

static void remove_directory(enum store_file file)
{
    (void)file;
    site_remove_store(&site);
}

static void fill_store(sekali *handle)
{
    for (uint64_t number = 0; number < VALUES; number++)
        must(put(handle, number, 1, number % 2 ? SIZE_SMALL : SIZE_PIECES) == SEKALI_OK &&
             get(handle, number) == 1);
    must_equal(run(1), STORED);
}

static void use_after_damage(void)
{
    for (uint64_t number = 0; number < VALUES; number++)
        fetch(cache, number, SIZE_PIECES);
}

/* In turn `run`, a new handle and one that was open all along are the first to meet it. */
static void survive(void (*harm)(enum store_file), enum store_file file)
{
    enum { RUN, NEW_HANDLE, OPEN_HANDLE };
    for (int first = RUN; first <= OPEN_HANDLE; first++) {
        fill_store(cache = open_store());
        if (first != OPEN_HANDLE)
            sekali_close(cache);
        harm(file);
        if (first == RUN)
            run(1);
        if (first != OPEN_HANDLE)
            cache = open_store();
        use_after_damage();
        expect_recovery(cache);
        must(site_du(&site) < 4 * MIB);
        sekali_close(cache);
        cache = NULL;
        site_remove_store(&site);
    }
}

#define DAMAGE_TESTS(harm)                                                                         \
    Test(damage, harm##_control)                                                                   \
    {                                                                                              \
        survive(harm, CONTROL_FILE);                                                               \
    }                                                                                              \
    Test(damage, harm##_log)                                                                       \
    {                                                                                              \
        survive(harm, LOG_FILE);                                                                   \
    }                                                                                              \
    Test(damage, harm##_table)                                                                     \
    {                                                                                              \
        survive(harm, TABLE_FILE);                                                                 \
    }

DAMAGE_TESTS(empty)
DAMAGE_TESTS(cut_short)
DAMAGE_TESTS(unlink_file)
DAMAGE_TESTS(randomize)
DAMAGE_TESTS(randomize_all_but_the_start)
DAMAGE_TESTS(zero)

Test(damage, remove_directory)
{
    survive(remove_directory, LOG_FILE);
}

Test(damage, a_removed_store_is_left_in_time_and_gives_back_its_ram)
{
    struct stat status;
    fill_store(cache = open_store());
    int old_data = site_open(&site, LOG_FILE);
    site_remove_store(&site);
    usleep(120000);
    must_equal(get(cache, 1), 0);
    must(fstat(old_data, &status) == 0);
    must_equal(status.st_blocks, 0);
}

Test(damage, a_removal_reaches_the_store_that_has_just_taken_the_path)
{
    sekali_key *key = sekali_key_new("sample");
    sample_key(key, 1);
    for (int clears = 0; clears < 2; clears++) {
        sekali *late = open_store();
        site_remove_store(&site);
        sekali *early = open_store();
        must_equal(put(early, 1, 1, SIZE_SMALL), SEKALI_OK);
        must_equal(clears ? sekali_clear(late, NULL) : sekali_delete(late, key), SEKALI_OK);
        must_equal(get(early, 1), 0);
        sekali_close(early);
        sekali_close(late);
    }
    sekali_key_free(key);
}

Test(damage, a_damaged_entry_is_dropped_and_the_others_stay)
{
    fill_store(cache = open_store());
    spoil((struct sample){1, 1, SIZE_SMALL, SEKALI_FOREVER}, 60);
    spoil((struct sample){2, 1, SIZE_PIECES, SEKALI_FOREVER}, SIZE_PIECES - 100);
    for (uint64_t number = 0; number < VALUES; number++)
        must_equal(get(cache, number), number != 1 && number != 2);
    must_equal(counter(cache, SEKALI_CORRUPT), 2);
    must_equal(counter(cache, SEKALI_ENTRIES), VALUES + 1 - 2);
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
    must_equal(run(1), SERVED);
}

static void note_trouble(void *noted, sekali_result trouble, const char *message)
{
    *(sekali_result *)noted = strstr(message, "replaced") ? trouble : SEKALI_INVALID;
}

Test(damage, replacing_a_store_is_logged)
{
    static sekali_result noted;
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.log = note_trouble;
    options.context = &noted;
    fill_store(cache = sekali_open(site.store, &options));
    empty(LOG_FILE);
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
    must_equal(noted, SEKALI_DAMAGED);
}

/* Such a handle may not replace the store, so it must not keep the lock that it faulted with. */
Test(damage, an_observer_that_meets_damage_holds_nobody_up)
{
    fill_store(cache = open_store());
    sekali *observer = open_with(0, SEKALI_OPEN_EXISTING);
    must_equal(sekali_prune(observer, NULL, NULL), SEKALI_OK);
    must_equal(sekali_status(cache), SEKALI_OK);
    empty(LOG_FILE);
    must(put(observer, fresh_number(), 1, SIZE_SMALL) != SEKALI_OK);
    struct gate gate;
    site_peek(&site, offsetof(struct control, gate), &gate, sizeof gate);
    must_equal(gate.word, 0);
    must_equal(put(cache, 1, 2, SIZE_SMALL), SEKALI_OK);
    expect_recovery(cache);
    sekali_close(observer);
}

/* LMDB reads both when it opens. */
Test(damage, either_meta_page_at_any_field)
{
    enum { FIELD = 8 };
    for (off_t page = 0; page < 2 * PAGE; page += PAGE) {
        for (off_t offset = 0; offset < META_BYTES; offset += FIELD) {
            sekali *handle = open_store();
            for (uint64_t number = 0; number < 4; number++)
                must_equal(put(handle, number, 1, SIZE_SMALL), SEKALI_OK);
            sekali_close(handle);
            overwrite(LOG_FILE, page + offset, page + META_BYTES, UINT64_C(0xFFFFFFFFFF));
            handle = open_store();
            must_equal(put(handle, 1, 2, SIZE_SMALL), SEKALI_OK);
            must_equal(get(handle, 1), 2);
            sekali_close(handle);
            site_remove_store(&site);
        }
    }
}

/* LMDB would list every page of such a span as free, in memory, before it noticed. */
Test(damage, an_overflow_page_that_claims_millions_more)
{
    const uint32_t span = 50000000;
    uint16_t flags;
    int damaged = 0;
    fill_store(cache = open_store());
    int fd = site_open(&site, LOG_FILE);
    for (off_t offset = 0; offset < used_bytes(LOG_FILE); offset += PAGE) {
        must(pread(fd, &flags, sizeof flags, offset + PAGE_FLAGS_AT) == sizeof flags);
        if (flags == OVERFLOW_FLAG)
            damaged += pwrite(fd, &span, sizeof span, offset + PAGE_SPAN_AT) > 0;
    }
    must(damaged > 0 && close(fd) == 0);
    must_equal(put(cache, 2, 2, SIZE_SMALL), SEKALI_OK);
    for (uint64_t number = 0; number < VALUES; number++)
        must_equal(get(cache, number), number == 2 ? 2 : 1);
    expect_recovery(cache);
}

static void compute_what_expires_at_once(sekali *handle)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_flight *flight;
    sekali_key *key = sekali_key_new("brief");
    policy.ttl_ms = 0;
    must_equal(sekali_begin(handle, key, &policy, &value, &flight), SEKALI_MISS);
    must_equal(sekali_commit(flight, "old", 3, SEKALI_TAG_RAW), SEKALI_OK);
    sekali_key_free(key);
}

/* The call looks in the old store first, and finds the new one when it comes to claim the key. */
Test(damage, an_expired_value_in_the_next_store_is_not_served)
{
    must_equal(sekali_status(cache = open_store()), SEKALI_OK);
    site_remove_store(&site);
    sekali *young = open_store();
    compute_what_expires_at_once(young);
    sekali_close(young);
    compute_what_expires_at_once(cache);
}

/* The tree of the transaction before is whole, and so are its checksums. */
Test(damage, a_root_that_leads_to_the_older_tree)
{
    enum { ROOT_BYTES = 8 };
    uint64_t roots[2];
    cache = open_store();
    must_equal(put(cache, 1, 1, SIZE_SMALL), SEKALI_OK);
    must_equal(put(cache, 1, 2, SIZE_SMALL), SEKALI_OK);
    int fd = site_open(&site, LOG_FILE);
    for (off_t page = 0; page < 2; page++)
        must(pread(fd, &roots[page], ROOT_BYTES, page * PAGE + META_ROOT_AT) == ROOT_BYTES);
    must(roots[0] != roots[1]);
    for (off_t page = 0; page < 2; page++)
        must(pwrite(fd, &roots[1 - page], ROOT_BYTES, page * PAGE + META_ROOT_AT) == ROOT_BYTES);
    close(fd);
    must_equal(get(cache, 1), 2);
    expect_recovery(cache);
}

/* Readers never ask the tree, and the writer leaves one that it finds at fault. */
Test(damage, each_key_of_the_root_page_with_its_top_bit_flipped)
{
    enum { KEYS = 300, KEY_AT = PAGE_BASE + 8 };
    uint16_t lower = PAGE;
    for (int pointer = PAGE_POINTERS_AT; pointer < PAGE_BASE + lower; pointer += 2) {
        uint16_t node;
        unsigned char top;
        sekali *handle = open_store();
        for (uint64_t number = 0; number < KEYS; number++)
            must_equal(put(handle, number, 1, SIZE_PIECES), SEKALI_OK);
        int fd = site_open(&site, LOG_FILE);
        off_t root = (off_t)site_root_offset(fd);
        must(pread(fd, &lower, 2, root + PAGE_LOWER_AT) == 2 &&
             pread(fd, &node, 2, root + pointer) == 2);
        must(PAGE_BASE + lower > PAGE_POINTERS_AT + 4 &&
             pread(fd, &top, 1, root + node + KEY_AT) == 1);
        top ^= 0x80;
        must(pwrite(fd, &top, 1, root + node + KEY_AT) == 1 && close(fd) == 0);
        for (uint64_t number = 0; number < KEYS; number += 2)
            must(erase(handle, number) == SEKALI_OK &&
                 put(handle, KEYS + number, 1, SIZE_PIECES) == SEKALI_OK);
        must_equal(sekali_prune(handle, NULL, NULL), SEKALI_OK);
        for (uint64_t number = 0; number < KEYS; number++)
            must_equal(get(handle, number), number % 2);
        sekali_close(handle);
        site_remove_store(&site);
    }
}

static uintptr_t where_lmdb_writes(void)
{
    char path[PATH_MAX], line[2 * PATH_MAX];
    uintptr_t start = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    must(maps && site_path(&site, LOG_FILE, path));
    while (fgets(line, sizeof line, maps))
        if (strstr(line, path) && strstr(line, " rw-s "))
            start = strtoull(line, NULL, 16);
    must(fclose(maps) == 0 && start);
    return start;
}

Test(damage, a_free_list_that_names_the_memory_of_the_application)
{
    enum { KEYS = 300 };
    static _Alignas(PAGE) const char zeroes[PAGE];
    static _Alignas(PAGE) char ours[PAGE];
    sekali *handle = open_store();
    for (uint64_t number = 0; number < 2 * KEYS; number++) {
        if (number == KEYS)
            must(site_list_as_free(&site, ((uintptr_t)ours - where_lmdb_writes()) / PAGE));
        must_equal(put(handle, number, 1, SIZE_PIECES), SEKALI_OK);
    }
    must(memcmp(ours, zeroes, PAGE) == 0);
    for (uint64_t number = 0; number < 2 * KEYS; number++)
        must_equal(get(handle, number), 1);
    sekali_close(handle);
}

Test(damage, a_value_file_that_is_changed_cut_or_removed)
{
    void (*const harms[])(enum store_file) = {randomize, cut_short, empty, unlink_file};
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("sample");
    sample_key(key, 1);
    cache = open_store();
    for (size_t i = 0; i < 2 * sizeof harms / sizeof *harms; i++) {
        must_equal(put(cache, 1, 1, SIZE_FILE), SEKALI_OK);
        close(site_open(&site, VALUE_FILE));
        harms[i / 2](VALUE_FILE);
        must_equal(i % 2 ? sekali_map(cache, key, NULL, &value) : sekali_get(cache, key, &value),
                   SEKALI_MISS);
        must_equal(counter(cache, SEKALI_CORRUPT), i + 1);
        must_equal(counter(cache, SEKALI_ENTRIES), 0);
    }
    sekali_value_free(&value);
    sekali_key_free(key);
}

/* Until its next check, the first handle still has the store that was moved away. */
Test(damage, a_prune_of_a_moved_store_spares_its_successor)
{
    char moved[PATH_MAX];
    sekali *late = open_store();
    must_equal(put(late, 1, 1, SIZE_SMALL), SEKALI_OK);
    snprintf(moved, sizeof moved, "%s/moved", site.root);
    must(rename(site.store, moved) == 0);
    cache = open_store();
    must_equal(put(cache, 1, 2, SIZE_SMALL), SEKALI_OK);
    sekali_prune(late, NULL, NULL);
    sekali_close(late);
    must_equal(get(cache, 1), 2);
    must_equal(fetch(cache, 2, SIZE_SMALL), STORED);
}

/* The file may hold whatever crashed that writer, or kept it in LMDB until it was killed. */
Test(damage, a_log_file_in_which_a_writer_died_takes_no_more_writes)
{
    char before[PATH_MAX], after[PATH_MAX];
    const uint64_t dead_session = 12345;
    cache = open_store();
    must_equal(put(cache, 1, 1, SIZE_PIECES), SEKALI_OK);
    must(site_path(&site, LOG_FILE, before));
    int fd = site_open(&site, CONTROL_FILE);
    must(pwrite(fd, &dead_session, 8, offsetof(struct control, ledger.txn_session)) == 8);
    close(fd);
    must_equal(put(cache, 2, 1, SIZE_PIECES), SEKALI_OK);
    must(site_path(&site, LOG_FILE, after) && strcmp(before, after) != 0);
    must_equal(get(cache, 1), 1);
    must_equal(get(cache, 2), 1);
}

/* Sizes that are wrong but not absurd are the hardest to tell. */
Test(damage, each_word_of_the_ledger_with_a_wrong_size)
{
    enum { KEYS = 60, TRIES = 20 };
    static const uint64_t sizes[] = {
        0, 3000, 12 * MIB, 40 * MIB, UINT64_C(1) << 50, UINT64_MAX - 7};
    for (size_t at = 0; at < sizeof(struct ledger); at += sizeof *sizes) {
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            sekali *handle = open_store();
            for (uint64_t number = 0; number < KEYS; number++)
                put(handle, number, 1, number ? SIZE_PIECES : SIZE_FILE);
            int fd = site_open(&site, CONTROL_FILE);
            must(pwrite(fd, &sizes[i], 8, (off_t)(offsetof(struct control, ledger) + at)) == 8);
            close(fd);
            for (int tries = 0, stored = 0; stored < KEYS; usleep(stored ? 0 : 10000)) {
                stored = put(handle, stored, 2, stored ? SIZE_PIECES : SIZE_FILE) == SEKALI_OK
                             ? stored + 1
                             : 0;
                must_or(stored || ++tries < TRIES, "%" PRIu64 " at %zu", sizes[i], at);
            }
            sekali_close(handle);
            site_remove_store(&site);
        }
    }
}
