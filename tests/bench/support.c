/* Processes, clocks, samples, and the keys and values that all peers are given. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench.h"

enum { MAX_WORKERS = 4 };

static pthread_barrier_t *barrier;
static void (*thread_work)(unsigned worker);

void fail(const char *what)
{
    fprintf(stderr, "driver: failed: %s (last system error: %s)\n", what, strerror(errno));
    _exit(EXIT_FAILURE);
}

bool listed(const char *list, const char *word)
{
    while (*list) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && !memcmp(list, word, length))
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MILLISECOND_NS + now.tv_nsec;
}

void sleep_ns(int64_t duration)
{
    usleep(duration / MICROSECOND_NS);
}

double random_share(void)
{
    static unsigned short state[3] = {1, 2, 3};
    return erand48(state);
}

void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "mapping memory");
    return memory;
}

void pin(unsigned nth_cpu)
{
    cpu_set_t allowed, one;
    require(!sched_getaffinity(0, sizeof allowed, &allowed), "listing CPUs");
    unsigned left = (settings.cpu + nth_cpu) % CPU_COUNT(&allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || left--)
        cpu++;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    require(!sched_setaffinity(0, sizeof one, &one), "pinning");
}

pid_t fork_bound(void)
{
    pid_t parent = getpid(), child = fork();
    require(child >= 0, "forking");
    if (!child && (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent))
        _exit(EXIT_FAILURE);
    return child;
}

static void *run_worker(void *worker)
{
    pin((uintptr_t)worker);
    thread_work((uintptr_t)worker);
    fflush(stdout);
    return NULL;
}

void run_workers(unsigned count, void (*work)(unsigned worker))
{
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    barrier = shared_memory(sizeof *barrier);
    require(count <= MAX_WORKERS && !pthread_barrier_init(barrier, &attributes, count), "workers");
    thread_work = work;
    fflush(stdout);

    const bool threaded = settings.threads;
    pthread_t threads[MAX_WORKERS];
    for (uintptr_t worker = 0; worker < count; worker++) {
        if (threaded) {
            require(!pthread_create(&threads[worker], NULL, run_worker, (void *)worker), "thread");
        } else if (!fork_bound()) {
            run_worker((void *)worker);
            _exit(EXIT_SUCCESS);
        }
    }
    for (unsigned worker = 0; worker < count; worker++) {
        int status = 0;
        require(threaded ? !pthread_join(threads[worker], NULL) : wait(&status) > 0 && !status,
                "a worker or a server");
    }
}

void meet(void)
{
    pthread_barrier_wait(barrier);
}

struct samples *samples_new(size_t capacity)
{
    struct samples *samples = shared_memory(sizeof *samples + capacity * sizeof(double));
    samples->capacity = capacity;
    return samples;
}

void samples_add(struct samples *samples, double value)
{
    size_t index = samples->count++;
    require(index < samples->capacity, "room for samples");
    samples->values[index] = value;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double quantile(struct samples *samples, double share)
{
    size_t count = samples->count, rank = share * count;
    require(count, "taking a sample");
    qsort(samples->values, count, sizeof(double), ascending);
    return samples->values[rank < count ? rank : count - 1];
}

/* By hand, because snprintf() would cost the peers more than sekali's whole key does. */
size_t key_text(uint32_t id, char text[KEY_TEXT_SIZE])
{
    static const char prefix[] = "counter:design=retro:total=";
    memcpy(text, prefix, sizeof prefix);
    size_t length = sizeof prefix - 1;
    do
        text[length++] = '0' + id % 10;
    while (id /= 10);
    text[length] = '\0';
    return length;
}

struct span value_of(uint32_t id, size_t size)
{
    static _Thread_local unsigned char *bytes;
    static _Thread_local size_t capacity;
    require(size >= sizeof id, "a value has at least 4 bytes");
    if (!bytes || size > capacity) {
        unsigned char *larger = realloc(bytes, size);
        require(larger, "allocating a value");
        bytes = larger;
        for (; capacity < size; capacity++)
            bytes[capacity] = capacity % 251;
    }
    memcpy(bytes, &id, sizeof id);
    return (struct span){bytes, size};
}

void require_value(struct span got, uint32_t id, size_t size)
{
    require(got.data && got.size == size && !memcmp(got.data, value_of(id, size).data, size),
            "getting the right value");
}
