/* Single calls on a store that another run has filled, so that the memory of each can be seen. */
#include <stdio.h>
#include <unistd.h>

#include "bench.h"

static const int64_t ROUND_NS = 10 * MILLISECOND_NS;

enum { MAX_CALLS = 2000, SLOW_PUT_NS = 5000 };

size_t expiring_among(size_t keys)
{
    return keys * settings.expired / 100;
}

void fill_sekali(void)
{
    sekali_policy policy = SEKALI_POLICY_INIT;
    /* Writers remove expired entries, so none expires before the last is stored. */
    int64_t expiry_ns = now_ns() + 500 * MILLISECOND_NS + (int64_t)settings.keys * SLOW_PUT_NS;
    for (uint32_t id = 0; id < settings.keys; id++) {
        struct span value = value_of(id, settings.size);
        policy.ttl_ms = expiring_among(id + 1) > expiring_among(id)
                            ? (expiry_ns - now_ns()) / MILLISECOND_NS
                            : SEKALI_FOREVER;
        require(!sekali_put(cache, key_of(id), value.data, value.size, &policy), "filling");
    }
    require(counter_now(SEKALI_ENTRIES) == settings.keys, "keeping every entry");
    while (settings.expired && now_ns() < expiry_ns)
        usleep(10000);
}

void fill_store(void)
{
    sekali_peer.start();
    sekali_peer.connect();
    fill_sekali();
}

void time_one_call(void)
{
    bool opens = listed(settings.call, "open"), misses = listed(settings.call, "miss");
    struct samples *times = samples_new(MAX_CALLS);
    pin(0);
    sekali_peer.start();
    sekali_peer.connect();
    int64_t deadline = now_ns() + settings.rounds * ROUND_NS;
    do {
        uint32_t id = misses ? settings.keys + times->count : random_share() * settings.keys;
        struct span value = misses ? value_of(id, settings.size) : (struct span){0};
        if (opens)
            sekali_close(cache);
        int64_t start = now_ns();
        if (opens)
            sekali_peer.start();
        else if (misses)
            sekali_peer.miss(id, value);
        else
            require(sekali_peer.get(id).data, "a hit");
        samples_add(times, now_ns() - start);
        if (misses) /* so that the store keeps its size */
            require(sekali_delete(cache, key_of(id)) == SEKALI_OK, "deleting");
    } while (times->count < MAX_CALLS && now_ns() < deadline);
    printf("{\"p50\": %.0f}\n", quantile(times, 0.5));
}
