/* sekali as a peer: its defaults, with only the size limit set. Workers share one handle. */
#include <stdio.h>

#include "bench.h"

sekali *cache;
static _Thread_local sekali_key *key;
static _Thread_local sekali_value out = SEKALI_VALUE_INIT;

static void open_store(void)
{
    sekali_options options = SEKALI_OPTIONS_INIT;
    options.max_size = settings.limit;
    cache = sekali_open(settings.store, &options);
    char text[SEKALI_TEXT_SIZE];
    require(sekali_status(cache) == SEKALI_OK, sekali_status_text(cache, text));
}

static void make_key(void)
{
    key = sekali_key_new("counter");
}

sekali_key *key_of(uint32_t id)
{
    sekali_key_reset(key, "counter");
    sekali_key_str(key, "design", "retro");
    sekali_key_int(key, "total", id);
    for (uint32_t field = 0; field < settings.fields; field++) {
        char name[KEY_TEXT_SIZE];
        key_text(field, name);
        sekali_key_int(key, name, field);
    }
    if (settings.tree)
        sekali_key_file(key, "tree", settings.tree);
    return key;
}

uint64_t counter_now(sekali_counter counter)
{
    sekali_stats *stats;
    require(sekali_stats_read(cache, NULL, &stats) == SEKALI_OK, "reading statistics");
    uint64_t value = stats->counters[counter];
    sekali_stats_free(stats);
    return value;
}

static struct span get(uint32_t id)
{
    bool hit = sekali_get(cache, key_of(id), &out) == SEKALI_HIT;
    return (struct span){hit ? out.data : NULL, out.size};
}

static void put(uint32_t id, struct span value)
{
    sekali_result result = sekali_put(cache, key_of(id), value.data, value.size, NULL);
    require(result == SEKALI_OK, sekali_describe(result));
}

static int compute(void *context, sekali_value *result)
{
    const struct span *value = context;
    return sekali_value_append(result, value->data, value->size);
}

static void miss(uint32_t id, struct span value)
{
    require(sekali_fetch(cache, key_of(id), NULL, compute, &value, &out) == SEKALI_MISS, "a miss");
}

const struct peer sekali_peer = {"sekali", true, true, open_store, make_key, get, put, miss};
