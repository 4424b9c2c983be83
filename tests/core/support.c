#include "support.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

char store_path[] = "/dev/shm/sekali-test-XXXXXX";
sekali *cache;

static _Thread_local sekali_key *key;
static _Thread_local sekali_value found;
static _Thread_local unsigned char *pattern;

void open_store(uint64_t max_size)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = max_size;
    unsetenv("SEKALI_MAX_SIZE");
    cr_assert_not_null(mkdtemp(store_path));
    cache = sekali_open(store_path, &options);
    cr_assert_eq(sekali_status(cache), SEKALI_OK);
}

void open_default_store(void)
{
    open_store(0);
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

void remove_store(void)
{
    sekali_close(cache);
    nftw(store_path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

void end_thread(void)
{
    sekali_key_free(key);
    sekali_value_free(&found);
    free(pattern);
}

static uint64_t du_bytes;

static int add_blocks(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)path;
    (void)place;
    du_bytes += kind == FTW_NS ? 0 : (uint64_t)status->st_blocks * 512;
    return 0;
}

uint64_t store_du(void)
{
    du_bytes = 0;
    nftw(store_path, add_blocks, 4, FTW_PHYS);
    return du_bytes;
}

uint64_t counter(sekali_counter which)
{
    sekali_stats *stats;
    if (sekali_stats_read(cache, NULL, &stats) != SEKALI_OK)
        abort();
    uint64_t value = stats->counters[which];
    sekali_stats_free(stats);
    return value;
}

sekali_key *key_in(const char *name_space, int64_t id)
{
    key = key ? key : sekali_key_new(name_space);
    sekali_key_reset(key, name_space);
    sekali_key_int(key, "id", id);
    return key;
}

sekali_key *key_for(int64_t id)
{
    return key_in("test", id);
}

uint64_t next_random(uint64_t *state)
{
    uint64_t mixed = *state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return mixed ^ mixed >> 31;
}

const unsigned char *bytes_for(uint64_t seed, size_t size)
{
    enum { STRIDE = 64 };
    static _Thread_local size_t capacity;
    if (capacity < size + STRIDE) {
        free(pattern);
        capacity = size + STRIDE;
        pattern = calloc(1, capacity);
    }
    seed = seed * 1000003 + size;
    for (size_t at = 0; at < size; at += STRIDE) {
        uint64_t word = next_random(&seed);
        memcpy(pattern + at, &word, sizeof word);
    }
    return pattern;
}

sekali_result put_with_ttl(int64_t id, size_t size, int64_t ttl_ms)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    policy.ttl_ms = ttl_ms;
    return sekali_put(cache, key_for(id), bytes_for(id, size), size, &policy);
}

sekali_result put(int64_t id, size_t size)
{
    return put_with_ttl(id, size, SEKALI_FOREVER);
}

bool hits_with(int64_t id, const sekali_policy *policy)
{
    if (sekali_get_with(cache, key_for(id), policy, &found) != SEKALI_HIT)
        return false;
    if (found.size > 0 && memcmp(found.data, bytes_for(id, found.size), found.size) != 0)
        abort();
    return true;
}

bool hits(int64_t id)
{
    return hits_with(id, NULL);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(memory, MAP_FAILED);
    return memory;
}

pid_t spawn(int (*body)(int number), int number)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(body(number));
    }
    cr_assert_gt(child, 0);
    return child;
}

int wait_for_exit(pid_t child)
{
    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void kill_and_reap(pid_t child)
{
    kill(child, SIGKILL);
    cr_assert_eq(wait_for_exit(child), 128 + SIGKILL);
}

static int starting_line[2];
static int (*starting_body)(int number);

static int start_together(int number)
{
    char nothing;
    close(starting_line[1]);
    return read(starting_line[0], &nothing, 1) == 0 ? starting_body(number) : 1;
}

void run_children(int count, int (*body)(int number))
{
    enum { MOST = 64 };
    pid_t children[MOST];
    cr_assert_leq(count, MOST);
    cr_assert_eq(pipe(starting_line), 0);
    starting_body = body;
    for (int i = 0; i < count; i++)
        children[i] = spawn(start_together, i);
    close(starting_line[1]);
    close(starting_line[0]);
    for (int i = 0; i < count; i++) {
        int status = wait_for_exit(children[i]);
        cr_assert_eq(status, 0, "child %d ended with %d", i, status);
    }
}

void pause_briefly(void)
{
    usleep(500);
}

static int add_waiters(void *sum, const sekali_flight_info *flight)
{
    *(unsigned *)sum += flight->waiters;
    return 0;
}

unsigned waiters_now(void)
{
    unsigned sum = 0;
    sekali_list_flights(cache, NULL, add_waiters, &sum);
    return sum;
}

static int64_t passed_ms;
static int64_t wall_shift_ms;
static bool is_frozen;
static struct timespec frozen[CLOCK_BOOTTIME + 1];

int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __wrap_clock_gettime(clockid_t clock, struct timespec *now);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    bool is_wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    int status = 0;
    if (is_frozen)
        *now = frozen[clock];
    else
        status = __real_clock_gettime(clock, now);
    int64_t ns = now->tv_sec * 1000000000 + now->tv_nsec +
                 (passed_ms + (is_wall ? wall_shift_ms : 0)) * 1000000;
    *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    return status;
}

void pass_time(int64_t milliseconds)
{
    passed_ms += milliseconds;
}

void set_wall_clock_by(int64_t milliseconds)
{
    wall_shift_ms += milliseconds;
}

void freeze_time(void)
{
    for (clockid_t clock = 0; clock <= CLOCK_BOOTTIME; clock++)
        __real_clock_gettime(clock, &frozen[clock]);
    is_frozen = true;
}

double seconds_now(void)
{
    struct timespec now;
    __real_clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
