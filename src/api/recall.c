/* A hit on a kept object, found by a binding's alias without building the key. */
#include "cache/handle.h"
#include "local/copies.h"
#include "store/counters.h"

struct recall {
    const sekali_keeper *keeper;
    const sekali_alias *alias;
    int64_t ttl_ms;
    void *kept; /* NULL unless it hits */
};

static sekali_result prove_and_count(struct store *store, void *argument, unsigned stripe)
{
    struct recall *recall = argument;
    struct sekali_table *table = recall->keeper->table;
    struct copy *copy = copy_of_bytes(table, name_of_alias(recall->alias));
    if (!copy || !copy->kept)
        return SEKALI_OK;
    __builtin_prefetch(copy->kept);
    if (!copy_holds(store, table, copy, recall->ttl_ms))
        return SEKALI_OK;
    count_hit(store, stripe, copy->head.space, head_saved_microseconds(&copy->head));
    recall->kept = copy->kept;
    return SEKALI_OK;
}

void *sekali_recall(sekali *cache, sekali_keeper *keeper, const sekali_alias *alias, int64_t ttl_ms)
{
    if (!keeper->table)
        return NULL;
    table_prefetch(keeper->table, alias->hash);
    struct recall recall = {keeper, alias, ttl_ms, NULL};
    handle_run(cache, prove_and_count, &recall);
    return recall.kept;
}
