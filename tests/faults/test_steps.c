/* A writer that is killed at every instruction in turn. It is single-stepped once; each time that
 * it has changed the files, a copy of them stands for the store as a kill would leave it. */
#include "store/control.h"
#include "support/rig.h"
#include "system/checksum.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

FAULT_SUITE(steps);

enum { KEY = 1, BYSTANDER = 2, OLD = 1, NEW = 2, LATER = 3 };

static bool deletes;

static void be_the_writer(void)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("sample");
    must_equal(put(cache, KEY, OLD, SIZE_SMALL), SEKALI_OK);
    must_equal(get(cache, KEY), OLD);
    sample_key(key, KEY);
    must(sample_write((struct sample){KEY, NEW, SIZE_SMALL, SEKALI_FOREVER}, &value));
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        return;
    kill(getpid(), SIGSTOP);
    if (deletes)
        sekali_delete(cache, key);
    else
        sekali_put(cache, key, value.data, value.size, NULL);
    _exit(0);
}

/* Returns whether the write had taken effect. */
static bool examine_a_copy(void)
{
    struct site copy = site;
    snprintf(copy.store, sizeof copy.store, "%s/copy", site.root);
    must(site_copy_store(&site, &copy));
    sekali *handle = sekali_open(copy.store, NULL);
    uint64_t new_version = deletes ? 0 : NEW;
    uint64_t first_seen = get(handle, KEY);
    must(first_seen == OLD || first_seen == new_version);
    must_equal(put(handle, BYSTANDER, NEW, SIZE_SMALL), SEKALI_OK);
    uint64_t settled = get(handle, KEY);
    must_equal(settled, first_seen);
    must_equal(sekali_prune(handle, NULL, NULL), SEKALI_OK);
    must(get(handle, KEY) == settled && get(handle, BYSTANDER) == NEW);
    must_equal(counter(handle, SEKALI_ENTRIES), settled ? 2 : 1);
    must(put(handle, KEY, LATER, SIZE_SMALL) == SEKALI_OK && get(handle, KEY) == LATER);
    must(erase(handle, KEY) == SEKALI_OK && get(handle, KEY) == 0);
    must_equal(counter(handle, SEKALI_CORRUPT), 0);
    sekali_close(handle);
    site_remove_store(&copy);
    return settled == new_version;
}

static const unsigned char *map(enum store_file file, size_t size)
{
    int fd = site_open(&site, file);
    const unsigned char *start = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    must(start != MAP_FAILED);
    close(fd);
    return start;
}

static void step_through(void)
{
    enum { DATA_BYTES = 16 * 4096, TABLE_BYTES = 256 };
    if (SANITIZED)
        skip("sanitized code has too many instructions");
    must_equal(put(cache = open_with(SEKALI_SMALLEST_STORE, 0), BYSTANDER, OLD, SIZE_SMALL),
               SEKALI_OK);
    lift_time_limit();
    pid_t writer = start_child(be_the_writer);
    int status = wait_status(writer);
    if (status == 0)
        skip("needs ptrace");
    const unsigned char *control = map(CONTROL_FILE, CONTROL_FIRST_SIZE);
    const unsigned char *data = map(LOG_FILE, DATA_BYTES);
    const unsigned char *table = map(TABLE_FILE, TABLE_BYTES);
    uint64_t last_sum = 0;
    int states[2] = {0, 0};
    for (; WIFSTOPPED(status); status = wait_status(writer)) {
        /* Counters and diagnosis are left out: they steer nothing. */
        uint64_t sum = checksum_extend(0, control, offsetof(struct control, cutoffs));
        sum = checksum_extend(sum, table, TABLE_BYTES);
        sum = checksum_extend(sum, control + sizeof(struct control),
                              CONTROL_FIRST_SIZE - sizeof(struct control));
        sum = checksum_extend(sum, data, DATA_BYTES);
        if (sum != last_sum)
            states[examine_a_copy()]++;
        last_sum = sum;
        must(ptrace(PTRACE_SINGLESTEP, writer, NULL, NULL) == 0);
    }
    must_equal(status, 0);
    must(states[false] > (deletes ? 0 : 10) && states[true] > 1);
}

Test(steps, replacing_a_value)
{
    step_through();
}

Test(steps, deleting_a_value)
{
    deletes = true;
    step_through();
}
