/* Delays between two processes: how soon a waiter wakes, and what long jobs cost a bystander. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "bench.h"

static const int64_t FALL_ASLEEP_NS = MILLISECOND_NS;
static const int64_t BYSTANDER_PAUSE_NS = 100 * MICROSECOND_NS;

enum {
    WAKES_PER_ROUND = 50,
    BYSTANDER_KEYS = 1000,
    BYSTANDER_VALUE_BYTES = 100,
    MAX_BYSTANDER_CALLS = 1 << 22
};

/* ---- Waking: from just before the owner's last step until the waiter has returned ---- */

enum handover { BY_SEKALI, BY_FLOCK, BY_FLOCK_AND_FILE, HANDOVER_COUNT };

static struct samples *delays[HANDOVER_COUNT];
static _Atomic int64_t *ended_at;

static void own(enum handover kind, uint32_t id, int lock)
{
    struct span value = value_of(id, settings.size);
    sekali_value unused = SEKALI_VALUE_INIT;
    sekali_flight *flight = NULL;
    require(kind == BY_SEKALI
                ? sekali_begin(cache, key_of(id), NULL, &unused, &flight) == SEKALI_MISS
                : !flock(lock, LOCK_EX),
            "becoming the owner");
    meet();
    sleep_ns(FALL_ASLEEP_NS);
    *ended_at = now_ns();
    if (kind == BY_FLOCK_AND_FILE)
        file_peer.put(id, value);
    require(kind == BY_SEKALI ? !sekali_commit(flight, value.data, value.size, SEKALI_TAG_RAW)
                              : !flock(lock, LOCK_UN),
            "handing over");
}

static void await(enum handover kind, uint32_t id, int lock)
{
    static sekali_value out = SEKALI_VALUE_INIT;
    sekali_flight *flight;
    meet();
    require(kind == BY_SEKALI ? sekali_begin(cache, key_of(id), NULL, &out, &flight) == SEKALI_HIT
                              : !flock(lock, LOCK_SH),
            "waiting");
    struct span got =
        kind == BY_FLOCK_AND_FILE ? file_peer.get(id) : (struct span){out.data, out.size};
    samples_add(delays[kind], now_ns() - *ended_at);
    flock(lock, LOCK_UN);
    if (kind != BY_FLOCK)
        require_value(got, id, settings.size);
}

static void hand_over(unsigned worker)
{
    sekali_peer.connect();
    file_peer.connect();
    int lock = open("lock", O_RDWR | O_CREAT, 0600);
    for (uint32_t id = 0; id < settings.rounds * WAKES_PER_ROUND * HANDOVER_COUNT; id++, meet())
        (worker ? await : own)(id % HANDOVER_COUNT, id, lock);
    close(lock);
}

void time_waking(void)
{
    static const char *const names[HANDOVER_COUNT] = {"sekali", "flock", "flock and file"};
    sekali_peer.start();
    ended_at = shared_memory(sizeof *ended_at);
    for (int kind = 0; kind < HANDOVER_COUNT; kind++)
        delays[kind] = samples_new(settings.rounds * WAKES_PER_ROUND);
    run_workers(2, hand_over);
    for (int kind = 0; kind < HANDOVER_COUNT; kind++)
        printf("{\"peer\": \"%s\", \"p50\": %.0f, \"p99\": %.0f}\n", names[kind],
               quantile(delays[kind], 0.5), quantile(delays[kind], 0.99));
}

/* ---- A bystander makes small calls for as long as a job runs ---- */

static struct {
    void (*prepare)(void), (*run)(void);
    _Atomic int64_t *took_ns;
} job;

static void stand_by(void)
{
    bool reads = listed(settings.call, "hit");
    struct samples *waits = samples_new(MAX_BYSTANDER_CALLS);
    for (uint32_t id = 0; id < BYSTANDER_KEYS; id++) {
        sekali_peer.put(~id, value_of(~id, BYSTANDER_VALUE_BYTES));
        sekali_peer.get(~id);
    }
    meet();
    do {
        uint32_t id = ~(uint32_t)(waits->count % BYSTANDER_KEYS);
        int64_t start = now_ns();
        if (reads)
            require_value(sekali_peer.get(id), id, BYSTANDER_VALUE_BYTES);
        else
            sekali_peer.put(id, value_of(id, BYSTANDER_VALUE_BYTES));
        samples_add(waits, now_ns() - start);
        sleep_ns(BYSTANDER_PAUSE_NS);
    } while (!*job.took_ns);
    printf("{\"took\": %jd, \"calls\": %zu, \"p50\": %.0f, \"p99\": %.0f, \"worst\": %.0f}\n",
           (intmax_t)*job.took_ns, (size_t)waits->count, quantile(waits, 0.5),
           quantile(waits, 0.99), quantile(waits, 1));
}

static void work_or_stand_by(unsigned worker)
{
    sekali_peer.connect();
    if (worker == 0)
        job.prepare();
    meet();
    if (worker == 1) {
        stand_by();
        return;
    }
    meet();
    int64_t start = now_ns();
    job.run();
    *job.took_ns = now_ns() - start;
}

static void watch(void (*prepare)(void), void (*run)(void))
{
    job.prepare = prepare;
    job.run = run;
    job.took_ns = shared_memory(sizeof *job.took_ns);
    sekali_peer.start();
    run_workers(2, work_or_stand_by);
    sekali_peer.connect();
}

static void make_large_value(void)
{
    value_of(0, settings.size);
}

static void put_large_value(void)
{
    sekali_peer.put(0, value_of(0, settings.size));
}

void watch_large_put(void)
{
    watch(make_large_value, put_large_value);
    require_value(sekali_peer.get(0), 0, settings.size);
}

static void prune(void)
{
    sekali_prune_report report = SEKALI_PRUNE_REPORT_INIT;
    require(sekali_prune(cache, NULL, &report) == SEKALI_OK, "pruning");
    printf("{\"pruned\": %ju}\n", (uintmax_t)report.entries);
}

void watch_prune(void)
{
    watch(fill_sekali, prune);
    require(counter_now(SEKALI_ENTRIES) - BYSTANDER_KEYS ==
                settings.keys - expiring_among(settings.keys),
            "pruning just the expired entries");
}
