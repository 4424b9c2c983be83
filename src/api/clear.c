#include "api/clear.h"

#include "api/stores.h"
#include "cache/handle.h"
#include "entries/cutoffs.h"
#include "entries/namespaces.h"
#include "entries/write.h"
#include "upstream/upstream.h"

/* Follows the same removal in the store, whose result is `local`. */
static sekali_result spread(sekali *cache, struct event event, sekali_result local)
{
    if (handle_upstream(cache))
        return upstream_remove(cache, NULL, event, local);
    upstream_leave_removal(cache, NULL, event);
    return stores_check_removal(cache, local);
}

static sekali_result invalidate(struct store *store, void *hash, unsigned stripe)
{
    (void)stripe;
    /* Without the table it still takes effect, on every tag. */
    if (tag_table_bytes(store) == 0 && entries_add_tag_table(store) == STORE_MOVED)
        return STORE_MOVED;
    return cutoffs_invalidate(store, *(const uint64_t *)hash);
}

static sekali_result invalidate_everywhere(sekali *cache, uint64_t hash)
{
    return spread(cache, event_of_tag(hash), handle_run_writer(cache, invalidate, &hash));
}

sekali_result sekali_invalidate(sekali *cache, const char *tag, size_t size)
{
    return tag || size == 0 ? invalidate_everywhere(cache, key_tag_hash(tag, size))
                            : SEKALI_INVALID;
}

sekali_result clear_dependents(sekali *cache, const sekali_key *key)
{
    return invalidate_everywhere(cache, tag_of_dependents(key_namespace_tag(key)));
}

sekali_result sekali_forget(sekali *cache, sekali_key *key)
{
    sekali_result deleted = sekali_delete(cache, key);
    sekali_result cleared = clear_dependents(cache, key);
    return deleted != SEKALI_OK ? deleted : cleared;
}

struct clearing {
    const char *name;
    uint64_t hash; /* 0 for all */
};

static sekali_result clear(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct clearing *clearing = argument;
    if (clearing->name)
        clearing->hash = namespace_hash_of_shown(store, clearing->name);
    return namespace_clear(store, clearing->name);
}

sekali_result sekali_clear(sekali *cache, const char *name_space)
{
    struct clearing clearing = {name_space,
                                name_space ? namespace_hash(name_space, strlen(name_space)) : 0};
    sekali_result result = handle_run_writer(cache, clear, &clearing);
    return spread(cache, event_of_namespace(clearing.hash), result);
}
