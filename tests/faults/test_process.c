/* What applications do to their own process: closing descriptors, fork, exec and dlclose. */
#include "support/rig.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

FAULT_SUITE(process);

static struct cue ready;
static struct cue go_on;

static void print_with_closed_streams(void)
{
    static const char noise[3 * 4096] = "noise";
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    sekali *handle = open_store();
    must_equal(fetch(handle, 1, SIZE_SMALL), STORED);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        must(write(fd, noise, sizeof noise) < 0);
    must_equal(fetch(handle, 1, SIZE_SMALL), SERVED);
}

static void close_input_and_errors(void)
{
    close(STDIN_FILENO);
    close(STDERR_FILENO);
}

Test(process, standard_streams_closed)
{
    in_child(print_with_closed_streams);
    run_with(&(struct run){.number = 1, .prepare = close_input_and_errors});
    cache = open_store();
    must_equal(counter(cache, SEKALI_ENTRIES), 2);
    must_equal(get(cache, 1), 1);
}

/* The application's own file takes every number that the store's files could have had. */
static void reuse_all_descriptors(void)
{
    enum { REUSED = 64 };
    struct stat status;
    sekali *handle = open_store();
    must_equal(fetch(handle, 1, SIZE_SMALL), STORED);
    closefrom(STDERR_FILENO + 1);
    int own = memfd_create("own", 0);
    for (int fd = own + 1; fd < REUSED; fd++)
        must(dup2(own, fd) == fd);
    for (uint64_t number = 2; number < 10; number++)
        must_equal(fetch(handle, number, SIZE_FILE), STORED);
    must_equal(sekali_prune(handle, NULL, NULL), SEKALI_OK);
    must_equal(fetch(handle, 1, SIZE_SMALL), SERVED);
    sekali_close(handle);
    for (int fd = own; fd < REUSED; fd++)
        must(fstat(fd, &status) == 0 && status.st_size == 0 && status.st_blocks == 0);
}

Test(process, all_descriptors_closed)
{
    in_child(reuse_all_descriptors);
    expect_recovery(cache = open_store());
}

Test(process, all_descriptors_closed_on_a_disk)
{
    move_to_disk();
    in_child(reuse_all_descriptors);
}

static void exec_a_search_for_descriptors(void)
{
    must_equal(fetch(open_store(), fresh_number(), SIZE_SMALL), STORED);
    execl("/bin/sh", "sh", "-c", "! ls -l /proc/self/fd | grep \"$0\"", site.root, NULL);
    abort();
}

static void exec_run_of_such_a_search(void)
{
    const char *command = getenv("SEKALI");
    must(command);
    execl(command, command, "run", "-s", site.store, "--declared-only", "sh", "-c",
          "! ls -l /proc/self/fd | grep \"$0\"", site.root, NULL);
    abort();
}

Test(process, exec_leaks_no_descriptor)
{
    for (int on_disk = 0; on_disk < 2; on_disk++) {
        if (on_disk)
            move_to_disk();
        in_child(exec_a_search_for_descriptors);
        in_child(exec_run_of_such_a_search);
    }
}

static void exec_while_computing(void)
{
    claim(cache, 1);
    execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
    abort();
}

Test(process, exec_ends_a_computation)
{
    cache = open_store();
    pid_t child = start_child(exec_while_computing);
    await_stop(child);
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
    kill_child(child);
}

static sekali_flight *parents_flight;

static void use_the_inherited_handle(void)
{
    must_equal(get(cache, 1), 1);
    must_equal(put(cache, 1, 2, SIZE_PIECES), SEKALI_OK);
    sekali_abandon(parents_flight);
    sekali *reopened = open_store();
    sekali_close(cache);
    must_equal(put(reopened, 3, 1, SIZE_PIECES), SEKALI_OK);
    sekali_close(reopened);
}

Test(process, a_child_uses_and_closes_the_parents_handle)
{
    must_equal(fetch(cache = open_store(), 1, SIZE_PIECES), STORED);
    parents_flight = claim(cache, 2);
    in_child(use_the_inherited_handle);
    must_equal(sekali_commit(parents_flight, "", 0, SEKALI_TAG_RAW), SEKALI_OK);
    must(get(cache, 1) == 2 && get(cache, 3) == 1);
    expect_recovery(cache);
}

static int count_flight(void *flights, const sekali_flight_info *flight)
{
    (void)flight;
    ++*(int *)flights;
    return 0;
}

/* With POSIX locks, closing any descriptor of a file would drop the process's locks on it. */
Test(process, closing_one_handle_leaves_the_others_claims)
{
    int flights = 0;
    cache = open_store();
    sekali_flight *flight = claim(cache, 1);
    sekali *second = open_store();
    must_equal(fetch(second, 2, SIZE_SMALL), STORED);
    sekali_close(second);
    close(site_open(&site, CONTROL_FILE));
    close(site_open(&site, LOG_FILE));
    must_equal(run(1), STORED);

    sekali *third = open_store();
    must_equal(sekali_list_flights(third, NULL, count_flight, &flights), SEKALI_OK);
    sekali_close(third);
    must_equal(flights, 1);
    must_equal(sekali_commit(flight, "", 0, SEKALI_TAG_RAW), SEKALI_OK);
}

static void *plugin;
#define FROM_PLUGIN(name) ((__typeof__(name) *)dlsym(plugin, #name))

static void *compute_through_the_plugin(void *unused)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_flight *flight;
    sekali *handle = FROM_PLUGIN(sekali_open)(site.store, NULL);
    sekali_key *key = FROM_PLUGIN(sekali_key_new)("plugin");
    must_equal(FROM_PLUGIN(sekali_begin)(handle, key, NULL, &value, &flight), SEKALI_MISS);
    must_equal(FROM_PLUGIN(sekali_commit)(flight, "", 0, SEKALI_TAG_RAW), SEKALI_OK);
    FROM_PLUGIN(sekali_key_free)(key);
    FROM_PLUGIN(sekali_close)(handle);
    cue_give(&ready);
    cue_await(&go_on);
    return unused;
}

static void exit_well(int number)
{
    (void)number;
    _exit(0);
}

static void do_nothing(void)
{
}

/* A thread's exit, a fork and a fault each call into the library after it is closed. */
static void outlive_the_plugin(void)
{
    pthread_t thread;
    signal(SIGBUS, exit_well);
    must((plugin = dlopen(getenv("SEKALI_LIBRARY"), RTLD_NOW)));
    must(pthread_create(&thread, NULL, compute_through_the_plugin, NULL) == 0);
    cue_await(&ready);
    must(dlclose(plugin) == 0);
    cue_give(&go_on);
    pthread_join(thread, NULL);
    in_child(do_nothing);
    raise(SIGBUS);
    abort();
}

Test(process, dlclose)
{
    ready = cue_new();
    go_on = cue_new();
    in_child(outlive_the_plugin);
    must_equal(counter(cache = open_store(), SEKALI_ENTRIES), 1);
}

static void join_the_crowd(void)
{
    cue_await(&go_on);
    sekali *handle = open_store();
    uint64_t own = fresh_number();
    /* The holder of the gate can wait longer for a processor than the others wait for it. */
    while (fetch(handle, 1, SIZE_PIECES) == UNCACHED || fetch(handle, own, SIZE_SMALL) == UNCACHED)
        usleep(10000);
    raise(SIGSTOP);
}

/* They make the store together, and all have it open at the end. */
Test(process, five_hundred_at_once)
{
    enum { CROWD = SANITIZED ? 150 : 500 };
    pid_t children[CROWD];
    lift_time_limit();
    /* Under Meson's MALLOC_PERTURB_, each would fill LMDB's megabytes of buffers. */
    mallopt(M_PERTURB, 0);
    go_on = cue_new();
    for (size_t i = 0; i < CROWD; i++)
        children[i] = start_child(join_the_crowd);
    for (size_t i = 0; i < CROWD; i++)
        cue_give(&go_on);
    for (size_t i = 0; i < CROWD; i++)
        await_stop(children[i]);
    cache = open_store();
    must_equal(counter(cache, SEKALI_BYPASSED), 0);
    must_equal(counter(cache, SEKALI_ENTRIES), CROWD + 1);
    expect_recovery(cache);
    for (size_t i = 0; i < CROWD; i++)
        kill_child(children[i]);
}
