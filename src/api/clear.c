#include "api/clear.h"

#include "api/stores.h"
#include "cache/handle.h"
#include "entries/cutoffs.h"
#include "entries/namespaces.h"
#include "entries/write.h"
#include "upstream/upstream.h"

sekali_result spread_removal(sekali *cache, const sekali_key *key, struct event event,
                             sekali_result local)
{
    if (handle_upstream(cache))
        return upstream_remove(cache, key, event, local);
    upstream_leave_removal(cache, key, event);
    return local == SEKALI_HIT ? local : stores_check_removal(cache, local);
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
    handle_follow_path(cache);
    return spread_removal(cache, NULL, event_of_tag(hash),
                          handle_run_writer(cache, invalidate, &hash));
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

struct clearing {
    const char *name;
    uint64_t hash; /* of the name as given, until a store has said whose it is */
};

static sekali_result clear(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct clearing *clearing = argument;
    clearing->hash = namespace_hash_of_shown(store, clearing->name);
    return namespace_clear(store, clearing->hash);
}

sekali_result sekali_clear(sekali *cache, const char *name_space)
{
    struct clearing clearing = {
        name_space, name_space ? namespace_hash(name_space, strlen(name_space)) : ALL_NAMESPACES};
    handle_follow_path(cache);
    sekali_result result = handle_run_writer(cache, clear, &clearing);
    return spread_removal(cache, NULL, event_of_namespace(clearing.hash), result);
}
