/* The one timing loop, for hits, puts and misses. A contender is a peer with an access pattern and
 * a number of workers. Contenders take turns in rounds, so that all meet the same machine. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "bench.h"

/* A turn first wins back the CPU's caches, then gives a mean, then times calls one by one. */
static const int64_t WARM_NS = 25 * MILLISECOND_NS;
static const int64_t MEAN_NS = 15 * MILLISECOND_NS;
static const int64_t SINGLES_NS = 10 * MILLISECOND_NS;
static const int64_t BATCH_NS = 100 * MICROSECOND_NS; /* between two looks at the clock */

static const char *const PATTERNS[] = {"uniform", "skewed", "hot"};
static const char *const WORKER_COUNTS[] = {"1", "2"};

enum {
    SINGLES_PER_TURN = 4096,
    SERIES_LENGTH = 1 << 22,
    MAX_CONTENDERS = MAX_PEERS * COUNT_OF(PATTERNS) * COUNT_OF(WORKER_COUNTS),
    PUTS_PER_CHECK = 100,
    CLOCK_TRIALS = 25
};

static struct contender {
    const struct peer *peer;
    const char *access;
    unsigned workers;
    const uint32_t *series;
    struct samples *means, *singles;
} contenders[MAX_CONTENDERS];

static const struct peer *peers[MAX_PEERS];
static size_t peer_count, contender_count;
static unsigned worker_count;
static void (*call)(const struct contender *);
static _Thread_local uint32_t position, unused_id;

static void call_get(const struct contender *contender)
{
    uint32_t id = contender->series[position++ % SERIES_LENGTH];
    struct span value = contender->peer->get(id);
    require(value.data && value.size == settings.size && !memcmp(value.data, &id, sizeof id),
            "a hit with the right value");
}

static void call_put(const struct contender *contender)
{
    uint32_t id = unused_id += worker_count;
    if (!contender->peer->evicts)
        id = contender->series[position++ % SERIES_LENGTH];
    contender->peer->put(id, value_of(id, settings.size));
}

static void call_miss(const struct contender *contender)
{
    uint32_t id = unused_id += worker_count;
    require(contender->peer->miss, "this peer has no single flight");
    contender->peer->miss(id, value_of(id, settings.size));
}

static double mean_over(const struct contender *contender, int64_t duration)
{
    int64_t start = now_ns(), elapsed = 0;
    uint64_t calls = 0;
    for (uint64_t batch = 1; elapsed < duration; batch *= elapsed < BATCH_NS ? 2 : 1) {
        for (uint64_t left = batch; left; left--)
            call(contender);
        calls += batch;
        elapsed = now_ns() - start;
    }
    return (double)elapsed / calls;
}

static void take_turn(const struct contender *contender)
{
    mean_over(contender, WARM_NS);
    double mean = mean_over(contender, MEAN_NS);
    int64_t stamps[SINGLES_PER_TURN + 1] = {0};
    size_t count = 0;
    stamps[0] = now_ns();
    while (count < SINGLES_PER_TURN && stamps[count] - stamps[0] < SINGLES_NS) {
        call(contender);
        stamps[++count] = now_ns();
    }
    samples_add(contender->means, mean);
    for (size_t i = 0; i < count; i++)
        samples_add(contender->singles, stamps[i + 1] - stamps[i]);
}

/* Until as many entries have been evicted as are left, which is the steady state. */
static void overfill_sekali(void)
{
    while (counter_now(SEKALI_EVICTIONS) <= counter_now(SEKALI_ENTRIES))
        for (int i = 0; i < PUTS_PER_CHECK; i++) {
            uint32_t id = unused_id += worker_count;
            sekali_peer.put(id, value_of(id, settings.size));
        }
}

static void fill(const struct peer *peer)
{
    if (peer == &sekali_peer && settings.full)
        overfill_sekali();
    for (uint32_t id = 0; id < settings.keys && (call == call_get || !peer->evicts); id++)
        peer->put(id, value_of(id, settings.size));
}

static void work(unsigned worker)
{
    position = worker * SERIES_LENGTH / worker_count;
    unused_id = settings.keys + worker;
    for (unsigned next = 0; next < worker_count; next++, meet())
        for (size_t i = 0; i < peer_count && next == worker; i++)
            peers[i]->connect();
    for (size_t i = 0; i < peer_count; i++) {
        if (worker == 0)
            fill(peers[i]);
        meet();
        for (uint32_t id = 0; id < settings.keys && call == call_get && peers[i]->maps; id++)
            require_value(peers[i]->get(id), id, settings.size);
    }
    for (size_t turn = 0; turn < settings.rounds * contender_count; turn++) {
        meet();
        if (worker < contenders[turn % contender_count].workers)
            take_turn(&contenders[turn % contender_count]);
    }
}

/* Skewed is Zipf's law with exponent 1, by its continuous form. */
static const uint32_t *make_series(const char *access)
{
    uint32_t *series = shared_memory(SERIES_LENGTH * sizeof *series);
    bool skewed = !strcmp(access, "skewed"), hot = !strcmp(access, "hot");
    for (size_t i = 0; i < SERIES_LENGTH && !hot; i++)
        series[i] =
            skewed ? pow(settings.keys + 1, random_share()) - 1 : random_share() * settings.keys;
    return series;
}

static void add_contenders(const char *access)
{
    const uint32_t *series = make_series(access);
    for (unsigned workers = 1; workers <= COUNT_OF(WORKER_COUNTS); workers++) {
        if (!listed(settings.workers, WORKER_COUNTS[workers - 1]))
            continue;
        worker_count = workers;
        size_t turns = settings.rounds * workers;
        for (size_t i = 0; i < peer_count; i++)
            contenders[contender_count++] =
                (struct contender){peers[i],
                                   access,
                                   workers,
                                   series,
                                   samples_new(turns),
                                   samples_new(turns * SINGLES_PER_TURN)};
    }
}

static double clock_cost_ns(void)
{
    struct samples *means = samples_new(CLOCK_TRIALS);
    while (means->count < means->capacity) {
        int64_t start = now_ns(), end = start;
        for (int i = 0; i < SINGLES_PER_TURN; i++)
            end = now_ns();
        samples_add(means, (double)(end - start) / SINGLES_PER_TURN);
    }
    return quantile(means, 0.5);
}

static void compare(void (*timed)(const struct contender *))
{
    call = timed;
    peer_count = start_peers(peers);
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        if (listed(settings.access, PATTERNS[i]))
            add_contenders(PATTERNS[i]);
    require(contender_count, "choosing a peer, an access pattern and workers");
    run_workers(worker_count, work);
    if (listed(settings.peers, "sekali"))
        require(!counter_now(SEKALI_UNSTORED_TROUBLE), "storing every result");

    double clock_ns = clock_cost_ns();
    for (struct contender *each = contenders; each < contenders + contender_count; each++)
        printf("{\"peer\": \"%s\", \"access\": \"%s\", \"workers\": %u, "
               "\"mean\": %.1f, \"p50\": %.0f, \"p99\": %.0f}\n",
               each->peer->name, each->access, each->workers, quantile(each->means, 0.5),
               quantile(each->singles, 0.5) - clock_ns, quantile(each->singles, 0.99) - clock_ns);
}

void time_hits(void)
{
    compare(call_get);
}

void time_puts(void)
{
    compare(call_put);
}

void time_misses(void)
{
    compare(call_miss);
}
