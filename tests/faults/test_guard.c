/* The fault guard takes the store's faults, and no others. */
#include "support/rig.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

FAULT_SUITE(guard);

enum { HANDLED = 42 };
static const int fault_signals[] = {SIGBUS, SIGSEGV, SIGFPE};
static int number;
static struct sigaction hosts_action;
static volatile char *volatile bad_address;

static void handle_all_with(struct sigaction action)
{
    for (size_t i = 0; i < sizeof fault_signals / sizeof *fault_signals; i++)
        must(sigaction(fault_signals[i], &action, NULL) == 0);
}

static void open_as_the_host(void)
{
    handle_all_with(hosts_action);
    must(fetch(cache = open_store(), 1, SIZE_SMALL) != UNCACHED);
    bad_address = mmap(NULL, 1, number == SIGBUS ? PROT_READ | PROT_WRITE : PROT_NONE, MAP_SHARED,
                       memfd_create("empty", 0), 0);
}

/* Not every processor traps a division by zero. */
static void fault_in_own_code(void)
{
    open_as_the_host();
    if (number == SIGFPE)
        raise(SIGFPE);
    else
        *bad_address = 1;
}

static void *give_a_bad_buffer(sekali_value *value, size_t capacity)
{
    (void)value;
    (void)capacity;
    return (void *)bad_address;
}

static void fault_on_own_memory_in_a_call(void)
{
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_key *key = sekali_key_new("sample");
    open_as_the_host();
    sample_key(key, 1);
    value.resize = give_a_bad_buffer;
    sekali_get(cache, key, &value);
}

static void put_from_a_bad_address(void)
{
    open_as_the_host();
    sekali_put(cache, sekali_key_new("sample"), (const void *)bad_address, SIZE_SMALL, NULL);
}

static void be_sent_the_signal(void)
{
    open_as_the_host();
    kill(getpid(), number);
}

static void expect_each_fault_to_end_in(bool handler)
{
    void (*const faults[])(void) = {fault_in_own_code, be_sent_the_signal,
                                    fault_on_own_memory_in_a_call, put_from_a_bad_address};
    for (size_t i = 0; i < sizeof fault_signals / sizeof *fault_signals; i++) {
        number = fault_signals[i];
        for (size_t j = 0; j < (number == SIGFPE ? 2 : 4); j++)
            must_equal(wait_status(start_child(faults[j])) & ~WCOREFLAG,
                       handler ? W_EXITCODE(HANDLED, 0) : number);
    }
}

Test(guard, other_faults_still_kill)
{
    hosts_action.sa_handler = SIG_DFL;
    expect_each_fault_to_end_in(false);
}

static void check_the_details(int signal_number, siginfo_t *info, void *context)
{
    char *address = info->si_addr;
    bool right = signal_number == number && context &&
                 (info->si_code <= 0 || (address >= bad_address && address < bad_address + 4096));
    _exit(right ? HANDLED : 1);
}

Test(guard, other_faults_reach_the_hosts_handler)
{
    hosts_action = (struct sigaction){.sa_sigaction = check_the_details, .sa_flags = SA_SIGINFO};
    expect_each_fault_to_end_in(true);
}

static void repair_the_page(int signal_number)
{
    (void)signal_number;
    mprotect((void *)bad_address, 1, PROT_READ | PROT_WRITE);
}

static void truncate_and_fetch(void)
{
    char path[PATH_MAX];
    must(site_path(&site, LOG_FILE, path) && truncate(path, 0) == 0);
    must_equal(fetch(cache, 1, SIZE_SMALL), STORED);
}

static void fault_as_a_collector_does(void)
{
    open_as_the_host();
    bad_address = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *bad_address = 1;
    must_equal(*bad_address, 1);
    truncate_and_fetch();
}

Test(guard, a_handler_that_returns_leaves_it_in_place)
{
    hosts_action = (struct sigaction){.sa_handler = repair_the_page};
    in_child(fault_as_a_collector_does);
}

static struct sigaction guards_action;

static void restore_and_raise(int signal_number)
{
    sigaction(signal_number, &guards_action, NULL);
    raise(signal_number);
}

static void call_the_earlier_handler(int signal_number, siginfo_t *info, void *context)
{
    guards_action.sa_sigaction(signal_number, info, context);
}

static void fault_twice_under_a_later_handler(void)
{
    must(fetch(cache = open_store(), 1, SIZE_SMALL) != UNCACHED);
    must(sigaction(SIGBUS, &hosts_action, &guards_action) == 0);
    truncate_and_fetch();
    truncate_and_fetch();
}

Test(guard, later_handlers_that_chain)
{
    hosts_action = (struct sigaction){.sa_handler = restore_and_raise, .sa_flags = SA_NODEFER};
    in_child(fault_twice_under_a_later_handler);
    hosts_action =
        (struct sigaction){.sa_sigaction = call_the_earlier_handler, .sa_flags = SA_SIGINFO};
    in_child(fault_twice_under_a_later_handler);
}

static void open_with_no_guard(void)
{
    struct sigaction action;
    handle_all_with((struct sigaction){.sa_handler = SIG_DFL});
    must_equal(fetch(open_with(0, SEKALI_OPEN_NO_FAULT_GUARD), 1, SIZE_SMALL), STORED);
    for (size_t i = 0; i < sizeof fault_signals / sizeof *fault_signals; i++)
        must(sigaction(fault_signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

static char *shrinking;
static int shrinking_fd;

static void *cut_the_buffer(void *unused)
{
    for (;;) {
        must(ftruncate(shrinking_fd, 0) == 0 && ftruncate(shrinking_fd, SIZE_FILE) == 0);
        usleep(20);
    }
    return unused;
}

static void put_from_a_buffer_that_is_cut(void)
{
    pthread_t cutter;
    sekali_key *key = sekali_key_new("cut");
    shrinking_fd = memfd_create("shrinking", 0);
    must(ftruncate(shrinking_fd, SIZE_FILE) == 0);
    shrinking = mmap(NULL, SIZE_FILE, PROT_READ, MAP_SHARED, shrinking_fd, 0);
    must(pthread_create(&cutter, NULL, cut_the_buffer, NULL) == 0);
    for (size_t round = 0;; round++)
        sekali_put(cache, key, shrinking, round % 4 ? 60000 : SIZE_FILE, NULL);
}

Test(guard, a_fault_in_the_callers_buffer_spares_the_store)
{
    if (SANITIZED)
        skip("sanitizers report the fault");
    handle_all_with((struct sigaction){.sa_handler = SIG_DFL});
    must_equal(put(cache = open_store(), 1, 1, SIZE_SMALL), SEKALI_OK);
    for (int i = 0; i < 30; i++) {
        must_equal(wait_status(start_child(put_from_a_buffer_that_is_cut)) & ~WCOREFLAG, SIGBUS);
        must_equal(get(cache, 1), 1);
    }
}

Test(guard, a_host_can_forbid_it)
{
    in_child(open_with_no_guard);
}
