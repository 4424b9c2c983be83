/* Peers that are stopped or killed at a chosen place: holding the gate, or computing. */
#include "cache/handle.h"
#include "store/gate.h"
#include "support/rig.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>

FAULT_SUITE(peers);

/* Well below one wait for a stalled holder. */
enum { NO_WAIT_MS = SANITIZED ? 60 : 35 };
static struct cue ready;
static struct cue go_on;
static bool has_held;

static sekali_result hold_the_gate(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    struct writer writer = {.store = store, .patience_ns = USUAL_PATIENCE_NS};
    if (has_held)
        return SEKALI_OK;
    must_equal(gate_enter(&writer), SEKALI_OK);
    has_held = true;
    cue_give(&ready);
    cue_await(&go_on);
    gate_leave(&writer);
    return SEKALI_OK;
}

static void be_a_holder(void)
{
    must_equal(handle_run_writer(open_store(), hold_the_gate, NULL), SEKALI_OK);
}

static void prepare(void)
{
    ready = cue_new();
    go_on = cue_new();
    must_equal(fetch(cache = open_store(), 1, SIZE_SMALL), STORED);
    must_equal(run(1), STORED);
}

static pid_t stop_another_holder(void)
{
    pid_t holder = start_child(be_a_holder);
    cue_await(&ready);
    must(kill(holder, SIGSTOP) == 0);
    await_stop(holder);
    return holder;
}

static pid_t stop_a_holder(void)
{
    prepare();
    return stop_another_holder();
}

static void let_go_on(pid_t holder)
{
    cue_give(&go_on);
    must(kill(holder, SIGCONT) == 0);
    must_equal(wait_status(holder), 0);
}

static void expect_no_wait(sekali *handle, size_t size)
{
    int64_t began_ms = held_ms();
    must_equal(fetch(handle, fresh_number(), size), UNCACHED);
    int64_t spent_ms = held_ms() - began_ms;
    must_or(spent_ms < NO_WAIT_MS, "it waited again, for %" PRId64 " ms", spent_ms);
}

Test(peers, a_stopped_writer_costs_one_wait)
{
    pid_t holder = stop_a_holder();
    must_equal(fetch(cache, 2, SIZE_SMALL), UNCACHED);
    expect_no_wait(cache, SIZE_SMALL);
    expect_refusal(SEKALI_BUSY, "write lock");
    must_equal(fetch(cache, 1, SIZE_SMALL), SERVED);
    must_equal(run(1), SERVED);
    must(counter(cache, SEKALI_UNSTORED_TROUBLE) > 0);
    let_go_on(holder);
    expect_recovery(cache);
}

Test(peers, a_counter_does_not_insist_behind_a_stopped_writer)
{
    pid_t holder = stop_a_holder();
    sekali_key *key = sekali_key_new("counter");
    int64_t began_ms = held_ms();
    for (int i = 0; i < 20; i++)
        must_equal(sekali_increment(cache, key, 1, NULL, NULL), SEKALI_BUSY);
    must(held_ms() - began_ms < 1000);
    let_go_on(holder);
    must_equal(sekali_increment(cache, key, 1, NULL, NULL), SEKALI_OK);
    sekali_key_free(key);
}

Test(peers, the_wait_that_run_made_is_spared_to_others)
{
    pid_t holder = stop_a_holder();
    must_equal(run(2), UNCACHED);
    expect_no_wait(cache, SIZE_SMALL);
    kill_child(holder);
    expect_recovery(cache);
}

Test(peers, removals_take_effect_behind_a_stopped_writer)
{
    sekali_prune_options all = SEKALI_PRUNE_OPTIONS_INIT;
    all.flags = SEKALI_PRUNE_ALL;
    prepare();
    for (uint64_t number = 2; number <= 6; number++)
        must_equal(put(cache, number, 1, number % 2 ? SIZE_FILE : SIZE_SMALL), SEKALI_OK);
    sekali_flight *deleted = claim(cache, 7);
    sekali_flight *cleared = claim(cache, 8);
    pid_t holder = stop_another_holder();
    must(erase(cache, 2) == SEKALI_OK && erase(cache, 3) == SEKALI_OK && !erase(cache, 7));
    must(put(cache, 4, 2, SIZE_SMALL) == SEKALI_BUSY && put(cache, 5, 2, SIZE_FILE) == SEKALI_BUSY);
    for (uint64_t number = 2; number <= 6; number++)
        must_equal(get(cache, number), number == 6);
    must_equal(sekali_commit(deleted, "", 0, SEKALI_TAG_RAW), SEKALI_SUPERSEDED);
    must_equal(sekali_prune(cache, &all, NULL), SEKALI_OK);
    must(get(cache, 6) == 0 && counter(cache, SEKALI_ENTRIES) == 0);
    let_go_on(holder);
    must_equal(sekali_commit(cleared, "", 0, SEKALI_TAG_RAW), SEKALI_SUPERSEDED);
    must_equal(sekali_prune(cache, NULL, NULL), SEKALI_OK);
    must(site_du(&site) < MIB);
}

static pid_t stopped;

static void resume_in_a_while(void)
{
    usleep(120000);
    cue_give(&go_on);
    must(kill(stopped, SIGCONT) == 0);
}

Test(peers, a_costly_result_waits_a_tenth_of_its_compute_time)
{
    prepare();
    sekali_flight *flight = claim(cache, 2);
    sleep(4);
    stopped = stop_another_holder();
    must_equal(put(cache, 3, 1, SIZE_SMALL), SEKALI_BUSY);
    pid_t helper = start_child(resume_in_a_while);
    must_equal(sekali_commit(flight, "", 0, SEKALI_TAG_RAW), SEKALI_OK);
    must(wait_status(helper) == 0 && wait_status(stopped) == 0);
}

static void write_and_delete(void)
{
    cue_await(&go_on);
    for (int i = 0; i < 100; i++) {
        sekali_result result = put(cache, (uint64_t)getpid(), 1, SIZE_PIECES);
        must(result == SEKALI_OK || result == SEKALI_BUSY);
        must(erase(cache, (uint64_t)getpid()) == SEKALI_OK && get(cache, (uint64_t)getpid()) == 0);
    }
}

static void keep_a_processor_busy(void)
{
    for (;;)
        continue;
}

/* Each call is timed, without what it spends waiting for a processor. */
Test(peers, a_crowd_of_writers_beside_busy_loops)
{
    enum { LOOPS = 2, CROWD = SANITIZED ? 50 : 300 };
    pid_t children[LOOPS + CROWD];
    prepare();
    /* Under Meson's MALLOC_PERTURB_, each would fill LMDB's megabytes of buffers. */
    mallopt(M_PERTURB, 0);
    for (size_t i = 0; i < LOOPS + CROWD; i++)
        children[i] = start_child(i < LOOPS ? keep_a_processor_busy : write_and_delete);
    for (size_t i = 0; i < CROWD; i++)
        cue_give(&go_on);
    for (size_t i = LOOPS; i < LOOPS + CROWD; i++)
        must_equal(wait_status(children[i]), 0);
    for (size_t i = 0; i < LOOPS; i++)
        kill_child(children[i]);
}

/* Two writers at once could undo each other's changes, so the first gives its step up. */
Test(peers, a_gate_that_is_overwritten_under_its_holder)
{
    const uint32_t garbage = 0x12345678;
    pid_t holder = stop_a_holder();
    int fd = site_open(&site, CONTROL_FILE);
    must(pwrite(fd, &garbage, sizeof garbage, offsetof(struct control, gate.word)) > 0);
    close(fd);
    must_equal(put(cache, 2, 1, SIZE_SMALL), SEKALI_OK);
    let_go_on(holder);
    expect_recovery(cache);
}

/* LMDB would overwrite its process's memory if the pages turned to zeroes under it. */
static void expect_old_data_to_outlast_the_holder(void (*harm)(void))
{
    struct stat status;
    pid_t holder = stop_a_holder();
    int old_data = site_open(&site, LOG_FILE);
    harm();
    expect_recovery(cache);
    must(fstat(old_data, &status) == 0 && status.st_nlink == 0 && status.st_blocks > 0);
    let_go_on(holder);
}

static void remove_store(void)
{
    site_remove_store(&site);
}

static void remove_control(void)
{
    char path[PATH_MAX];
    must(site_path(&site, CONTROL_FILE, path) && unlink(path) == 0);
    must_equal(run(2), STORED);
}

static void shorten_data(void)
{
    char path[PATH_MAX];
    must(site_path(&site, LOG_FILE, path) && truncate(path, MIB) == 0);
}

Test(peers, a_writer_in_a_store_that_is_removed)
{
    expect_old_data_to_outlast_the_holder(remove_store);
}

Test(peers, a_writer_in_a_store_that_loses_its_control_file)
{
    expect_old_data_to_outlast_the_holder(remove_control);
}

Test(peers, a_writer_in_a_store_that_is_replaced)
{
    expect_old_data_to_outlast_the_holder(shorten_data);
}

/* ---- Containers, in each of which the process has the PID 1 ---- */

static void (*contained)(void);

static void be_the_first_process(void)
{
    must_equal(getpid(), 1);
    must(site_hide_mounts() && mount("proc", "/proc", "proc", 0, NULL) == 0);
    contained();
}

static void be_a_container(void)
{
    must(unshare(CLONE_NEWPID) == 0);
    in_child(be_the_first_process);
}

static void try_namespaces(void)
{
    _exit(unshare(CLONE_NEWPID) != 0 || !site_hide_mounts() ||
          mount("proc", "/proc", "proc", 0, NULL) != 0);
}

/* Killing it kills what it contains. */
static pid_t start_container(void (*body)(void))
{
    if (wait_status(start_child(try_namespaces)) != 0)
        skip("needs the right to make PID namespaces");
    contained = body;
    return start_child(be_a_container);
}

static void compute_for_ever(void)
{
    claim(open_store(), 2);
    cue_give(&ready);
    cue_await(&go_on);
}

static int announce_the_wait(void *announced, const sekali_flight_info *flight, double seconds)
{
    (void)seconds;
    must_equal(flight->owner_pid, getpid());
    if (++*(int *)announced == 3)
        cue_give(&ready);
    return 0;
}

static void wait_and_take_over(void)
{
    int announced = 0;
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_policy policy = SEKALI_POLICY_INIT;
    sekali_flight *flight;
    sekali_key *key = sekali_key_new("sample");
    sample_key(key, 2);
    policy.wait_ms = SEKALI_FOREVER;
    policy.waiting = announce_the_wait;
    policy.context = &announced;
    must_equal(sekali_begin(open_store(), key, &policy, &value, &flight), SEKALI_MISS);
    must(announced >= 3);
    must_equal(sekali_commit(flight, "", 0, SEKALI_TAG_RAW), SEKALI_OK);
}

Test(peers, equal_pids_wait_for_each_other_and_take_over)
{
    prepare();
    pid_t owner = start_container(compute_for_ever);
    cue_await(&ready);
    pid_t doomed_waiter = start_container(wait_and_take_over);
    cue_await(&ready);
    kill_child(doomed_waiter);
    pid_t waiter = start_container(wait_and_take_over);
    cue_await(&ready);
    must_equal(counter(cache, SEKALI_TAKEOVERS), 0);
    kill_child(owner);
    must_equal(wait_status(waiter), 0);
    must_equal(counter(cache, SEKALI_TAKEOVERS), 1);
}

static void meet_a_held_gate(void)
{
    sekali *handle = open_store();
    must_equal(fetch(handle, 1, SIZE_SMALL), SERVED);
    must_equal(put(handle, 2, 2, SIZE_SMALL), SEKALI_BUSY);
    must_equal(run(1), SERVED);
    must_equal(run(2), UNCACHED);
}

Test(peers, equal_pids_do_not_share_a_gate)
{
    prepare();
    pid_t holder = start_container(be_a_holder);
    cue_await(&ready);
    must_equal(wait_status(start_container(meet_a_held_gate)), 0);
    must_equal(put(cache, 2, 2, SIZE_SMALL), SEKALI_BUSY);
    kill_child(holder);
    expect_recovery(cache);
    must_equal(get(cache, 1), 1);
}
