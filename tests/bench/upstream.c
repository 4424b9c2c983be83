/* sekali with the Redis peer as its upstream. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench.h"

enum { PEERS = 2 };

static sekali *shared;
static sekali_value out = SEKALI_VALUE_INIT;

sekali *open_shared(const char *store)
{
    char path[PATH_MAX], address[sizeof "unix://" + PATH_MAX], text[SEKALI_TEXT_SIZE];
    require(realpath(REDIS_SOCKET, path), "finding Redis");
    snprintf(address, sizeof address, "unix://%s", path);
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = settings.limit;
    options.upstream = address;
    options.upstream_secret = "the benchmark's secret";
    sekali *opened = sekali_open(store, &options);
    require(sekali_status(opened) == SEKALI_OK, sekali_status_text(opened, text));
    return opened;
}

static void start(void)
{
    shared = open_shared("./shared");
}

static void connect_worker(void)
{
    sekali_peer.connect();
}

static struct span get(uint32_t id)
{
    bool hit = sekali_get(shared, key_of(id), &out) == SEKALI_HIT;
    return (struct span){hit ? out.data : NULL, out.size};
}

static void put(uint32_t id, struct span value)
{
    sekali_result result = sekali_put(shared, key_of(id), value.data, value.size, NULL);
    require(result == SEKALI_OK, sekali_describe(result));
}

const struct peer shared_peer = {"shared", true, true, start, connect_worker, get, put, NULL};

/* In each round a new store reads every key once. The two peers take turns, key by key. */
static void read_into_new_stores(unsigned worker)
{
    (void)worker;
    const struct peer *peers[PEERS] = {&shared_peer, &redis_peer};
    struct samples *times[PEERS];
    for (size_t i = 0; i < PEERS; i++) {
        times[i] = samples_new(settings.rounds * settings.keys);
        peers[i]->connect();
        for (uint32_t id = 0; id < settings.keys; id++)
            peers[i]->put(id, value_of(id, settings.size));
    }
    for (unsigned round = 0; round < settings.rounds; round++) {
        char store[KEY_TEXT_SIZE];
        snprintf(store, sizeof store, "./reader%u", round);
        cache = shared = open_shared(store);
        for (uint32_t turn = 0; turn < settings.keys * PEERS; turn++) {
            uint32_t id = turn / PEERS;
            int64_t began = now_ns();
            struct span got = peers[turn % PEERS]->get(id);
            samples_add(times[turn % PEERS], (double)(now_ns() - began));
            require_value(got, id, settings.size);
        }
        require(counter_now(SEKALI_UPSTREAM_HITS) == settings.keys, "hits from the upstream");
    }
    for (size_t i = 0; i < PEERS; i++)
        printf("{\"peer\": \"%s\", \"p50\": %.0f, \"p99\": %.0f}\n", peers[i]->name,
               quantile(times[i], 0.5), quantile(times[i], 0.99));
}

void time_upstream_hits(void)
{
    redis_peer.start();
    shared_peer.start();
    run_workers(1, read_into_new_stores);
}
