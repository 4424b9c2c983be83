/* Deletes against a writer that is single-stepped while it moves their slots or their entries. */
#include "cache/handle.h"
#include "entries/room.h"
#include "files/fields.h"
#include "support/rig.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

FAULT_SUITE(races);

enum work { GROW, SHRINK, MOVE };
static enum work work;
static bool is_stepped;

/* One key for each bucket that the first step of growth splits, which moves it to the new one. */
static uint64_t numbers[STEP_BUCKETS];

static sekali_result do_work(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    struct writer writer = {.store = store, .patience_ns = USUAL_PATIENCE_NS};
    must_equal(room_lock(&writer), SEKALI_OK);
    if (is_stepped && ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        _exit(0);
    if (is_stepped)
        kill(getpid(), SIGSTOP);
    if (work == GROW)
        must_equal(index_grow(&writer), SEKALI_OK);
    else if (work == SHRINK)
        must(index_shrink(&writer));
    else
        must_equal(room_clean(&writer, &(struct cleaning){.keep = KEEP_ALL}, 0), SEKALI_OK);
    gate_leave(&writer);
    if (is_stepped)
        _exit(0);
    return SEKALI_OK;
}

static void be_the_writer(void)
{
    is_stepped = true;
    handle_run(cache, do_work, NULL);
}

static void store_keys(void)
{
    sekali_key *key = sekali_key_new("sample");
    struct key_id id;
    for (uint64_t number = 1, found = 0; found < STEP_BUCKETS; number++) {
        sample_key(key, number);
        must_equal(key_resolve(key, NULL, &id), SEKALI_OK);
        uint64_t home = index_home(index_hash(id.locator, 0), 2 * STEP_BUCKETS);
        if (home < STEP_BUCKETS || numbers[home - STEP_BUCKETS])
            continue;
        numbers[home - STEP_BUCKETS] = number;
        found++;
    }
    sekali_key_free(key);
    /* Each finds its first bucket empty, and so takes that one. */
    for (size_t i = 0; i < STEP_BUCKETS; i++)
        must_equal(put(cache, numbers[i], 1, SIZE_SMALL), SEKALI_OK);
}

static pid_t start_writer(enum work kind)
{
    if (SANITIZED)
        skip("sanitized code has too many instructions");
    lift_time_limit();
    cache = open_with(16 * MIB, 0);
    store_keys();
    if (kind == SHRINK)
        must_equal(handle_run(cache, do_work, NULL), SEKALI_OK);
    work = kind;
    pid_t writer = start_child(be_the_writer);
    if (wait_status(writer) == 0)
        skip("needs ptrace");
    return writer;
}

/* False once the writer has finished. */
static bool step(pid_t writer)
{
    must(ptrace(PTRACE_SINGLESTEP, writer, NULL, NULL) == 0);
    int status = wait_status(writer);
    must(WIFSTOPPED(status) || status == 0);
    return status != 0;
}

static void delete_key(size_t i)
{
    must(get(cache, numbers[i]) == 1 && erase(cache, numbers[i]) == SEKALI_OK);
    must_equal(get(cache, numbers[i]), 0);
}

static bool is_used(const struct bucket *bucket)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < BUCKET_SLOTS; i++)
        bits |= bucket->slots[i];
    return bits != 0;
}

/* The copies of the even buckets' keys set the pace. Each odd one's key is deleted a few more
 * instructions after that than the last was, so that some delete comes at each point of a copy. */
static void race_a_change_of_size(enum work kind)
{
    enum { STRIDE = 3 };
    pid_t writer = start_writer(kind);
    int fd = site_open(&site, CONTROL_FILE);
    struct control *control =
        mmap(NULL, CONTROL_FIRST_SIZE + INDEX_STEP_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    const struct bucket *copies = control->buckets + (kind == GROW ? STEP_BUCKETS : 0);
    uint64_t shape = control->identity.index_shape;
    while (control->identity.index_shape == shape)
        must(step(writer));
    int early = 0;
    for (size_t i = 1; i < STEP_BUCKETS; i += 2) {
        while (!is_used(&copies[i - 1]))
            must(step(writer));
        for (size_t steps = i / 2 * STRIDE; steps > 0 && !is_used(&copies[i]); steps--)
            must(step(writer));
        early += !is_used(&copies[i]);
        delete_key(i);
    }
    must(early > 10 && early < STEP_BUCKETS / 2);
    /* Then while the copies come to count, and the originals go. */
    size_t deleted = 0;
    for (size_t steps = 0; step(writer); steps++) {
        if (steps % 64 == 0 && deleted < STEP_BUCKETS / 2) {
            delete_key(deleted);
            deleted += 2;
        }
    }
    for (size_t i = 0; i < STEP_BUCKETS; i++)
        must_equal(get(cache, numbers[i]), i % 2 == 0 && i >= deleted);
    must_equal(counter(cache, SEKALI_ENTRIES), (STEP_BUCKETS - deleted) / 2);
}

Test(races, the_index_grows)
{
    race_a_change_of_size(GROW);
}

Test(races, the_index_shrinks)
{
    race_a_change_of_size(SHRINK);
}

/* One batch of the cleaner, which is all that a prune does to a live entry. */
Test(races, the_cleaner_moves_entries)
{
    enum { MOVED = 64, STRIDE = 900 };
    pid_t writer = start_writer(MOVE);
    size_t deleted = 0;
    for (size_t steps = 0; step(writer); steps++) {
        if (steps % STRIDE == 0 && deleted < MOVED)
            delete_key(deleted++ * 37 % MOVED);
    }
    must(deleted > MOVED / 2);
    for (size_t i = 0; i < MOVED; i++)
        must_equal(get(cache, numbers[i * 37 % MOVED]), i >= deleted);
    must_equal(counter(cache, SEKALI_ENTRIES), STEP_BUCKETS - deleted);
}
