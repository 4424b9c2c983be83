/* Storing a value that the caller has in hand. */
#include "cache/put.h"

#include "cache/digest_memory.h"
#include "cache/lookup.h"
#include "store/counters.h"
#include "upstream/upstream.h"

struct refusal {
    const sekali_key *key;
    sekali_result why;
};

static sekali_result count_refusal(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct refusal *refusal = argument;
    unsigned space = key_space(store, refusal->key);
    if (refusal->why == SEKALI_INPUT_CHANGED)
        put_count_unstored(store, space, refusal->why);
    else
        count(store, space, SEKALI_BYPASSED);
    return SEKALI_OK;
}

sekali_result sekali_put_buffers(sekali *cache, sekali_key *key, const sekali_buffer *buffers,
                                 size_t count, const sekali_policy *policy)
{
    struct key_id id;
    policy = policy ? policy : &default_policy;
    sekali_result result =
        buffers_are_valid(buffers, count) ? digest_for_storing(cache, key, &id) : SEKALI_INVALID;
    if (result == SEKALI_OK) {
        struct new_entry new_entry = new_entry_of(&id, buffers, count);
        new_entry.head.encoding = policy->tag;
        new_entry_set_tags(&new_entry, key_tags(key));
        head_set_lifetime(&new_entry.head, policy->ttl_ms, policy->stale_ms);
        result = handle_upstream(cache) ? upstream_put(cache, key, &new_entry)
                                        : put_entry(cache, key, &new_entry, SEKALI_CAUSE_NONE);
    } else {
        handle_run(cache, count_refusal, &(struct refusal){key, result});
        sekali_key *named = key_without_excess_tags(key);
        if (named)
            sekali_delete(cache, named);
        sekali_key_free(named);
    }
    if (policy->report)
        policy->report->trouble = result;
    return result;
}

sekali_result sekali_put(sekali *cache, sekali_key *key, const void *data, size_t size,
                         const sekali_policy *policy)
{
    return sekali_put_buffers(cache, key, &(sekali_buffer){data, size}, 1, policy);
}
