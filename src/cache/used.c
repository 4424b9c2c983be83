#include "cache/used.h"

#include "cache/handle.h"
#include "cache/steps.h"
#include "cache/tags.h"
#include "inputs/found.h"

#include <stdio.h>

struct used_value {
    struct key_id id;
    uint64_t is_present, size, sum;
};

static struct used_value used_value_of(const struct query *query)
{
    const struct head *head = &query->entry.head;
    if (query->found > FOUND_STALE)
        return (struct used_value){.id = *query->id};
    return (struct used_value){*query->id, true, head->size, head->value_sum};
}

bool used_value_holds(void *cache, const unsigned char *data, size_t size)
{
    struct used_value then;
    if (size != sizeof then)
        return false;
    memcpy(&then, data, size);
    struct query query = {.id = &then.id, .ttl_ms = SEKALI_FOREVER};
    if (handle_run(cache, step_read, &query) != SEKALI_OK)
        return false;
    if (query.found > FOUND_STALE && handle_upstream(cache))
        handle_upstream_calls(cache)->describe(cache, &query);
    struct used_value now = used_value_of(&query);
    return memcmp(&now, &then, sizeof now) == 0;
}

void used_note_key(sekali *cache, const sekali_key *key, sekali_inputs *used_by)
{
    uint64_t store = tags_store_of(cache);
    if (key_has_files(key))
        list_inherit_key(used_by, key, sekali_path(cache));
    list_add_tags(used_by, store, key_tags(key));
    uint64_t of_namespace = key_namespace_tag(key);
    list_add_tags(used_by, store,
                  (struct tags){(uint64_t[]){of_namespace, tag_of_dependents(of_namespace)}, 2});
}

void used_note_lookup(sekali *cache, const sekali_key *key, const sekali_policy *policy,
                      const struct query *query)
{
    sekali_inputs *used_by = policy->used_by;
    const struct head *head = &query->entry.head;
    if (query->found <= FOUND_STALE) {
        tags_note_use(cache, head, used_by);
        int64_t ttl_ms = head->ttl_ms == TTL_NONE ? SEKALI_FOREVER : (int64_t)head->ttl_ms;
        ttl_ms = policy->ttl_ms < ttl_ms ? policy->ttl_ms : ttl_ms;
        if (ttl_ms != SEKALI_FOREVER)
            sekali_inputs_expire(used_by, ttl_ms - head_age_ms(head, CLOCK_REALTIME));
        if (head->is_computed)
            return;
    }
    char name[SEKALI_TEXT_SIZE];
    size_t size;
    const char *name_space = key_namespace(key, &size);
    snprintf(name, sizeof name, "%.*s", (int)size, name_space);
    struct used_value used = used_value_of(query);
    list_use_store(used_by, tags_store_of(cache));
    list_add_item(used_by,
                  (struct item){FOUND_RESULT, 0, name, (const unsigned char *)&used, sizeof used});
}
