/* What a cache does with its room: hit ratios on a trace, and how much of the limit is values. */
#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

enum { REPLAYERS = 4, SHARE_SAMPLES = 100 };

static uint32_t *requests, *sorted_requests;
static size_t request_count;
static atomic_uint *computations;
static _Atomic uint64_t *waits;

/* Traces carry no sizes, so each key stands for one. */
static size_t size_of(uint32_t id)
{
    return 200 + id * UINT32_C(2654435761) % 7800;
}

static void read_trace(void)
{
    requests = shared_memory(settings.keys * sizeof *requests);
    request_count = fread(requests, sizeof *requests, settings.keys, stdin);
    require(request_count, "reading a trace from standard input");
    for (size_t i = 0; i < request_count; i++)
        requests[i] = be32toh(requests[i]);
}

static const struct peer *peers[MAX_PEERS];
static size_t peer_count;

static void replay_on_each_peer(unsigned worker)
{
    (void)worker;
    for (const struct peer **peer = peers; peer < peers + peer_count; peer++) {
        require((*peer)->evicts, "this peer has no limit");
        (*peer)->connect();
        size_t hits = 0;
        for (const uint32_t *id = requests; id < requests + request_count; id++) {
            struct span got = (*peer)->get(*id);
            hits += got.data != NULL;
            if (got.data)
                require_value(got, *id, size_of(*id));
            else
                (*peer)->put(*id, value_of(*id, size_of(*id)));
        }
        printf("{\"peer\": \"%s\", \"requests\": %zu, \"hits\": %zu, \"taken\": %ju}\n",
               (*peer)->name, request_count, hits,
               (uintmax_t)(*peer == &memcached_peer ? memcached_bytes_taken() : 0));
    }
}

void replay_trace(void)
{
    read_trace();
    peer_count = start_peers(peers);
    run_workers(1, replay_on_each_peer);
}

static int by_id(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

static int compute_and_count(void *id, sekali_value *out)
{
    const uint32_t *found = bsearch(id, sorted_requests, request_count, sizeof *found, by_id);
    computations[found - sorted_requests]++;
    struct span value = value_of(*found, size_of(*found));
    return sekali_value_append(out, value.data, value.size);
}

static void fetch_every_request(unsigned worker)
{
    sekali_value out = SEKALI_VALUE_INIT;
    if (settings.hosts)
        cache = open_shared((char[]){'.', '/', (char)('a' + worker), '\0'});
    sekali_peer.connect();
    meet();
    for (uint32_t *id = requests; id < requests + request_count; id++) {
        require(sekali_fetch(cache, key_of(*id), NULL, compute_and_count, id, &out) > 0, "a fetch");
        require_value((struct span){out.data, out.size}, *id, size_of(*id));
    }
    meet();
    if (settings.hosts || worker == 0)
        *waits += counter_now(SEKALI_COALESCED);
}

void replay_together(void)
{
    read_trace();
    size_t bytes = request_count * sizeof *requests, keys = 0, once = 0;
    sorted_requests = memcpy(shared_memory(bytes), requests, bytes);
    qsort(sorted_requests, request_count, sizeof *requests, by_id);
    computations = shared_memory(request_count * sizeof *computations);
    waits = shared_memory(sizeof *waits);
    (settings.hosts ? redis_peer : sekali_peer).start();
    run_workers(settings.hosts ? settings.hosts : REPLAYERS, fetch_every_request);
    for (size_t i = 0; i < request_count; i++) {
        keys += i == 0 || sorted_requests[i] != sorted_requests[i - 1];
        once += computations[i] == 1;
    }
    printf("{\"requests\": %zu, \"keys\": %zu, \"once\": %zu, \"coalesced\": %ju}\n", request_count,
           keys, once, (uintmax_t)*waits);
}

/* A round writes the limit's worth of new values. The first only fills the store. */
void measure_density(void)
{
    sekali_peer.start();
    sekali_peer.connect();
    struct samples *shares = samples_new(settings.rounds * SHARE_SAMPLES);
    double spread = settings.largest ? (double)settings.largest / settings.size : 1;
    uint64_t written = 0;
    uint32_t id = 0;
    for (uint64_t step = 1; step <= settings.rounds * SHARE_SAMPLES; step++) {
        for (; written < step * settings.limit / SHARE_SAMPLES; id++) {
            size_t size = settings.size * pow(spread, random_share());
            sekali_peer.put(id, value_of(id, size));
            written += size;
        }
        if (step > SHARE_SAMPLES)
            samples_add(shares, (double)counter_now(SEKALI_VALUE_BYTES) / settings.limit);
    }
    printf("{\"median\": %.4f, \"lowest\": %.4f}\n", quantile(shares, 0.5), quantile(shares, 0));
}
