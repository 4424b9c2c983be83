/* Peers that are killed or stopped anywhere. The peer repeats one kind of work until a timer, set
 * to a seeded number of microseconds, sends the signal to whichever instruction it is at. */
#include "support/dice.h"
#include "support/rig.h"
#include "system/clock.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

FAULT_SUITE(anywhere);

enum {
    KILLS = SANITIZED ? 15 : 60,
    STOPS = 8,
    BYSTANDER = 1,
    CONTESTED = 2,
    COMPUTED = 3,
};

struct scene {
    void (*work)(void);
    int64_t span_us;   /* in which the signal comes */
    bool starts_empty; /* with no store */
    bool may_lose_values;
    bool starts_bloated; /* with so many dead entries that a prune copies it into a new file */
};

static const struct scene *scene;
static int blow;
static int64_t delay_ns;
static sekali *peers_handle;
static struct {
    _Atomic uint64_t last_begun;
    _Atomic uint64_t last_returned;
    _Atomic bool is_over;
} *versions;

static sekali_result put_next(sekali *handle, size_t size)
{
    uint64_t version = ++versions->last_begun;
    sekali_result result = put(handle, CONTESTED, version, size);
    if (result == SEKALI_OK)
        versions->last_returned = version;
    return result;
}

static void get_latest(sekali *handle)
{
    uint64_t floor = versions->last_returned;
    uint64_t version = get(handle, CONTESTED);
    must(version == 0 || version >= floor);
}

static void opening(void)
{
    sekali *handle = open_with(SEKALI_SMALLEST_STORE, 0);
    put(handle, fresh_number(), 1, SIZE_SMALL);
    sekali_close(handle);
}

static void reading(void)
{
    get_latest(peers_handle);
}

static void writing(void)
{
    put_next(peers_handle, versions->last_begun % 2 ? SIZE_SMALL : SIZE_PIECES);
}

static void writing_a_file(void)
{
    put_next(peers_handle, SIZE_FILE);
}

static void computing(void)
{
    fetch(peers_handle, COMPUTED, SIZE_SMALL);
    erase(peers_handle, COMPUTED);
}

static void pruning(void)
{
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.flags = SEKALI_PRUNE_NEVER_HIT;
    sekali_prune(peers_handle, &options, NULL);
}

static void emptying(void)
{
    sekali_prune_options options = SEKALI_PRUNE_OPTIONS_INIT;
    options.flags = SEKALI_PRUNE_ALL;
    sekali_prune(peers_handle, &options, NULL);
}

static void resizing(void)
{
    sekali_resize(peers_handle, sekali_max_value_size(peers_handle) * 2 + 4096 + 8 * MIB);
    sekali_resize(peers_handle, SEKALI_SMALLEST_STORE);
}

static void be_the_peer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = blow};
    timer_t timer;
    lift_time_limit();
    peers_handle = cache;
    if (!scene->starts_empty)
        must_equal(erase(peers_handle, fresh_number()), SEKALI_OK);
    must(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    must(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay_ns}, NULL) == 0);
    while (!versions->is_over)
        scene->work();
}

static void furnish(void)
{
    if (scene->starts_empty) {
        sekali_close(cache);
        cache = NULL;
        site_remove_store(&site);
        return;
    }
    cache = cache ? cache : open_with(SEKALI_SMALLEST_STORE, 0);
    for (int i = 0; i < 20; i++)
        must_equal(put(cache, fresh_number(), 1, i % 4 ? SIZE_SMALL : SIZE_PIECES), SEKALI_OK);
    if (scene->starts_bloated)
        for (int i = 0; i < 50; i++)
            must(put(cache, BYSTANDER, 1, SIZE_PIECES) == SEKALI_OK);
    must_equal(put(cache, BYSTANDER, 1, SIZE_PIECES), SEKALI_OK);
    must_equal(get(cache, BYSTANDER), 1);
    must_equal(put_next(cache, SIZE_PIECES), SEKALI_OK);
}

static void check_survivors(void)
{
    cache = cache ? cache : open_store();
    get_latest(cache);
    must(get(cache, BYSTANDER) == 1 || scene->may_lose_values);
}

static void kill_the_peer(void)
{
    must_equal(wait_status(start_child(be_the_peer)), SIGKILL);
    check_survivors();
    must(fetch(cache, COMPUTED, SIZE_SMALL) != UNCACHED);
    must_equal(put_next(cache, SIZE_FILE), SEKALI_OK);
    must_equal(get(cache, CONTESTED), versions->last_returned);
}

/* Under a stopped reader, the pages that it is reading are written again many times. */
static void stop_the_peer(void)
{
    pid_t peer = start_child(be_the_peer);
    await_stop(peer);
    check_survivors();
    fetch(cache, fresh_number(), SIZE_FILE);
    run(fresh_number());
    for (int i = 0; scene->work == reading && i < 500; i++)
        must_equal(put_next(cache, SIZE_PIECES), SEKALI_OK);
    versions->is_over = true;
    must(kill(peer, SIGCONT) == 0);
    must_equal(wait_status(peer), 0);
    versions->is_over = false;
    check_survivors();
}

static void play(struct scene played)
{
    uint64_t dice = 1;
    scene = &played;
    versions =
        mmap(NULL, sizeof *versions, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < KILLS + STOPS; round++) {
        furnish();
        blow = round < KILLS ? SIGKILL : SIGSTOP;
        delay_ns = 1 + (int64_t)dice_below(&dice, (uint64_t)scene->span_us * 1000);
        (blow == SIGKILL ? kill_the_peer : stop_the_peer)();
    }
    expect_recovery(cache);
    must_equal(counter(cache, SEKALI_CORRUPT), 0);
    scene = NULL;
}

Test(anywhere, opening)
{
    play((struct scene){opening, 1500, .starts_empty = true, .may_lose_values = true});
}

Test(anywhere, reading)
{
    play((struct scene){reading, .span_us = 300});
}

Test(anywhere, writing)
{
    play((struct scene){writing, .span_us = 600});
}

Test(anywhere, writing_a_file)
{
    play((struct scene){writing_a_file, .span_us = 1500});
}

Test(anywhere, computing)
{
    play((struct scene){computing, .span_us = 600});
}

Test(anywhere, pruning)
{
    play((struct scene){pruning, .span_us = 1000});
}

Test(anywhere, pruning_into_a_new_file)
{
    play((struct scene){pruning, 2500, .starts_bloated = true});
}

Test(anywhere, emptying)
{
    play((struct scene){emptying, 1500, .may_lose_values = true});
}

Test(anywhere, resizing)
{
    play((struct scene){resizing, .span_us = 1500});
}
