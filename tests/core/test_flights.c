/* Single flight, with real processes. */
#include "support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static struct {
    atomic_int computations;
    atomic_int running;
    atomic_int stage;
    _Atomic double started_at;
} *shared;

static sekali_policy policy = SEKALI_POLICY_INIT;
static sekali_report report = SEKALI_REPORT_INIT;
static sekali_value value = SEKALI_VALUE_INIT;

static void set_up(void)
{
    open_store(16 * MIB);
    shared = shared_memory(sizeof *shared);
    policy.wait_ms = SEKALI_FOREVER;
    policy.report = &report;
}

/* With an endless wait, a caller that waits when it should not ends in the timeout. */
TestSuite(flights, .init = set_up, .fini = remove_store, .timeout = 60);

static int answer(void *context, sekali_value *out)
{
    (void)context;
    shared->started_at = seconds_now();
    shared->computations++;
    return sekali_value_append(out, bytes_for(1, 100), 100);
}

static int fetch_with(sekali_compute *compute, int64_t id)
{
    sekali_result result = sekali_fetch(cache, key_for(id), &policy, compute, NULL, &value);
    return result < 0 || value.size != 100 || memcmp(value.data, bytes_for(1, 100), 100) != 0;
}

static int fetch_answer(int unused)
{
    (void)unused;
    return fetch_with(answer, 1);
}

static sekali_flight *own(int64_t id)
{
    sekali_flight *flight;
    cr_assert_eq(sekali_begin(cache, key_for(id), &policy, &value, &flight), SEKALI_MISS);
    return flight;
}

static sekali_result commit(sekali_flight *flight)
{
    return sekali_commit(flight, bytes_for(1, 100), 100, SEKALI_TAG_RAW);
}

enum { WAITERS = 4 };
static pid_t waiters[WAITERS];

static void start_waiters(int (*body)(int))
{
    for (int i = 0; i < WAITERS; i++)
        waiters[i] = spawn(body, i);
    AWAIT(waiters_now() == WAITERS);
}

static void finish_waiters(void)
{
    for (int i = 0; i < WAITERS; i++)
        cr_assert_eq(wait_for_exit(waiters[i]), 0);
}

static int answer_once_all_wait(void *context, sekali_value *out)
{
    AWAIT(waiters_now() == 31);
    return answer(context, out);
}

static int fetch_among_32(int unused)
{
    (void)unused;
    return fetch_with(answer_once_all_wait, 1);
}

Test(flights, one_cold_key_is_computed_once)
{
    run_children(32, fetch_among_32);
    cr_assert_eq(shared->computations, 1);
    cr_assert_eq(counter(SEKALI_MISSES), 1);
    cr_assert_eq(counter(SEKALI_COALESCED), 31);
}

enum { RACED_KEYS = 5000 };

static int fetch_every_key(int unused)
{
    (void)unused;
    for (int id = 0; id < RACED_KEYS; id++) {
        if (fetch_with(answer, id) != 0)
            return 1;
    }
    return 0;
}

Test(flights, racing_processes_compute_each_key_once)
{
    freeze_time();
    run_children(4, fetch_every_key);
    cr_assert_eq(shared->computations, RACED_KEYS);
    cr_assert_eq(counter(SEKALI_MISSES_UNIQUE), RACED_KEYS);
    cr_assert_eq(counter(SEKALI_HITS), 3 * RACED_KEYS);
}

static int all_together;

static int answer_with_all_others(void *context, sekali_value *out)
{
    shared->running++;
    AWAIT(shared->running == all_together);
    return answer(context, out);
}

static int fetch_own_key(int number)
{
    return fetch_with(answer_with_all_others, number);
}

Test(flights, different_keys_are_computed_at_the_same_time)
{
    freeze_time(); /* or a writer that loses the processor would make the others give up */
    all_together = 64;
    run_children(all_together, fetch_own_key);
    cr_assert_eq(counter(SEKALI_ENTRIES), 64);
}

static int wait_through_hours(void *context, const sekali_flight_info *flight, double waited)
{
    (void)context;
    pass_time(600000);
    shared->stage += waited > 3600;
    return flight->owner_pid != getppid() || strcmp(flight->name_space, "test") != 0;
}

Test(flights, no_lease_runs_out_under_a_long_computation)
{
    sekali_flight *flight = own(1);
    policy.waiting = wait_through_hours;
    pid_t waiter = spawn(fetch_answer, 0);
    AWAIT(shared->stage > 0);
    cr_assert_eq(commit(flight), SEKALI_OK);
    cr_assert_eq(wait_for_exit(waiter), 0);
    cr_assert_eq(shared->computations, 0);
}

static int own_and_leave_a_child(int unused)
{
    (void)unused;
    sekali_flight *flight;
    sekali_begin(cache, key_for(1), &policy, &value, &flight);
    if (fork() == 0) {
        shared->stage = sekali_commit(flight, "wrong", 5, SEKALI_TAG_RAW) == SEKALI_OK ? -1 : 1;
        for (int i = 0; i < 60000 && shared->stage == 1; i++)
            pause_briefly();
        _exit(0);
    }
    return pause();
}

Test(flights, one_waiter_takes_over_from_a_killed_owner_whose_child_lives)
{
    pid_t owner = spawn(own_and_leave_a_child, 0);
    AWAIT(shared->stage != 0);
    cr_assert_eq(shared->stage, 1);
    start_waiters(fetch_answer);
    kill_and_reap(owner);
    double killed_at = seconds_now();
    finish_waiters();
    shared->stage = 2;
    cr_assert_eq(shared->computations, 1);
    cr_assert_eq(counter(SEKALI_TAKEOVERS), 1);
    /* 50 ms is the promise; the rest is for a busy machine. */
    cr_assert_lt(shared->started_at - killed_at, 0.25);
}

Test(flights, one_waiter_takes_over_from_a_failed_owner)
{
    sekali_flight *flight = own(1);
    start_waiters(fetch_answer);
    sekali_abandon(flight);
    finish_waiters();
    cr_assert_eq(shared->computations, 1);
    cr_assert_eq(counter(SEKALI_COMPUTE_FAILURES), 1);
}

static int fetch_together(int unused)
{
    (void)unused;
    return fetch_with(answer_with_all_others, 1);
}

Test(flights, all_waiters_go_ahead_when_the_result_is_too_large)
{
    all_together = WAITERS;
    sekali_flight *flight = own(1);
    start_waiters(fetch_together);
    cr_assert_eq(sekali_commit(flight, bytes_for(1, 9 * MIB), 9 * MIB, SEKALI_TAG_RAW),
                 SEKALI_TOO_LARGE);
    finish_waiters();
    cr_assert_eq(counter(SEKALI_UNSTORED_TOO_LARGE), 1);
}

static int fail_first_then_answer_together(void *context, sekali_value *out)
{
    if (shared->stage++ > 0)
        return answer_with_all_others(context, out);
    AWAIT(waiters_now() == WAITERS - 1);
    return 1;
}

static int fetch_and_maybe_fail(int unused)
{
    (void)unused;
    fetch_with(fail_first_then_answer_together, 1);
    return 0;
}

Test(flights, all_waiters_go_ahead_after_a_second_failure)
{
    all_together = WAITERS - 1;
    sekali_flight *flight = own(1);
    start_waiters(fetch_and_maybe_fail);
    sekali_abandon(flight);
    finish_waiters();
    cr_assert_eq(shared->computations, WAITERS - 1);
}

Test(flights, a_waiter_computes_at_its_deadline_and_its_result_stands)
{
    sekali_flight *flight = own(1);
    policy.wait_ms = 60;
    double began_at = seconds_now();
    cr_assert_eq(wait_for_exit(spawn(fetch_answer, 0)), 0);
    cr_assert_geq(shared->started_at - began_at, 0.06);
    cr_assert_eq(counter(SEKALI_WAIT_TIMEOUTS), 1);
    cr_assert_eq(sekali_commit(flight, "older", 5, SEKALI_TAG_RAW), SEKALI_SUPERSEDED);
    cr_assert(hits(1));
}

static int fibonacci(void *context, sekali_value *out);

static uint64_t cached_fibonacci(int64_t n)
{
    sekali_value found = SEKALI_VALUE_INIT;
    uint64_t number = 0;
    if (sekali_fetch(cache, key_for(n), &policy, fibonacci, &n, &found) > 0)
        memcpy(&number, found.data, sizeof number);
    sekali_value_free(&found);
    return number;
}

static int fibonacci(void *context, sekali_value *out)
{
    int64_t n = *(int64_t *)context;
    uint64_t number = n < 2 ? (uint64_t)n : cached_fibonacci(n - 1) + cached_fibonacci(n - 2);
    shared->computations++;
    return sekali_value_append(out, &number, sizeof number);
}

Test(flights, recursion_finishes_though_it_reuses_the_key)
{
    cr_assert_eq(cached_fibonacci(100), UINT64_C(3736710778780434371)); /* modulo 2^64 */
    cr_assert_eq(shared->computations, 101);
}

Test(flights, a_key_nested_in_itself_does_not_wait)
{
    sekali_flight *outer = own(1);
    cr_assert_eq(fetch_answer(0), 0);
    sekali_abandon(outer);
    policy.flags = SEKALI_SPAWNS;
    sekali_delete(cache, key_for(1));
    outer = own(1);
    cr_assert_eq(wait_for_exit(spawn(fetch_answer, 0)), 0);
    sekali_abandon(outer);
    cr_assert_eq(shared->computations, 2);
}

static int nest_two_keys(int number)
{
    sekali_flight *outer;
    if (sekali_begin(cache, key_for(number), &policy, &value, &outer) != SEKALI_MISS)
        return 1;
    shared->running++;
    AWAIT(shared->running == all_together);
    int failed = fetch_with(answer, (number + 1) % all_together);
    commit(outer);
    return failed;
}

Test(flights, processes_that_wait_in_a_circle_finish_at_once)
{
    for (all_together = 2; all_together <= 4; all_together++) {
        shared->running = 0;
        sekali_clear(cache, NULL);
        double began_at = seconds_now();
        run_children(all_together, nest_two_keys);
        cr_assert_lt(seconds_now() - began_at, 3);
    }
}

static int own_and_lock(int kind)
{
    sekali_flight *flight;
    int fd = open(store_path, O_RDONLY);
    sekali_begin(cache, key_for(1), &policy, &value, &flight);
    shared->stage = 1;
    if (kind == 0)
        return flock(fd, LOCK_EX);
    return raise(SIGSTOP);
}

Test(flights, a_waiter_goes_ahead_of_an_owner_that_waits_for_its_lock_or_is_stopped)
{
    for (int kind = 0; kind < 2; kind++) {
        int fd = open(store_path, O_RDONLY);
        cr_assert_eq(flock(fd, LOCK_EX), 0);
        shared->stage = 0;
        sekali_clear(cache, NULL);
        pid_t owner = spawn(own_and_lock, kind);
        AWAIT(shared->stage == 1);
        cr_assert_eq(fetch_answer(0), 0);
        cr_assert(report.waited_seconds > 0 && report.waited_seconds < 10);
        kill_and_reap(owner);
        close(fd);
    }
    cr_assert_eq(shared->computations, 2);
}

Test(flights, by_default_a_waiter_gives_a_healthy_owner_half_a_minute)
{
    sekali_flight *flight = own(1);
    policy = (sekali_policy)SEKALI_POLICY_INIT;
    policy.report = &report;
    cr_assert_eq(policy.wait_ms, 30000);
    start_waiters(fetch_answer);
    usleep(500000);
    cr_assert_eq(commit(flight), SEKALI_OK);
    finish_waiters();
    cr_assert_eq(shared->computations, 0);
}

static int fail(void *context, sekali_value *out)
{
    (void)context;
    sekali_value_append(out, "half", 4);
    return 1;
}

Test(flights, a_refresh_that_fails_gives_the_stale_value_within_its_bound)
{
    policy.ttl_ms = policy.stale_ms = 10000;
    cr_assert_eq(fetch_answer(0), 0);
    pass_time(11000);
    cr_assert(fetch_with(fail, 1) == 0 && report.stale);
    cr_assert_eq(counter(SEKALI_COMPUTE_FAILURES), 1);
    pass_time(10000);
    cr_assert_eq(sekali_fetch(cache, key_for(1), &policy, fail, NULL, &value), SEKALI_FAILED);
}

Test(flights, a_computation_does_not_overwrite_a_put_or_a_delete)
{
    sekali_flight *flight = own(1);
    cr_assert_eq(sekali_delete(cache, key_for(1)), SEKALI_OK);
    cr_assert_eq(commit(flight), SEKALI_SUPERSEDED);
    cr_assert_not(hits(1));
    flight = own(2);
    cr_assert_eq(put(2, 7), SEKALI_OK);
    cr_assert_eq(commit(flight), SEKALI_SUPERSEDED);
    cr_assert(hits(2));
}

Test(flights, a_clear_ends_the_computations_of_its_namespace)
{
    sekali_prune_options all = SEKALI_PRUNE_OPTIONS_INIT;
    sekali_flight *other;
    all.flags = SEKALI_PRUNE_ALL;
    for (int round = 0; round < 2; round++) {
        all.name_space = round ? NULL : "test";
        sekali_flight *flight = own(1);
        cr_assert_eq(sekali_begin(cache, key_in("other", round), NULL, &value, &other),
                     SEKALI_MISS);
        cr_assert_eq(sekali_prune(cache, &all, NULL), SEKALI_OK);
        cr_assert_eq(commit(flight), SEKALI_SUPERSEDED);
        cr_assert_eq(commit(other), round ? SEKALI_SUPERSEDED : SEKALI_OK);
        cr_assert_not(hits(1));
    }
    cr_assert_eq(commit(own(1)), SEKALI_OK);
    cr_assert(hits(1));
}

static int names_the_crowd(void *context, const sekali_finding *finding)
{
    (void)context;
    return strstr(finding->advice, "computations at once") != NULL;
}

Test(flights, ten_thousand_can_be_in_flight_and_past_that_the_cause_is_named)
{
    enum { TRIED = 30000 };
    static sekali_flight *flights[TRIED];
    for (int64_t id = 0; id < 10000; id++)
        flights[id] = own(id);
    for (int64_t id = 10000; id < TRIED; id++)
        sekali_begin(cache, key_for(id), &policy, &value, &flights[id]);
    cr_assert_eq(report.trouble, SEKALI_CROWDED);
    cr_assert_eq(sekali_list_findings(cache, NULL, names_the_crowd, NULL), SEKALI_INTERRUPTED);
    for (int64_t id = 0; id < TRIED; id++)
        cr_assert(commit(flights[id]) == SEKALI_OK || (id >= 10000 && !flights[id]));
    cr_assert_eq(counter(SEKALI_STORED) + counter(SEKALI_BYPASSED_CROWDED), TRIED);
    cr_assert_leq(store_du(), 16 * MIB);
}

Test(flights, waiters_get_their_result_however_short_its_ttl)
{
    policy.ttl_ms = 0;
    sekali_flight *flight = own(1);
    start_waiters(fetch_answer);
    cr_assert_eq(commit(flight), SEKALI_OK);
    finish_waiters();
    cr_assert_eq(shared->computations, 0);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(shared->computations, 1);
}

Test(flights, a_stale_value_is_served_while_one_caller_refreshes)
{
    policy.ttl_ms = 10000;
    policy.stale_ms = 50000;
    cr_assert_eq(fetch_answer(0), 0);
    pass_time(11000);
    sekali_flight *refresh = own(1);
    cr_assert_eq(report.cause, SEKALI_CAUSE_EXPIRED);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert(report.stale);
    sekali_abandon(refresh);

    policy.flags = SEKALI_NO_REFRESH;
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(shared->computations, 1);
    cr_assert_eq(counter(SEKALI_STALE_HITS), 2);
    pass_time(50000);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(shared->computations, 2);
}

Test(flights, verify_gives_the_fresh_value_and_spares_entries_with_a_ttl)
{
    policy.verify = 1;
    sekali_put(cache, key_for(1), "old", 3, NULL);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert(report.verifying && report.impure);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert(report.verifying && !report.impure);
    put_with_ttl(1, 3, 100000);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(counter(SEKALI_VERIFIED), 3);
    cr_assert_eq(counter(SEKALI_VERIFY_MISMATCHES), 1);
}

Test(flights, verify_recomputes_its_share)
{
    policy.verify = 0.25;
    for (int i = 0; i < 4000; i++)
        cr_assert_eq(fetch_answer(0), 0);
    cr_assert(shared->computations > 800 && shared->computations < 1200, "%d",
              shared->computations);
}

static int is_100_bytes(void *context, const sekali_value *found)
{
    (void)context;
    return found->size == 100;
}

Test(flights, a_hit_that_the_caller_cannot_use_is_a_miss)
{
    policy.usable = is_100_bytes;
    put(1, 3);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(fetch_answer(0), 0);
    cr_assert_eq(shared->computations, 1);
    cr_assert_eq(counter(SEKALI_HITS), 1);
    cr_assert_eq(counter(SEKALI_MISSES_OTHER), 1);
}

Test(flights, an_input_edited_and_put_back_is_not_stored)
{
    char path[100];
    snprintf(path, sizeof path, "%s.input", store_path);
    sekali_key *key = key_for(1);
    sekali_key_file(key, "input", path);
    sekali_flight *flight = NULL;
    for (const char *text = "aba"; *text; text++) {
        FILE *file = fopen(path, "w");
        cr_assert(file && fputc(*text, file) == *text && fclose(file) == 0);
        if (!flight)
            cr_assert_eq(sekali_begin(cache, key, &policy, &value, &flight), SEKALI_MISS);
        usleep(15000); /* past a coarse timestamp's tick */
    }
    cr_assert_eq(commit(flight), SEKALI_INPUT_CHANGED);
    cr_assert_eq(counter(SEKALI_ENTRIES), 0);
    unlink(path);
}

Test(flights, a_flight_outlasts_a_resize_and_a_new_log_file)
{
    put_with_ttl(2, 100, 0);
    sekali_flight *flight = own(1);
    start_waiters(fetch_answer);
    cr_assert_eq(sekali_resize(cache, 64 * MIB), SEKALI_OK);
    cr_assert_eq(sekali_prune(cache, NULL, NULL), SEKALI_OK);
    cr_assert_eq(commit(flight), SEKALI_OK);
    finish_waiters();
    cr_assert_eq(shared->computations, 0);
}
