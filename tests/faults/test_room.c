/* A full filesystem and a full store. */
#include "store/store.h"
#include "support/interpose.h"
#include "support/rig.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

FAULT_SUITE(room);

Test(room, full_before_opening)
{
    mount_small_tmpfs(32 * MIB);
    must(site_fill(&site));
    cache = open_store();
    must_equal(fetch(cache, 1, SIZE_SMALL), UNCACHED);
    expect_refusal(SEKALI_NO_ROOM, "No space left");
    site_drain(&site);
    expect_recovery(cache);
}

/* Making a store runs out at each of its steps in turn, and leaves nothing that stays invalid. */
Test(room, full_at_each_page_of_a_new_store)
{
    enum { PAGE = 4096 };
    char ballast[PATH_MAX];
    struct stat status;
    mount_small_tmpfs(4 * MIB);
    snprintf(ballast, sizeof ballast, "%s/ballast", site.root);
    must(site_fill(&site) && stat(ballast, &status) == 0);
    bool stored = false;
    for (int page = 0; !stored; page++) {
        status.st_size -= PAGE;
        must(truncate(ballast, status.st_size) == 0);
        sekali *handle = open_store();
        stored = fetch(handle, 1, SIZE_PIECES) == STORED;
        must_equal(get(handle, 1), stored);
        sekali_close(handle);
        if (page % 16 == 0)
            run(fresh_number());
    }
    site_drain(&site);
    expect_recovery(cache = open_store());
}

static uint64_t store_until_full(void)
{
    uint64_t number = 100;
    while (fetch(cache, number, SIZE_PIECES) == STORED)
        must(++number < 1000);
    return number;
}

Test(room, full_after_opening)
{
    mount_small_tmpfs(32 * MIB);
    cache = open_store();
    must_equal(put(cache, 1, 1, SIZE_SMALL), SEKALI_OK);
    must_equal(put(cache, 2, 1, SIZE_PIECES), SEKALI_OK);
    must_equal(put(cache, 3, 1, SIZE_SMALL), SEKALI_OK);
    must_equal(run(4), STORED);
    must(site_fill(&site));
    store_until_full();
    must_equal(sekali_status(cache), SEKALI_NO_ROOM);
    must(counter(cache, SEKALI_UNSTORED_TROUBLE) > 0);
    must_equal(fetch(cache, 1, SIZE_SMALL), SERVED);
    must_equal(run(4), SERVED);
    run(5);

    must_equal(put(cache, 2, 2, 2 * MIB), SEKALI_NO_ROOM);
    must_equal(get(cache, 2), 0);
    must_equal(erase(cache, 3), SEKALI_OK);
    must_equal(get(cache, 3), 0);
    site_drain(&site);
    expect_recovery(cache);
    must_equal(get(cache, 1), 1);
}

Test(room, full_after_a_prune)
{
    mount_small_tmpfs(32 * MIB);
    cache = open_store();
    for (uint64_t number = 1; number < 100; number++)
        must_equal(put(cache, number, 1, number == 1 ? SIZE_SMALL : SIZE_PIECES), SEKALI_OK);
    for (uint64_t number = 2; number < 100; number++)
        must(get(cache, number) == 1 && erase(cache, number) == SEKALI_OK);
    uint64_t size = site_du(&site);
    must_equal(sekali_prune(cache, NULL, NULL), SEKALI_OK);
    must(site_du(&site) < size - MIB / 2);
    must(site_fill(&site));
    store_until_full();
    run(1);
    for (uint64_t number = 1; number < 100; number++)
        must_equal(get(cache, number), number == 1);
    must(erase(cache, 1) == SEKALI_OK && get(cache, 1) == 0);
    site_drain(&site);
    expect_recovery(cache);
}

static uint64_t free_bytes(void)
{
    struct statvfs filesystem;
    must(statvfs(site.root, &filesystem) == 0);
    return filesystem.f_bavail * filesystem.f_frsize;
}

static void put_briefly(uint64_t number, size_t size)
{
    static const char bytes[SIZE_FILE];
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_key *key = sekali_key_new("sample");
    policy.ttl_ms = 300;
    sample_key(key, number);
    must_equal(sekali_put(cache, key, bytes, size, &policy), SEKALI_OK);
    sekali_key_free(key);
}

Test(room, a_limit_larger_than_the_filesystem)
{
    mount_small_tmpfs(16 * MIB);
    cache = open_with(32 * MIB, 0);
    for (int round = 0; round < 2; round++) {
        for (uint64_t number = 0; number < 3000; number++) {
            put_briefly(number, round && number % 20 == 0 ? SIZE_FILE : SIZE_PIECES);
            must(free_bytes() > MIB);
        }
        usleep(300000);
    }
    must_equal(sekali_prune(cache, NULL, NULL), SEKALI_OK);
    must(site_du(&site) < MIB);
}

Test(room, a_store_keeps_caching_in_what_it_has_when_others_take_the_rest)
{
    mount_small_tmpfs(32 * MIB);
    cache = open_with(32 * MIB, 0);
    for (uint64_t number = 0; number < 6000; number++) {
        if (number >= 1000 && number % 1000 == 0)
            must(site_fill(&site));
        must(put(cache, number, 1, SIZE_PIECES) == SEKALI_OK && get(cache, number) == 1);
    }
    must(counter(cache, SEKALI_ENTRIES) > 400);
}

Test(room, a_new_store_works_in_the_last_of_a_filesystem)
{
    char ballast[PATH_MAX];
    mount_small_tmpfs(64 * MIB);
    snprintf(ballast, sizeof ballast, "%s/ballast", site.root);
    must(site_fill(&site) && truncate(ballast, 60 * MIB) == 0);
    cache = open_store();
    for (uint64_t number = 0; number < 1000; number++)
        must_equal(fetch(cache, number, SIZE_PIECES), STORED);
    must(free_bytes() > MIB / 4);
}

Test(room, a_prune_frees_a_full_filesystem)
{
    mount_small_tmpfs(16 * MIB);
    cache = open_with(8 * MIB, 0);
    for (uint64_t number = 0; number < 400; number++)
        put_briefly(number, SIZE_PIECES);
    must(put(cache, 400, 1, SIZE_SMALL) == SEKALI_OK && site_fill(&site));
    usleep(300000);
    must_equal(sekali_prune(cache, NULL, NULL), SEKALI_OK);
    must(site_du(&site) < MIB && get(cache, 400) == 1);
}

static void use_with_large_pages(void)
{
    char text[SEKALI_TEXT_SIZE];
    uint64_t least = interpose_page_size > 16384 ? 8 * MIB : 4 * MIB;
    sekali *handle = open_with(4 * MIB, 0);
    if (least > 4 * MIB) {
        must(sekali_status(handle) == SEKALI_INVALID);
        must(strstr(sekali_status_text(handle, text), "least size limit is 8"));
        handle = open_with(least, 0);
    }
    for (uint64_t number = 0; number < 3000; number++) {
        size_t size = number % 500 == 0 ? least / 2 : number % 20 == 0 ? SIZE_FILE : SIZE_PIECES;
        must_equal(put(handle, number, 1, size), SEKALI_OK);
        must_equal(get(handle, number), 1);
        must(site_du(&site) <= least);
    }
    must(counter(handle, SEKALI_VALUE_BYTES) > least / 3);
}

Test(room, pages_of_16_and_64_kib)
{
    if (SANITIZED)
        skip("sanitizers need the true page size");
    for (long size = 16384; size <= 65536; size *= 4) {
        interpose_page_size = size;
        in_child(use_with_large_pages);
        interpose_page_size = 0;
        site_remove_store(&site);
    }
}

/* A reader prefetches past the newest entry, so it looks up the block after the log's last. That
 * row may be the first of a new page of the table. */
Test(room, full_when_the_log_ends_at_the_end_of_a_page_of_its_table)
{
    enum { SIZE = 460, PAGE = 4096, LAST_BLOCK = (PAGE - sizeof(struct table_header)) / 8 - 1 };
    struct ledger ledger = {0};
    int tries = 0;
    if (sysconf(_SC_PAGESIZE) != PAGE)
        skip("needs 4 KiB pages");
    mount_small_tmpfs(32 * MIB);
    cache = open_with(16 * MIB, 0);
    for (uint64_t number = 0; ledger.end / PAGE <= LAST_BLOCK; number++) {
        must_equal(put(cache, number, 1, SIZE), SEKALI_OK);
        site_peek(&site, offsetof(struct control, ledger), &ledger, sizeof ledger);
        if (ledger.end / PAGE + 5 < LAST_BLOCK)
            continue;
        must(site_fill(&site));
        must_equal(get(cache, number), 1);
        site_drain(&site);
        tries++;
    }
    must(tries > 8);
}

/* Plain LMDB needs a new page for its 63rd reader, and refuses the 127th. */
Test(room, readers_need_no_room)
{
    sekali *readers[200];
    mount_small_tmpfs(32 * MIB);
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    must_equal(run(1), STORED);
    must(site_fill(&site));
    for (size_t i = 0; i < sizeof readers / sizeof(sekali *); i++)
        must_equal(fetch(readers[i] = open_store(), 1, SIZE_PIECES), SERVED);
    must_equal(run(1), SERVED);
    for (size_t i = 0; i < sizeof readers / sizeof(sekali *); i++)
        sekali_close(readers[i]);
}

Test(room, a_full_store_still_stores_and_deletes)
{
    static const size_t sizes[] = {SIZE_SMALL, SIZE_PIECES, SIZE_SMALL, SIZE_FILE};
    cache = open_with(SEKALI_SMALLEST_STORE, 0);
    for (uint64_t number = 0; number < 1000; number++) {
        must_equal(fetch(cache, number, sizes[number % 4]), STORED);
        must(site_du(&site) <= SEKALI_SMALLEST_STORE);
    }
    must(counter(cache, SEKALI_EVICTIONS) > 0);
    must_equal(run(1), STORED);
    for (uint64_t number = 0; number < 1000; number++)
        must(erase(cache, number) == SEKALI_OK && get(cache, number) == 0);
}

/* A delete takes the gate to free a large value, and leaves the tidying to the next put. */
Test(room, what_a_killed_writer_left_is_removed_even_after_a_delete)
{
    char path[PATH_MAX], orphan[PATH_MAX + 16];
    const uint64_t begun = 1;
    must_equal(put(cache = open_store(), 1, 1, SIZE_FILE), SEKALI_OK);
    must(site_path(&site, LOG_FILE, path));
    snprintf(orphan, sizeof orphan, "%.*s7.mdb", (int)(strlen(path) - strlen("0.mdb")), path);
    int fd = site_open(&site, CONTROL_FILE);
    must(mknod(orphan, S_IFREG | S_IRUSR | S_IWUSR, 0) == 0 &&
         pwrite(fd, &begun, 8, offsetof(struct control, ledger.file_changes)) == 8 && !close(fd));
    must_equal(erase(cache, 1), SEKALI_OK);
    must_equal(put(cache, 2, 1, SIZE_SMALL), SEKALI_OK);
    must(access(orphan, F_OK) != 0);
}
