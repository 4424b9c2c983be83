/* Places that are not used, and files that are not touched. */
#include "support/interpose.h"
#include "support/rig.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>

FAULT_SUITE(trust);

static const char precious[] = "precious";

static char *join(const char *directory, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/%s", directory, name);
    return path;
}

static void plant(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    must(write(fd, precious, sizeof precious) == sizeof precious);
    close(fd);
}

static void expect_untouched(const char *path)
{
    char text[2 * sizeof precious];
    int fd = open(path, O_RDONLY);
    must_or(read(fd, text, sizeof text) == sizeof precious && !strcmp(text, precious),
            "%s was changed", path);
    close(fd);
}

static void need_root(void)
{
    if (geteuid() != 0)
        skip("needs root, to make files of another user");
}

static void store_one_value(void)
{
    sekali *handle = open_store();
    must_equal(fetch(handle, 1, SIZE_SMALL), STORED);
    sekali_close(handle);
}

static void expect_distrust(const char *words)
{
    expect_refusal(SEKALI_UNTRUSTED, words);
    sekali *handle = open_store();
    must_equal(get(handle, 1), 0);
    sekali_close(handle);
}

Test(trust, a_new_store_is_private_whatever_the_umask)
{
    char path[PATH_MAX];
    struct stat status;
    umask(0);
    store_one_value();
    must(stat(site.store, &status) == 0 && (status.st_mode & ALLPERMS) == 0700);
    for (enum store_file file = CONTROL_FILE; file <= TABLE_FILE; file++)
        must(site_path(&site, file, path) && stat(path, &status) == 0 &&
             (status.st_mode & ALLPERMS) == 0600);
}

Test(trust, a_directory_that_others_can_write)
{
    store_one_value();
    must(chmod(site.store, 0770) == 0);
    expect_distrust("writable by others");
    must(chmod(site.store, 01707) == 0);
    expect_distrust("writable by others");
    cache = open_store();
    must(chmod(site.store, 0755) == 0);
    expect_recovery(cache);
    must_equal(get(cache, 1), 1);
}

Test(trust, files_that_others_can_write)
{
    char path[PATH_MAX];
    store_one_value();
    for (enum store_file file = CONTROL_FILE; file <= TABLE_FILE; file++) {
        must(site_path(&site, file, path) && chmod(path, 0666) == 0);
        expect_distrust("not private");
        must(chmod(path, 0600) == 0);
    }
}

Test(trust, a_directory_of_another_user)
{
    need_root();
    store_one_value();
    must(chown(site.store, STRANGER, STRANGER) == 0);
    expect_distrust("another user");
    must(chown(site.store, 0, 0) == 0 && chown(site.root, STRANGER, STRANGER) == 0);
    expect_distrust("another user");
}

Test(trust, a_symlink_is_followed_only_from_a_private_place)
{
    char real[PATH_MAX];
    store_one_value();
    must(rename(site.store, join(site.root, "real", real)) == 0 &&
         symlink("real", site.store) == 0);
    must_equal(get(cache = open_store(), 1), 1);
    must(chmod(site.root, 01777) == 0);
    expect_distrust("symlink");
}

Test(trust, a_symlink_planted_for_the_users_directory)
{
    char path[PATH_MAX];
    char text[SEKALI_TEXT_SIZE];
    if (!site_hide_mounts())
        skip("needs the right to mount");
    must(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=16m") == 0);
    snprintf(path, sizeof path, "/dev/shm/sekali-%u", geteuid());
    must(mkdir("/dev/shm/trap", 0700) == 0 && symlink("trap", path) == 0);
    cache = sekali_open("web", NULL);
    must_equal(fetch(cache, 1, SIZE_SMALL), UNCACHED);
    must(strstr(sekali_status_text(cache, text), "symlink"));
    snprintf(site.store, sizeof site.store, "%s", sekali_path(cache));
    expect_distrust("symlink");
    must(rmdir("/dev/shm/trap") == 0 && unlink(path) == 0);
    expect_recovery(cache);
    must(umount2("/dev/shm", MNT_DETACH) == 0);
}

Test(trust, a_symlink_in_place_of_a_file)
{
    char path[PATH_MAX];
    char target[PATH_MAX];
    plant(join(site.root, "target", target));
    for (enum store_file file = CONTROL_FILE; file <= TABLE_FILE; file++) {
        store_one_value();
        must(site_path(&site, file, path) && unlink(path) == 0 && symlink(target, path) == 0);
        expect_refusal(SEKALI_UNUSABLE, "symbolic links");
        expect_untouched(target);
        site_remove_store(&site);
    }
}

Test(trust, a_file_in_place_of_the_directory)
{
    plant(site.store);
    expect_refusal(SEKALI_UNUSABLE, "not a directory");
    expect_untouched(site.store);
}

Test(trust, other_files_and_other_formats_are_left_alone)
{
    static const char *const names[] = {"letter.txt",
                                        "data.mdb",
                                        "lock.mdb",
                                        "sekali-3.control",
                                        "sekali-3.0123456789abcdef.0.mdb",
                                        "sekali-2.notes.mdb",
                                        "sekali-2.control.bak",
                                        "sekali-2.0123456789abcdef.0.mdb.bak"};
    char path[PATH_MAX];
    must(mkdir(site.store, 0755) == 0);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        plant(join(site.store, names[i], path));
    expect_recovery(cache = open_store());
    sekali_prune_options everything = SEKALI_PRUNE_OPTIONS_INIT;
    everything.flags = SEKALI_PRUNE_ALL;
    must_equal(sekali_prune(cache, &everything, NULL), SEKALI_OK);
    must_equal(put(cache, 1, 1, SIZE_SMALL), SEKALI_OK);
    must(site_path(&site, LOG_FILE, path) && truncate(path, 0) == 0);
    expect_recovery(cache);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        expect_untouched(join(site.store, names[i], path));
}

static void meet_closed_directories(void)
{
    drop_privileges();
    must(chmod(site.root, 0500) == 0);
    expect_refusal(SEKALI_UNUSABLE, "Permission denied");
    must(chmod(site.root, 0700) == 0 && mkdir(site.store, 0500) == 0);
    expect_refusal(SEKALI_UNUSABLE, "Permission denied");
    must(chmod(site.store, 0) == 0);
    expect_refusal(SEKALI_UNUSABLE, "Permission denied");
    sekali *handle = open_store();
    must(chmod(site.store, 0700) == 0);
    expect_recovery(handle);
}

Test(trust, a_directory_that_is_read_only_or_unreadable)
{
    in_child(meet_closed_directories);
}

Test(trust, a_read_only_filesystem)
{
    mount_small_tmpfs(32 * MIB);
    store_one_value();
    must(mount("none", site.root, "tmpfs", MS_REMOUNT | MS_RDONLY, NULL) == 0);
    expect_refusal(SEKALI_UNUSABLE, "Read-only file system");
    cache = open_store();
    must(mount("none", site.root, "tmpfs", MS_REMOUNT, NULL) == 0);
    expect_recovery(cache);
}

Test(trust, network_and_fuse_filesystems)
{
    static const uint32_t types[] = {NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, V9FS_MAGIC,
                                     FUSE_SUPER_MAGIC};
    char text[16];
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        interpose_filesystem = types[i];
        snprintf(text, sizeof text, "%#x", types[i]);
        setenv("FAULTS_FILESYSTEM", text, 1);
        expect_refusal(SEKALI_UNUSABLE, "network or FUSE");
    }
    must_equal(site_du(&site), 0);
}

Test(trust, run_is_silent_when_all_is_well)
{
    struct run quiet = {.number = 1, .is_quiet = true};
    for (int i = 0; i < 2; i++) {
        run_with(&quiet);
        must(quiet.said[0] == '\0');
    }
    must_equal(counter(cache = open_store(), SEKALI_HITS), 1);
}
