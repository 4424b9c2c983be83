/* A store on a disk: syncs, power cuts after which its files are out of step, and overlayfs. */
#include "store/control.h"
#include "support/interpose.h"
#include "support/rig.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

FAULT_SUITE(disk);

static void need_a_disk(void)
{
    struct statfs filesystem;
    move_to_disk();
    must(statfs(site.root, &filesystem) == 0);
    if (filesystem.f_type == TMPFS_MAGIC)
        skip("needs /var/tmp on a disk");
}

struct image {
    enum store_file file;
    ssize_t size;
    char bytes[4 * MIB];
};
static struct image image;

static void remember(enum store_file file)
{
    int fd = site_open(&site, file);
    image.file = file;
    image.size = pread(fd, image.bytes, sizeof image.bytes, 0);
    close(fd);
}

static void roll_back(void)
{
    int fd = site_open(&site, image.file);
    must(image.size > 0 && pwrite(fd, image.bytes, (size_t)image.size, 0) == image.size);
    close(fd);
}

static void expect_syncs(unsigned least)
{
    must(interpose_syncs >= least);
    interpose_syncs = 0;
}

/* The value first, and then the index that leads to it. */
Test(disk, writes_are_synced)
{
    sekali_prune_options all = SEKALI_PRUNE_OPTIONS_INIT;
    all.flags = SEKALI_PRUNE_ALL;
    need_a_disk();
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    expect_syncs(2);
    must_equal(put(cache, 2, 1, SIZE_SMALL), SEKALI_OK);
    expect_syncs(2);
    must_equal(put(cache, 2, 1, SIZE_FILE), SEKALI_OK);
    expect_syncs(4);
    must_equal(erase(cache, 2), SEKALI_OK);
    expect_syncs(1);
    must_equal(fetch(cache, 1, SIZE_PIECES), SERVED);
    must_equal(interpose_syncs, 0);
    must_equal(sekali_prune(cache, &all, NULL), SEKALI_OK);
    expect_syncs(1);
}

Test(disk, nothing_is_synced_in_ram)
{
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    must_equal(fetch(cache, 2, SIZE_FILE), STORED);
    must_equal(erase(cache, 2), SEKALI_OK);
    must_equal(interpose_syncs, 0);
}

/* The power fails in a write, of which one file has nothing yet. */
static void cut_power_before(enum store_file file)
{
    need_a_disk();
    cache = open_store();
    must_equal(run(1), STORED);
    for (uint64_t number = 1; number <= 3; number++)
        must(put(cache, number, 1, SIZE_PIECES) == SEKALI_OK && get(cache, number) == 1);
    must_equal(erase(cache, 2), SEKALI_OK);
    remember(file);
    must_equal(put(cache, 4, 1, SIZE_PIECES), SEKALI_OK);
    sekali_close(cache);
    roll_back();

    cache = open_store();
    for (int pass = 0; pass < 2; pass++) {
        must(get(cache, 1) == 1 && get(cache, 2) == 0 && get(cache, 3) == 1);
        must(get(cache, 4) <= 1 && put(cache, 5, 1, SIZE_PIECES) == SEKALI_OK);
    }
    must_equal(run(1), SERVED);
    expect_recovery(cache);
}

Test(disk, the_control_file_missed_the_last_write)
{
    cut_power_before(CONTROL_FILE);
}

Test(disk, the_table_missed_the_last_write)
{
    cut_power_before(TABLE_FILE);
}

static void compute_and_stop(void)
{
    claim(cache, 2);
    raise(SIGSTOP);
}

Test(disk, markers_and_gates_from_before_a_reboot_mean_nothing)
{
    need_a_disk();
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), STORED);
    pid_t owner = start_child(compute_and_stop);
    await_stop(owner);
    remember(CONTROL_FILE);
    kill_child(owner);
    /* A holder whose numbers now belong to a running thread: this one. */
    struct gate gate;
    memcpy(&gate, image.bytes + offsetof(struct control, gate), sizeof gate);
    gate.word = 0x1234;
    gate.holder_tid = gettid();
    memcpy(image.bytes + offsetof(struct control, gate), &gate, sizeof gate);
    sekali_close(cache);
    roll_back();
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), SERVED);
    must_equal(fetch(cache, 2, SIZE_SMALL), STORED);
    must_equal(counter(cache, SEKALI_WAIT_TIMEOUTS), 0);
}

Test(disk, a_mapping_is_checked_too)
{
    struct stat status;
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("sample");
    need_a_disk();
    sample_key(key, 1);
    must_equal(put(cache = open_store(), 1, 1, SIZE_FILE), SEKALI_OK);
    must_equal(sekali_map(cache, key, NULL, &value), SEKALI_HIT);
    int fd = site_open(&site, VALUE_FILE);
    must(fstat(fd, &status) == 0 && pwrite(fd, "rot", 3, 70000) == 3);
    must(futimens(fd, (struct timespec[]){status.st_atim, status.st_mtim}) == 0 && close(fd) == 0);
    must_equal(sekali_map(cache, key, NULL, &value), SEKALI_MISS);
    sekali_value_free(&value);
    sekali_key_free(key);
}

static void mount_overlay(void)
{
    char options[4 * PATH_MAX];
    char merged[PATH_MAX];
    need_a_disk();
    must(chdir(site.root) == 0 && mkdir("lower", S_IRWXU) == 0 && mkdir("upper", S_IRWXU) == 0 &&
         mkdir("work", S_IRWXU) == 0 && mkdir("top", S_IRWXU) == 0);
    snprintf(options, sizeof options, "lowerdir=%s/lower,upperdir=%s/upper,workdir=%s/work",
             site.root, site.root, site.root);
    snprintf(merged, sizeof merged, "%s/top", site.root);
    if (!site_hide_mounts() || mount("overlay", merged, "overlay", 0, options) != 0)
        skip("needs the right to mount overlayfs");
    snprintf(site.store, sizeof site.store, "%s/top/store", site.root);
}

static int count_flight(void *flights, const sekali_flight_info *flight)
{
    (void)flight;
    return ++*(int *)flights < 0;
}

static void write_a_lot(void)
{
    for (uint64_t version = 1; version <= 50; version++) {
        sekali_result result = put(cache, (uint64_t)getpid(), version, SIZE_PIECES);
        must(result == SEKALI_BUSY || get(cache, (uint64_t)getpid()) == version);
    }
}

/* A mapping of one of its files does not keep a lock on that file. */
Test(disk, sessions_hold_on_overlayfs)
{
    pid_t writers[4];
    int flights = 0;
    mount_overlay();
    must_equal(put(cache = open_store(), 1, 1, SIZE_SMALL), SEKALI_OK);
    pid_t owner = start_child(compute_and_stop);
    await_stop(owner);
    must(sekali_list_flights(cache, NULL, count_flight, &flights) == SEKALI_OK && flights == 1);
    kill_child(owner);
    must_equal(fetch(cache, 2, SIZE_SMALL), STORED);
    for (size_t i = 0; i < 4; i++)
        writers[i] = start_child(write_a_lot);
    for (size_t i = 0; i < 4; i++)
        must_equal(wait_status(writers[i]), 0);
    must_equal(get(cache, 1), 1);
    sekali_close(cache);
    cache = NULL;
    must(umount2("top", MNT_DETACH) == 0);
}
