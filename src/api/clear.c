/* Ending all the entries of a tag or a namespace at once. */
#include "api/stores.h"
#include "cache/handle.h"
#include "entries/cutoffs.h"
#include "entries/write.h"
#include "store/counters.h"
#include "upstream/upstream.h"

static sekali_result invalidate(struct store *store, void *hash, unsigned stripe)
{
    (void)stripe;
    /* Without the table it still takes effect, on every tag. */
    if (tag_table_bytes(store) == 0 && entries_add_tag_table(store) == STORE_MOVED)
        return STORE_MOVED;
    return cutoffs_invalidate(store, *(const uint64_t *)hash);
}

sekali_result sekali_invalidate(sekali *cache, const char *tag, size_t size)
{
    if (!tag && size > 0)
        return SEKALI_INVALID;
    uint64_t hash = key_tag_hash(tag, size);
    sekali_result result = handle_run_writer(cache, invalidate, &hash);
    return handle_upstream(cache) ? upstream_remove(cache, NULL, event_of_tag(hash), result)
                                  : stores_check_removal(cache, result);
}

static sekali_result clear(struct store *store, void *name, unsigned stripe)
{
    (void)stripe;
    return entries_clear_namespace(store, name);
}

sekali_result sekali_clear(sekali *cache, const char *name_space)
{
    sekali_result result = handle_run_writer(cache, clear, (void *)name_space);
    return handle_upstream(cache)
               ? upstream_remove(cache, NULL, event_of_namespace(name_space), result)
               : stores_check_removal(cache, result);
}
