/* File and glob fields: what changes a key, what keeps a result from being stored, and when a
 * digest is remembered. Each test runs in a directory and a process of its own. */
#include "files/fields.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <unistd.h>

static char directory[256];
static sekali_key *key;
static sekali_value record;
static unsigned records_written;
static struct key_id looked_up;

/* A store with room for one record. */
static bool recall(void *cache, const unsigned char *id, sekali_value *out)
{
    (void)cache, (void)id;
    return record.size > 0 && sekali_value_append(out, record.data, record.size) == SEKALI_OK;
}

static void remember(void *cache, const unsigned char *id, const void *data, size_t size)
{
    (void)cache, (void)id;
    record.size = 0;
    sekali_value_append(&record, data, size);
    records_written++;
}

static struct key_services services = {.recall = recall, .remember = remember};

static void shell(const char *command)
{
    cr_assert_eq(system(command), 0, "%s", command);
}

static void enter(const char *parent)
{
    snprintf(directory, sizeof directory, "%s/sekali-key-XXXXXX", parent);
    cr_assert(mkdtemp(directory) && chdir(directory) == 0);
    key = sekali_key_new("t");
    shell("mkdir -p in/sub && printf ab >in/a && printf c >in/sub/b.c && echo >target && "
          "ln -s ../target in/link");
}

static void in_memory(void)
{
    enter("/dev/shm");
}

/* The variable points these tests at another filesystem, such as XFS or an overlay. */
static void on_disk(void)
{
    const char *parent = getenv("SEKALI_TEST_DISK");
    enter(parent ? parent : "/var/tmp");
}

static void leave(void)
{
    char command[300];
    snprintf(command, sizeof command, "rm -rf '%s'", directory);
    shell(command);
    sekali_key_free(key);
    sekali_value_free(&record);
}

TestSuite(files, .init = in_memory, .fini = leave, .timeout = 60);
TestSuite(memo, .init = on_disk, .fini = leave, .timeout = 60);

/* Looks the key up, and says whether it differs from the last time. */
static bool key_changed(void)
{
    unsigned char before[SEKALI_DIGEST_SIZE];
    memcpy(before, looked_up.digest, sizeof before);
    cr_assert_eq(key_resolve(key, &services, &looked_up), SEKALI_OK, "%s",
                 sekali_key_status_text(key));
    return memcmp(before, looked_up.digest, sizeof before) != 0;
}

static sekali_result confirm(void)
{
    struct key_id id;
    sekali_result result = key_confirm(key, &services, &id);
    cr_assert(result != SEKALI_OK || memcmp(&id, &looked_up, sizeof id) == 0);
    return result;
}

static void expect_after(const char *command, sekali_result confirmed, bool changed)
{
    key_changed();
    shell(command);
    cr_expect_eq(confirm(), confirmed, "%s", command);
    cr_expect_eq(key_changed(), changed, "%s", command);
}

#define EXPECT_MISS(command) expect_after(command, SEKALI_INPUT_CHANGED, true)
#define EXPECT_UNSEEN(command) expect_after(command, SEKALI_OK, false)
/* The pause gets past a tick of coarse timestamps. */
#define EXPECT_ONLY_TOUCHED(command)                                                               \
    expect_after("sleep 0.02; " command, SEKALI_INPUT_CHANGED, false)

Test(files, changes_to_a_tree)
{
    sekali_key_file(key, "v", "in");
    EXPECT_UNSEEN("cat in/a >elsewhere");
    EXPECT_MISS("printf a >in/a; printf bc >in/sub/b.c");
    EXPECT_MISS("cp -p in/a old; printf z >in/a; touch -r old in/a");
    EXPECT_MISS(": >in/sub/.new");
    EXPECT_MISS("mv in/sub/.new in/sub/new");
    EXPECT_MISS("rm in/sub/new");
    EXPECT_MISS("mkdir in/empty");
    EXPECT_MISS("chmod +x in/a");
    EXPECT_MISS("echo more >>target");
    EXPECT_MISS("rm target");
    EXPECT_ONLY_TOUCHED("touch in/a");
    EXPECT_ONLY_TOUCHED("cp -p in/a old; echo >in/a; cp -p old in/a");
    EXPECT_ONLY_TOUCHED(": >in/sub/new; rm in/sub/new");
}

Test(files, missing_empty_and_null_differ)
{
    sekali_key_file(key, "v", "path");
    EXPECT_MISS(": >path");
    EXPECT_MISS("ln -sf /dev/null path");
    EXPECT_ONLY_TOUCHED("ln -sf target path; ln -sf /dev/null path");
}

Test(files, patterns)
{
    sekali_key_glob(key, "v", "in/**.{c,h}");
    EXPECT_UNSEEN("echo >in/a; echo >in/.hidden.c; mkfifo in/pipe; mkdir in/new");
    EXPECT_MISS("echo >in/new/x.h");
    EXPECT_MISS("mv in/sub/b.c in/b.c");
    EXPECT_ONLY_TOUCHED("touch in/b.c");
}

Test(files, outputs_and_the_store_are_left_out)
{
    shell("mkdir in/store; ln -s in alias");
    services.store_path = "in/store";
    sekali_key_file(key, "v", "in");
    sekali_key_glob(key, "w", "in/*");
    sekali_key_exclude(key, "./alias/build/deep/out/");
    EXPECT_UNSEEN("mkdir -p in/build/deep/out; echo >in/build/deep/out/x");
    EXPECT_UNSEEN("rm -r in/build; echo >in/store/sekali-1.control");
    EXPECT_MISS("echo >in/store/notes");
    EXPECT_MISS("mkdir -p in/build/deep; echo >in/build/deep/other");
}

static void expect_refusal(const char *command, sekali_result result, const char *text)
{
    shell(command);
    cr_expect_eq(key_resolve(key, &services, &looked_up), result, "%s", command);
    cr_expect(strstr(sekali_key_status_text(key), text), "%s", sekali_key_status_text(key));
    shell("rm -rf in/odd");
    cr_expect_neq(confirm(), SEKALI_OK);
    key_changed();
}

Test(files, inputs_that_cannot_be_keyed)
{
    sekali_key_file_bounded(key, "v", "in", 4, 100);
    expect_refusal("mkfifo in/odd", SEKALI_INPUT_UNREADABLE, "in/odd: it is a pipe");
    expect_refusal("ln -s odd in/odd", SEKALI_INPUT_UNREADABLE, "in/odd");
    expect_refusal("ln -s . in/odd", SEKALI_INPUT_UNREADABLE, "loop");
    expect_refusal("ln -s /dev/zero in/odd", SEKALI_INPUT_UNREADABLE, "device");
    expect_refusal("truncate -s 1T in/odd", SEKALI_INPUT_TOO_LARGE, "100 bytes");
    expect_refusal("mkdir in/odd; touch in/odd/1 in/odd/2", SEKALI_INPUT_TOO_LARGE, "4 files");
    if (geteuid() != 0)
        expect_refusal(": >in/odd; chmod 0 in/odd", SEKALI_INPUT_UNREADABLE, "in/odd");
}

Test(files, a_copy_is_confirmed_in_the_directory_of_the_lookup)
{
    sekali_key_file(key, "v", "in");
    key_changed();
    sekali_key *original = key;
    key = key_clone(original);
    sekali_key_free(original);
    cr_assert_eq(chdir("in/sub"), 0);
    cr_assert_eq(confirm(), SEKALI_OK);
}

Test(files, a_deep_tree_needs_one_descriptor)
{
    shell("mkdir -p in/$(printf 'd/%.0s' $(seq 500)); head -c 9M /dev/zero | split -b 40k - in/");
    sekali_key_file(key, "v", "in");
    key_changed();
    struct rlimit before;
    int lowest = dup(STDERR_FILENO);
    close(lowest);
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest + 1, before.rlim_max});
    cr_expect_not(key_changed());
    setrlimit(RLIMIT_NOFILE, &before);
}

static void wait_until_still(void)
{
    usleep(2100 * 1000);
}

/* The page is dirty before the lookup, so a later write to it moves no timestamp by itself. */
static void expect_mapped_write_to_be_seen(unsigned records)
{
    int descriptor = open("in/a", O_RDWR);
    char *page = mmap(NULL, 2, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    cr_assert_neq(page, MAP_FAILED);
    page[0] = '1';
    sekali_key_file(key, "v", "in/a");
    wait_until_still();
    key_changed();
    cr_expect_eq(records_written, records);
    page[0] = '2';
    cr_expect_eq(confirm(), SEKALI_INPUT_CHANGED);
    cr_expect(key_changed());
}

Test(files, tmpfs_is_never_remembered)
{
    expect_mapped_write_to_be_seen(0);
}

static void require_trusted_filesystem(void)
{
    struct statfs filesystem;
    if (!getenv("SEKALI_TEST_DISK") &&
        (statfs(".", &filesystem) != 0 || filesystem.f_type != EXT4_SUPER_MAGIC))
        cr_skip_test("/var/tmp is not ext4");
}

Test(memo, a_mapped_write_is_seen)
{
    require_trusted_filesystem();
    expect_mapped_write_to_be_seen(1);
}

Test(memo, still_files_are_remembered_once_and_edits_are_seen)
{
    require_trusted_filesystem();
    sekali_key_file(key, "v", "in");
    key_changed();
    wait_until_still();
    cr_expect_not(key_changed());
    unsigned written = records_written;
    cr_assert_gt(written, 0);
    cr_expect_not(key_changed());
    cr_expect_eq(records_written, written);

    /* A forged digest shows that the record is believed, and a forged boot time that it is not. */
    ((unsigned char *)record.data)[record.size - 1] ^= 1;
    cr_expect(key_changed());
    *(int64_t *)record.data -= INT64_C(5000000000);
    cr_expect(key_changed());
    EXPECT_MISS("cp -p in/a old; printf zz >in/a; touch -r old in/a");
}

Test(memo, each_of_a_thousand_rewrites_is_seen)
{
    sekali_key_file(key, "v", "in/a");
    int descriptor = open("in/a", O_WRONLY);
    for (int round = 0; round < 1000; round++)
        cr_assert(pwrite(descriptor, &round, sizeof round, 0) > 0 && key_changed());
}

static void truncate_input(void *calls, const char *path, uint64_t done, uint64_t total)
{
    cr_expect(done <= total && truncate(path, 0) == 0);
    ++*(unsigned *)calls;
}

Test(memo, progress_is_reported_and_truncation_meanwhile_is_survived)
{
    unsigned calls = 0;
    shell("truncate -s 1T huge");
    services.hashing = truncate_input;
    services.context = &calls;
    sekali_key_file(key, "v", "huge");
    cr_expect_eq(key_resolve(key, &services, &looked_up), SEKALI_INPUT_CHANGED);
    cr_expect_geq(calls, 2);
}
