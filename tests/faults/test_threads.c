/* Threads that share handles, exit, are cancelled, and run while another forks.
 * Criterion cannot start under ThreadSanitizer, so this has a main() of its own. */
#include "support/rig.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4 };
static pthread_t threads[THREADS];
static _Atomic bool is_over;
static _Atomic uint64_t rounds;
static struct cue ready;

static void start_threads(void *(*body)(void *))
{
    lift_time_limit();
    for (uintptr_t i = 0; i < THREADS; i++)
        must(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
}

static void join_threads(void)
{
    is_over = true;
    for (size_t i = 0; i < THREADS; i++)
        must(pthread_join(threads[i], NULL) == 0);
}

static void await_rounds(uint64_t more)
{
    for (uint64_t goal = rounds + more; rounds < goal;)
        usleep(200);
}

/* Each has a key of its own, whose value must be the last that it put. */
static void *churn(void *number)
{
    for (uint64_t version = 1; !is_over; version++, rounds++) {
        if (put(cache, (uintptr_t)number, version, version % 8 ? SIZE_SMALL : SIZE_PIECES) ==
            SEKALI_OK)
            must(get(cache, (uintptr_t)number) % version == 0);
        fetch(cache, THREADS + version % 64, SIZE_SMALL);
    }
    return NULL;
}

/* On a busy machine the churning threads can keep the write lock from a caller for longer than it
 * waits. No other cause may keep a result out. */
static void store_beside_writers(sekali *handle, uint64_t number, size_t size)
{
    for (;;) {
        sekali_result trouble = SEKALI_OK;
        if (fetch_with_trouble(handle, number, size, &trouble) == STORED)
            return;
        must_equal(trouble, SEKALI_BUSY);
    }
}

static void use_inherited_handle(void)
{
    uint64_t number = fresh_number();
    store_beside_writers(cache, number, SIZE_PIECES);
    must_equal(fetch(cache, number, SIZE_PIECES), SERVED);
    sekali_close(cache);
}

static void fork_while_others_write(void)
{
    cache = open_store();
    start_threads(churn);
    for (int i = 0; i < 40; i++) {
        await_rounds(10);
        in_child(use_inherited_handle);
    }
    join_threads();
    must_equal(counter(cache, SEKALI_CORRUPT), 0);
    expect_recovery(cache);
}

static void the_store_moves_under_them(void)
{
    sekali_prune_options everything = SEKALI_PRUNE_OPTIONS_INIT;
    everything.flags = SEKALI_PRUNE_ALL;
    cache = open_with(SEKALI_SMALLEST_STORE, 0);
    start_threads(churn);
    for (uint64_t i = 0; i < 30; i++) {
        char text[SEKALI_TEXT_SIZE];
        await_rounds(40);
        if (i % 2)
            must_equal(sekali_prune(cache, &everything, NULL), SEKALI_OK);
        else
            must_equal(sekali_resize(cache, (5 + i) * MIB), SEKALI_OK);
        sekali_status_text(cache, text);
    }
    site_remove_store(&site);
    usleep(120000);
    await_rounds(40);
    join_threads();
    expect_recovery(cache);
}

static void handles_open_and_close_beside_them(void)
{
    cache = open_store();
    start_threads(churn);
    for (int i = 0; i < 40; i++) {
        sekali *handle = open_store();
        store_beside_writers(handle, fresh_number(), SIZE_SMALL);
        sekali_close(handle);
    }
    join_threads();
    must_equal(counter(cache, SEKALI_CORRUPT), 0);
}

static void *fetch_once(void *number)
{
    must(fetch(cache, rounds + (uintptr_t)number % 2, SIZE_SMALL) != UNCACHED);
    return NULL;
}

static void many_that_live_briefly(void)
{
    enum { KEYS = 200 };
    cache = open_store();
    for (; rounds < KEYS; rounds += 2) {
        start_threads(fetch_once);
        join_threads();
    }
    must_equal(counter(cache, SEKALI_COMPUTED), KEYS);
    must_equal(counter(cache, SEKALI_HITS), KEYS);
}

static sekali_flight *orphan;

static void *compute_until_cancelled(void *waits)
{
    orphan = claim(cache, 1);
    cue_give(&ready);
    if (waits)
        pause();
    return NULL;
}

static void exit_or_cancellation_ends_a_computation(void)
{
    ready = cue_new();
    cache = open_store();
    for (uintptr_t is_cancelled = 0; is_cancelled < 2; is_cancelled++) {
        must(pthread_create(threads, NULL, compute_until_cancelled, (void *)is_cancelled) == 0);
        cue_await(&ready);
        if (is_cancelled)
            pthread_cancel(threads[0]);
        pthread_join(threads[0], NULL);
        must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
        must_equal(erase(cache, 1), SEKALI_OK);
        must_equal(sekali_commit(orphan, "", 0, SEKALI_TAG_RAW), SEKALI_SUPERSEDED);
    }
}

static void *read_with_cancellation_pending(void *handle)
{
    lift_time_limit();
    pthread_cancel(pthread_self());
    must_equal(get(handle, 1), 0);
    must_equal(fetch(handle, 2, SIZE_FILE), STORED);
    rounds++;
    pthread_testcancel();
    return NULL;
}

/* Even a get takes locks and opens files when it meets damage. */
static void no_call_is_cancelled_halfway(void)
{
    for (uint64_t damaged_store = 0; damaged_store < 2; damaged_store++) {
        void *result;
        sekali *handle = open_store();
        must_equal(put(handle, 1, 1, SIZE_SMALL), SEKALI_OK);
        sekali_close(handle);
        handle = open_store();
        spoil((struct sample){1, 1, SIZE_SMALL, SEKALI_FOREVER}, 60);
        int fd = site_open(&site, LOG_FILE);
        must((!damaged_store || ftruncate(fd, 0) == 0) && close(fd) == 0);
        must(pthread_create(threads, NULL, read_with_cancellation_pending, handle) == 0);
        must(pthread_join(threads[0], &result) == 0 && result == PTHREAD_CANCELED);
        must_equal(rounds, damaged_store + 1);
        expect_recovery(handle);
        sekali_close(handle);
    }
}

#define NAMED(test) {#test, test}
static const struct {
    const char *name;
    void (*body)(void);
} tests[] = {
    NAMED(fork_while_others_write),
    NAMED(the_store_moves_under_them),
    NAMED(handles_open_and_close_beside_them),
    NAMED(many_that_live_briefly),
    NAMED(exit_or_cancellation_ends_a_computation),
    NAMED(no_call_is_cancelled_halfway),
};

int main(void)
{
    const size_t count = sizeof tests / sizeof *tests;
    int passes = 0;
    int failures = 0;
    for (size_t i = 0; i < count; i++) {
        if (tests[i].body == fork_while_others_write && SANITIZED) {
            printf("[SKIP] %s: a sanitizer's allocator can stay locked in the child\n",
                   tests[i].name);
            fflush(stdout);
            continue;
        }
        rig_prepare();
        pid_t child = fork();
        if (child == 0) {
            alarm(HANG_SECONDS);
            tests[i].body();
            sekali_close(cache);
            exit(0);
        }
        bool passed = wait_status(child) == 0;
        fprintf(stderr, "%s %s\n", passed ? "PASS" : "FAIL", tests[i].name);
        passes += passed;
        failures += !passed;
        rig_end();
    }
    printf("%d passed\n", passes);
    return failures;
}
