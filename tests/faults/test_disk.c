/* A store on a disk: syncs, and reboots after which the control file is out of step. */
#include "store/control.h"
#include "support/interpose.h"
#include "support/rig.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/vfs.h>

FAULT_SUITE(disk);

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

static void need_a_disk(void)
{
    struct statfs filesystem;
    move_to_disk();
    must(statfs(site.root, &filesystem) == 0);
    if (filesystem.f_type == TMPFS_MAGIC)
        skip("needs /var/tmp on a disk");
}

static void need_reboots(void)
{
    need_a_disk();
    if (!site_hide_mounts())
        skip("needs the right to mount");
}

static void show_boot_id(const char *id)
{
    char path[PATH_MAX];
    sekali_close(cache);
    cache = NULL;
    snprintf(path, sizeof path, "%s/boot", site.root);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    must(write(fd, id, strlen(id)) >= 0 && close(fd) == 0);
    must(mount(path, BOOT_ID, "none", MS_BIND, NULL) == 0);
}

static void reboot(void)
{
    show_boot_id("6f1c0d0e-0000-4000-8000-000000000002\n");
}

struct image {
    enum store_file file;
    ssize_t size;
    char bytes[2 * MIB];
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

static void expect_all_synced(void)
{
    must(interpose_syncs >= 2 && interpose_unsynced_writes == 0);
    interpose_syncs = 0;
}

/* Once for the pages, and once for the meta page that leads to them. */
Test(disk, commits_are_synced)
{
    need_a_disk();
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    expect_all_synced();
    must_equal(put(cache, 2, 1, SIZE_SMALL), SEKALI_OK);
    expect_all_synced();
    must_equal(erase(cache, 2), SEKALI_OK);
    expect_all_synced();
    must_equal(fetch(cache, 1, SIZE_PIECES), SERVED);
    must_equal(interpose_syncs, 0);
}

Test(disk, nothing_is_synced_in_ram)
{
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    must_equal(interpose_syncs, 0);
}

static void write_a_history(enum store_file remembered, int later_writes)
{
    cache = open_store();
    must_equal(run(1), STORED);
    for (uint64_t number = 1; number <= 3; number++)
        must(put(cache, number, 1, SIZE_SMALL) == SEKALI_OK && get(cache, number) == 1);
    remember(remembered);
    must(put(cache, 1, 2, SIZE_SMALL) == SEKALI_OK && get(cache, 1) == 2);
    if (later_writes > 1)
        must(erase(cache, 2) == SEKALI_OK && put(cache, 4, 1, SIZE_PIECES) == SEKALI_OK);
    reboot();
    roll_back();
}

Test(disk, the_control_file_missed_one_commit)
{
    need_reboots();
    write_a_history(CONTROL_FILE, 1);
    must_equal(get(cache = open_store(), 1), 2);
    must_equal(run(1), SERVED);
    expect_recovery(cache);
}

Test(disk, the_control_file_missed_several_commits)
{
    need_reboots();
    write_a_history(CONTROL_FILE, 3);
    must_equal(run(1), SERVED);
    cache = open_store();
    for (int pass = 0; pass < 2; pass++)
        must(get(cache, 1) == 2 && get(cache, 2) == 0 && get(cache, 3) == 1 && get(cache, 4) == 1);
    must(put(cache, 1, 3, SIZE_SMALL) == SEKALI_OK && get(cache, 1) == 3);
    expect_recovery(cache);
}

/* Only a disk that lies about syncs does this. The store is then as it was earlier, and whole. */
Test(disk, the_control_file_is_newer_than_the_data)
{
    need_reboots();
    write_a_history(DATA_FILE, 3);
    cache = open_store();
    for (uint64_t number = 1; number <= 4; number++)
        must_equal(get(cache, number), number <= 3);
    must_equal(run(1), SERVED);
    expect_recovery(cache);
}

static void compute_and_stop(void)
{
    claim(cache, 2);
    raise(SIGSTOP);
}

Test(disk, markers_and_gates_from_before_a_reboot_mean_nothing)
{
    need_reboots();
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), STORED);
    pid_t owner = start_child(compute_and_stop);
    await_stop(owner);
    remember(CONTROL_FILE);
    kill_child(owner);
    /* A holder whose numbers now belong to a running thread: this one. */
    struct gate gate;
    memcpy(&gate, image.bytes + offsetof(struct control, write_gate), sizeof gate);
    gate.word = 0x1234;
    gate.holder_tid = gettid();
    memcpy(image.bytes + offsetof(struct control, write_gate), &gate, sizeof gate);
    reboot();
    roll_back();
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), SERVED);
    must_equal(fetch(cache, 2, SIZE_SMALL), STORED);
    must_equal(counter(cache, SEKALI_WAIT_TIMEOUTS), 0);
}

Test(disk, it_is_not_used_where_reboots_cannot_be_noticed)
{
    need_reboots();
    show_boot_id("");
    expect_refusal(SEKALI_UNUSABLE, "boot_id");
}
