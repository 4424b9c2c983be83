/* A format 1 store is taken over by the format 2 store that is made beside it.
 *
 * store-1-full.tar.xz is never made again. Release 0.1.0 put the values below into a 4 MiB store,
 * deleted every 50th, and evicted some. Every 7th has a TTL of 200 years, from January 2027. */
#include "store/control.h"
#include "support/dice.h"
#include "support/lmdb_layout.h"
#include "support/rig.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

FAULT_SUITE(import);

enum { IDS = 1500, ENTRIES = 1373, SUM_OF_IDS = 1042357, LONG_NAME_SIZE = 200 };
#define TTL_MS (INT64_C(200) * 365 * 86400 * 1000)
#define MADE_AT 1798900000

static const char *long_name(void)
{
    static char name[LONG_NAME_SIZE + 1];
    return memset(name, 'n', LONG_NAME_SIZE);
}

static sekali_key *key_of(int id)
{
    static sekali_key *key;
    key = key ? key : sekali_key_new("");
    sekali_key_reset(key, id % 3 ? "full" : long_name());
    sekali_key_int(key, "id", id);
    return key;
}

static bool has_old_value(sekali *handle, int id)
{
    static sekali_value value = SEKALI_VALUE_INIT;
    if (sekali_get(handle, key_of(id), &value) != SEKALI_HIT || value.tag == SEKALI_TAG_PHP)
        return false;
    must_equal(value.size, id % 200 == 199 ? 70000 + id
                           : id % 10 == 9  ? 9000 + id
                                           : id * 37 % 2500);
    must_equal(value.tag, id % 2);
    for (size_t i = 0; i < value.size; i++)
        must(((unsigned char *)value.data)[i] == (unsigned char)(id + i / 512));
    return true;
}

static void unpack_for_any_lmdb(void)
{
    char command[2 * PATH_MAX];
    if (sysconf(_SC_PAGESIZE) != 4096 || time(NULL) < MADE_AT)
        skip("needs 4 KiB pages, and a clock past the store's making");
    lift_time_limit();
    must(mkdir(site.store, S_IRWXU) == 0 || access(site.store, F_OK) == 0);
    snprintf(command, sizeof command, "tar -xJmf \"$FORMAT_1_STORE\" -C %s", site.store);
    must(system(command) == 0);
}

static void unpack(void)
{
    if (MDB_VERSION_MAJOR > 0)
        skip("the old store was made with LMDB 0.9");
    unpack_for_any_lmdb();
}

static size_t old_files(void)
{
    char pattern[PATH_MAX];
    glob_t files = {0};
    snprintf(pattern, sizeof pattern, "%s/sekali-1.*", site.store);
    size_t count = glob(pattern, 0, NULL, &files) == 0 ? files.gl_pathc : 0;
    globfree(&files);
    return count;
}

/* Apart from the ids from `end` on. */
static void expect_whole(sekali *handle, int end)
{
    int count = 0;
    int sum = 0;
    for (int id = 0; id < IDS; id++) {
        bool is_there = has_old_value(handle, id);
        must(!is_there || (id < end && id % 50 != 0));
        is_there |= id >= end;
        count += is_there;
        sum += is_there ? id : 0;
    }
    must(count == ENTRIES && sum == SUM_OF_IDS);
    must_equal(old_files(), 0);
}

static int check_ttl(void *with_ttl, const sekali_entry_info *entry)
{
    must(entry->age_ms > 0);
    if (entry->ttl_left_ms != SEKALI_FOREVER) {
        must_equal(entry->age_ms + entry->ttl_left_ms, TTL_MS);
        must(entry->age_ms > (time(NULL) - MADE_AT - 3600) * 1000);
        ++*(int *)with_ttl;
    }
    return 0;
}

static void import_whole(unsigned flags)
{
    sekali_stats *stats;
    int with_ttl = 0;
    unpack();
    cache = open_with(0, flags);
    must_equal(sekali_status(cache), SEKALI_OK);
    expect_whole(cache, IDS);
    must(sekali_list_entries(cache, NULL, check_ttl, &with_ttl) == SEKALI_OK && with_ttl > 150);
    must_equal(sekali_stats_read(cache, NULL, &stats), SEKALI_OK);
    must(stats->max_size_bytes == 4 * MIB && site_du(&site) <= 4 * MIB);
    must(stats->namespace_count == 2 && stats->counters[SEKALI_ENTRIES] == ENTRIES);
    sekali_stats_free(stats);
}

Test(import, a_full_store_in_ram)
{
    import_whole(0);
}

Test(import, a_full_store_on_a_disk_by_a_handle_that_makes_none)
{
    move_to_disk();
    import_whole(SEKALI_OPEN_EXISTING);
}

Test(import, it_happens_once_even_if_an_old_worker_makes_its_files_again)
{
    char path[PATH_MAX];
    import_whole(0);
    must_equal(sekali_delete(cache, key_of(IDS - 1)), SEKALI_OK);
    unpack();
    for (int harm = 0; harm < 3; harm++) {
        sekali_close(cache);
        if (harm > 0)
            must(site_path(&site, CONTROL_FILE, path) &&
                 (harm == 1 ? truncate(path, 100) : unlink(path)) == 0);
        must_equal(put(cache = open_store(), 1, 1, SIZE_SMALL), SEKALI_OK);
        must(!has_old_value(cache, IDS - 1) && old_files() == 2);
    }
}

static int blow;
static int64_t delay_ns;

static void open_until_the_blow(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = blow};
    timer_t timer;
    must(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    must(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns}, NULL) == 0);
    open_store();
    while (blow == SIGKILL)
        pause();
}

/* About as long as an import takes here. */
static uint64_t import_ns(void)
{
    unpack();
    int64_t began_ms = held_ms();
    sekali_close(open_store());
    uint64_t spent_ms = (uint64_t)(held_ms() - began_ms) + 2;
    site_remove_store(&site);
    return (spent_ms < 900 ? spent_ms : 900) * 1000000;
}

static bool is_pending(void)
{
    struct identity identity;
    site_peek(&site, 0, &identity, sizeof identity);
    return identity.import == IMPORT_PENDING;
}

Test(import, a_kill_at_any_point_loses_nothing)
{
    uint64_t dice = 1;
    uint64_t span_ns = import_ns();
    blow = SIGKILL;
    for (int round = 0, cut_short = 0; round < 30 || cut_short < 10; round++) {
        must(round < 500);
        unpack();
        for (int kills = 0; kills < 2; kills++) {
            delay_ns = 1 + (int64_t)dice_below(&dice, span_ns);
            must_equal(wait_status(start_child(open_until_the_blow)), SIGKILL);
            cut_short += is_pending();
        }
        sekali *handle = open_store();
        expect_whole(handle, IDS);
        sekali_close(handle);
        site_remove_store(&site);
    }
}

Test(import, keys_that_are_written_or_deleted_meanwhile_are_passed_over)
{
    enum { CHANGED = 20 };
    uint64_t dice = 1;
    uint64_t span_ns = import_ns();
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.tag = SEKALI_TAG_PHP;
    blow = SIGSTOP;
    for (int round = 0, met = 0; met < 5; round++) {
        must(round < 500);
        unpack();
        delay_ns = 1 + (int64_t)dice_below(&dice, span_ns);
        pid_t importer = start_child(open_until_the_blow);
        bool is_stopped = wait_status(importer) != 0;
        sekali *handle = open_store();
        met += is_pending();
        for (int id = IDS - CHANGED; id < IDS; id++) {
            sekali_result result = id % 2 ? sekali_delete(handle, key_of(id))
                                          : sekali_put(handle, key_of(id), "x", 1, &policy);
            must(result == SEKALI_OK || (result == SEKALI_BUSY && id % 2 == 0));
        }
        must(!is_stopped || kill(importer, SIGCONT) == 0);
        while (is_stopped && wait_status(importer) != 0)
            must(kill(importer, SIGCONT) == 0);
        expect_whole(handle, IDS - CHANGED);
        sekali_close(handle);
        site_remove_store(&site);
    }
}

Test(import, where_both_cannot_fit_the_old_one_is_left_untouched)
{
    char text[SEKALI_TEXT_SIZE];
    char command[2 * PATH_MAX];
    mount_small_tmpfs(7 * MIB);
    unpack();
    cache = open_store();
    must_equal(sekali_status(cache), SEKALI_NO_ROOM);
    must(strstr(sekali_status_text(cache, text), "format 1 entries were not imported"));
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
    must(!has_old_value(cache, IDS - 1));
    snprintf(command, sizeof command,
             "for f in %s/sekali-1.*; do tar -xJOf \"$FORMAT_1_STORE\" \"${f##*/}\" | cmp - \"$f\" "
             "|| exit 1; done",
             site.store);
    must(old_files() == 2 && system(command) == 0);
}

Test(import, one_that_this_lmdb_cannot_read_is_left_untouched)
{
    char text[SEKALI_TEXT_SIZE];
    char command[3 * PATH_MAX];
    unpack_for_any_lmdb();
    snprintf(command, sizeof command,
             "cd %s && printf c | dd of=\"$(echo *.mdb)\" bs=1 seek=%d conv=notrunc status=none && "
             "cksum sekali-1.* >../before",
             site.store, META_VERSION_AT);
    must(system(command) == 0);
    cache = open_store();
    must(strstr(sekali_status_text(cache, text), "format 1 entries were not imported"));
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
    must(!has_old_value(cache, IDS - 1));
    snprintf(command, sizeof command, "cd %s && cksum sekali-1.* | cmp - ../before", site.store);
    must(system(command) == 0);
}

Test(import, damage_gives_no_wrong_value)
{
    char pattern[PATH_MAX];
    glob_t files;
    uint64_t dice = 1;
    int lost = 0;
    for (int round = 0; round < 30; round++) {
        unpack();
        snprintf(pattern, sizeof pattern, "%s/*.mdb", site.store);
        must(glob(pattern, 0, NULL, &files) == 0);
        FILE *data = fopen(files.gl_pathv[0], "r+");
        must(data);
        for (int blows = 0; blows < 20; blows++) {
            uint64_t at = dice_below(&dice, 800) * 4096 + dice_below(&dice, blows % 2 ? 32 : 4096);
            must(fseek(data, (long)at, SEEK_SET) == 0 && fputc((int)dice_roll(&dice), data) >= 0);
        }
        fclose(data);
        globfree(&files);
        sekali *handle = open_store();
        for (int id = IDS - 49; id < IDS; id++)
            lost += !has_old_value(handle, id);
        must_equal(fetch(handle, 1, SIZE_SMALL), STORED);
        sekali_close(handle);
        site_remove_store(&site);
    }
    must(lost > 0);
}
