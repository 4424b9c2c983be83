#include "put.h"

#include "digest_memory.h"
#include "lookup.h"
#include "store/counters.h"

struct put {
    const sekali_key *key;
    struct offer *offer;
    sekali_cause cause;
    sekali_result refusal;
};

void put_count_unstored(const struct store *store, unsigned space, sekali_result why)
{
    if (why == SEKALI_TOO_LARGE)
        count(store, space, SEKALI_UNSTORED_TOO_LARGE);
    else if (why == SEKALI_INPUT_CHANGED)
        count(store, space, SEKALI_UNSTORED_INPUT_CHANGED);
    else if (why == SEKALI_OK)
        count(store, space, SEKALI_UNSTORED_DECLINED);
    else if (why != SEKALI_SUPERSEDED)
        count(store, space, SEKALI_UNSTORED_TROUBLE);
}

static sekali_result write_offer(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct put *put = argument;
    struct offer *offer = put->offer;
    offer->space = key_space(store, put->key);
    sekali_result result = entry_write(store, offer);
    if (result == SEKALI_OK) {
        struct diagnosis_subject subject = namespace_subject(store, offer->space);
        struct diagnosis_result stored = {offer->value_sum, offer->size,
                                          offer->ttl_ms != SEKALI_FOREVER, put->cause};
        count(store, offer->space, SEKALI_STORED);
        diagnosis_note_result(&subject, put->key, &stored);
    } else if (result != STORE_MOVED && result != SEKALI_DAMAGED) {
        put_count_unstored(store, offer->space, result);
    }
    return result;
}

sekali_result put_offer(sekali *cache, const sekali_key *key, struct offer *offer,
                        sekali_cause cause)
{
    /* Outside the guard, so that a bad pointer of the caller's faults as the caller's. */
    offer->value_sum = checksum_of(offer->data, offer->size);
    struct put put = {key, offer, cause, SEKALI_OK};
    sekali_result result = handle_run_writer(cache, write_offer, &put);
    if (result == SEKALI_OK)
        handle_note_health(cache);
    return result;
}

static sekali_result count_refusal(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct put *put = argument;
    unsigned space = key_space(store, put->key);
    if (put->refusal == SEKALI_INPUT_CHANGED)
        put_count_unstored(store, space, put->refusal);
    else
        count(store, space, SEKALI_BYPASSED);
    return SEKALI_OK;
}

sekali_result sekali_put(sekali *cache, sekali_key *key, const void *data, size_t size,
                         const sekali_policy *policy)
{
    struct key_id id;
    policy = policy ? policy : &default_policy;
    struct offer offer = {.id = &id,
                          .data = data,
                          .size = size,
                          .tag = policy->tag,
                          .ttl_ms = policy->ttl_ms,
                          .stale_ms = policy->stale_ms};
    sekali_result result = data || size == 0 ? digest_for_storing(cache, key, &id) : SEKALI_INVALID;
    if (result == SEKALI_OK)
        result = put_offer(cache, key, &offer, SEKALI_CAUSE_NONE);
    else
        handle_run(cache, count_refusal, &(struct put){.key = key, .refusal = result});
    if (policy->report)
        policy->report->trouble = result;
    return result;
}

static sekali_result delete_entry(struct store *store, void *id, unsigned stripe)
{
    (void)stripe;
    return entry_delete(store, id);
}

sekali_result sekali_delete(sekali *cache, sekali_key *key)
{
    struct key_id id;
    sekali_result result = digest_for_lookup(cache, key, &id);
    return result == SEKALI_OK ? handle_run_writer(cache, delete_entry, &id) : result;
}

static sekali_result read_largest(struct store *store, void *largest, unsigned stripe)
{
    (void)stripe;
    *(uint64_t *)largest = entry_largest_value(store);
    return SEKALI_OK;
}

uint64_t sekali_max_value_size(sekali *cache)
{
    uint64_t largest = 0;
    handle_run(cache, read_largest, &largest);
    return largest;
}
