/* The calls that look at a key and change it in one step, and those that only ask about one. */
#include "api/clear.h"
#include "cache/digest_memory.h"
#include "cache/lookup.h"
#include "cache/put.h"
#include "cache/variants.h"
#include "entries/remove.h"
#include "entries/update.h"
#include "upstream/upstream.h"

#include <inttypes.h>
#include <stdio.h>

static sekali_result add(sekali *cache, sekali_key *key, const struct key_id *id,
                         sekali_buffer value, sekali_tag tag, const sekali_policy *policy)
{
    struct new_entry new_entry = new_entry_of(id, &value, 1);
    head_set_lifetime(&new_entry.head, policy->ttl_ms, 0);
    new_entry.head.encoding = tag;
    new_entry.head.is_pinned = !(policy->flags & SEKALI_EVICTABLE);
    new_entry.only_if_absent = true;
    new_entry_set_tags(&new_entry, key_tags(key));
    return handle_upstream(cache) ? upstream_add(cache, key, &new_entry)
                                  : put_entry(cache, key, &new_entry, SEKALI_CAUSE_NONE);
}

/* What these give differs from call to call, so a result that was computed from it needs a TTL. */
static sekali_result report(const sekali_policy *policy, sekali_result result)
{
    if (!policy)
        return result;
    sekali_inputs_outside(policy_used_by(policy), "used a lock, a counter or a TTL of the cache");
    if (policy->report)
        policy->report->trouble = result < 0 ? result : SEKALI_OK;
    return result;
}

sekali_result sekali_add(sekali *cache, sekali_key *key, const void *data, size_t size,
                         const sekali_policy *policy)
{
    struct key_id id;
    policy = policy ? policy : &default_policy;
    sekali_result result = data || size == 0 ? digest_for_storing(cache, key, &id) : SEKALI_INVALID;
    if (result == SEKALI_OK)
        result = add(cache, key, &id, (sekali_buffer){data, size}, policy->tag, policy);
    return report(policy, result);
}

static sekali_result increment(struct store *store, void *update, unsigned stripe)
{
    (void)stripe;
    return entry_increment(store, update);
}

static sekali_result increment_or_create(sekali *cache, sekali_key *key,
                                         const sekali_policy *policy, struct update *update)
{
    char text[COUNTER_TEXT_SIZE];
    for (;;) {
        sekali_result result = handle_run_writer(cache, increment, update);
        if (result != SEKALI_MISS || policy->flags & SEKALI_EXISTING)
            return result;
        update->sum = update->by;
        sekali_buffer first = {text, (size_t)snprintf(text, sizeof text, "%" PRId64, update->by)};
        result = add(cache, key, update->id, first, SEKALI_TAG_INTEGER, policy);
        /* Another caller may have made the counter between the two steps. */
        if (result != SEKALI_HIT)
            return result;
    }
}

sekali_result sekali_increment(sekali *cache, sekali_key *key, int64_t by,
                               const sekali_policy *policy, int64_t *sum)
{
    struct key_id id;
    policy = policy ? policy : &default_policy;
    struct update update = {.id = &id,
                            .patience_ns = USUAL_PATIENCE_NS,
                            .by = by,
                            .pins = !(policy->flags & SEKALI_EVICTABLE)};
    sekali_result result = digest_for_lookup(cache, key, &id);
    if (result == SEKALI_OK)
        result = handle_upstream(cache) ? upstream_increment(cache, key, policy, &update)
                                        : increment_or_create(cache, key, policy, &update);
    if (result == SEKALI_OK && sum)
        *sum = update.sum;
    return report(policy, result);
}

static sekali_result touch(struct store *store, void *update, unsigned stripe)
{
    (void)stripe;
    return entry_touch(store, update);
}

sekali_result sekali_touch(sekali *cache, sekali_key *key, const sekali_policy *policy)
{
    struct key_id id;
    policy = policy ? policy : &default_policy;
    struct update update = {&id, USUAL_PATIENCE_NS, policy->ttl_ms, .stale_ms = policy->stale_ms};
    sekali_result result = digest_for_lookup(cache, key, &id);
    if (result == SEKALI_OK)
        result = handle_run_writer(cache, touch, &update);
    if (result >= 0 && handle_upstream(cache))
        result = upstream_touch(cache, key, &update, result);
    return report(policy, result == SEKALI_OK ? SEKALI_HIT : result);
}

static sekali_result remove_version(struct store *store, void *head, unsigned stripe)
{
    (void)stripe;
    return entry_remove_version(&(struct writer){.store = store, .patience_ns = DELETE_PATIENCE_NS},
                                head, GHOST_OTHER);
}

/* Looks, with nothing counted. The lookup's head is that of the result, where there is one. */
static sekali_result peek(struct lookup *lookup, sekali *cache, sekali_key *key, sekali_value *out)
{
    static const sekali_policy silent = {.struct_size = sizeof silent,
                                         .ttl_ms = SEKALI_FOREVER,
                                         .flags = SEKALI_UNCOUNTED | SEKALI_DRY_RUN};
    sekali_result result = lookup_start(lookup, cache, key, &silent, out);
    if (result == SEKALI_OK)
        result = handle_run(cache, lookup_read, lookup);
    if (result == SEKALI_OK && query_has_manifest(&lookup->query))
        variants_choose(lookup);
    if (result == SEKALI_OK && !lookup_has_value(lookup) && handle_upstream(cache))
        upstream_get(lookup);
    return result != SEKALI_OK ? result : lookup_has_value(lookup) ? SEKALI_HIT : SEKALI_MISS;
}

static sekali_result remove_if_equal(sekali *cache, sekali_key *key, const sekali_buffer *bytes)
{
    struct lookup lookup;
    sekali_value value = SEKALI_VALUE_INIT;
    sekali_result result = peek(&lookup, cache, key, &value);
    if (result == SEKALI_HIT && (value.size != bytes->size ||
                                 (value.size && memcmp(value.data, bytes->data, value.size) != 0)))
        result = SEKALI_MISS;
    sekali_value_free(&value);
    if (result == SEKALI_HIT)
        result = handle_run_writer(cache, remove_version, &lookup.query.entry.head);
    return result == SEKALI_OK ? SEKALI_HIT : result;
}

/* `key` may be NULL. */
static sekali_result remove_id(sekali *cache, sekali_key *key, const struct key_id *id)
{
    bool was_there = false;
    handle_follow_path(cache);
    sekali_result result = variants_delete(cache, id, &was_there);
    if (result == SEKALI_OK)
        result = was_there ? SEKALI_HIT : SEKALI_MISS;
    return spread_removal(cache, key, event_of_key(id), result);
}

static sekali_result remove_key(sekali *cache, sekali_key *key, const sekali_buffer *only_if)
{
    struct key_id id;
    if (only_if)
        return handle_upstream(cache) ? upstream_remove_if_equal(cache, key, only_if)
                                      : remove_if_equal(cache, key, only_if);
    sekali_result result = digest_for_lookup(cache, key, &id);
    return result == SEKALI_OK ? remove_id(cache, key, &id) : result;
}

sekali_result sekali_remove(sekali *cache, sekali_key *key, const sekali_buffer *only_if,
                            const sekali_policy *policy)
{
    return report(policy, remove_key(cache, key, only_if));
}

sekali_result sekali_delete(sekali *cache, sekali_key *key)
{
    sekali_result result = remove_key(cache, key, NULL);
    return result < 0 ? result : SEKALI_OK;
}

sekali_result sekali_forget(sekali *cache, sekali_key *key)
{
    sekali_result deleted = sekali_delete(cache, key);
    sekali_result cleared = clear_dependents(cache, key);
    return deleted != SEKALI_OK ? deleted : cleared;
}

sekali_result sekali_remove_listed(sekali *cache, const sekali_entry_info *entry)
{
    struct key_id id = {.locator = entry->locator};
    memcpy(id.digest, entry->digest, sizeof id.digest);
    /* The upstream knows a result only by its key. */
    sekali_result found = handle_upstream(cache) ? variants_find_key(cache, &id) : SEKALI_OK;
    sekali_result result = remove_id(cache, NULL, &id);
    return found != SEKALI_OK && result >= 0 ? SEKALI_UNREACHABLE : result;
}

sekali_result sekali_ttl(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         int64_t *left_ms)
{
    struct lookup lookup;
    sekali_result result = peek(&lookup, cache, key, NULL);
    if (result == SEKALI_HIT)
        *left_ms = head_ttl_left_ms(&lookup.query.entry.head);
    return report(policy, result);
}
