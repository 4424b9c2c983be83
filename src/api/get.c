/* Lookups that never compute. */
#include "cache/lookup.h"
#include "cache/used.h"
#include "cache/variants.h"
#include "diagnosis/recent.h"
#include "store/counters.h"
#include "system/value.h"
#include "upstream/upstream.h"

static sekali_result list_miss(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct lookup *lookup = argument;
    struct diagnosis_subject subject = namespace_subject(store, lookup->space);
    recent_add(&subject, lookup->reason.text, NULL, -1);
    return SEKALI_OK;
}

static sekali_policy policy_with(const sekali_policy *given, unsigned flags)
{
    sekali_policy policy = default_policy;
    if (given)
        memcpy(&policy, given, offsetof(sekali_policy, used_by));
    policy.struct_size = sizeof policy;
    policy.used_by = given ? policy_used_by(given) : NULL;
    policy.keeper = given ? policy_keeper(given) : NULL;
    policy.alias = policy.keeper ? given->alias : NULL;
    policy.flags |= flags;
    return policy;
}

sekali_result sekali_get_with(sekali *cache, sekali_key *key, const sekali_policy *policy,
                              sekali_value *out)
{
    struct lookup lookup;
    sekali_result result = lookup_start(&lookup, cache, key, policy, out);
    if (result == SEKALI_OK)
        result = handle_run(cache, lookup_read, &lookup);
    if (result != SEKALI_OK) {
        sekali_inputs_reject(policy_used_by(lookup.policy), "it asked for a value in vain");
        return lookup_bypass(&lookup, result);
    }
    if (query_has_manifest(&lookup.query))
        variants_choose(&lookup);
    if (lookup_has_value(&lookup) && lookup_accept(&lookup))
        return SEKALI_HIT;
    if (handle_upstream(cache) && upstream_get(&lookup) && lookup_accept(&lookup))
        return SEKALI_HIT;
    if (handle_run(cache, lookup_note_miss, &lookup) == SEKALI_OK) {
        lookup_explain_further(&lookup);
        if (lookup.is_listed)
            handle_run(cache, list_miss, &lookup);
    }
    if (policy_used_by(lookup.policy))
        used_note_lookup(cache, key, lookup.policy, &lookup.query);
    return SEKALI_MISS;
}

sekali_result sekali_get(sekali *cache, sekali_key *key, sekali_value *out)
{
    return sekali_get_with(cache, key, NULL, out);
}

sekali_result sekali_map(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         sekali_value *out)
{
    sekali_policy mapping = policy_with(policy, SEKALI_MAP);
    return sekali_get_with(cache, key, &mapping, out);
}

sekali_result sekali_try(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         sekali_value *out)
{
    struct lookup lookup;
    if (!key || key_has_files(key) ||
        (policy && (policy->verify > 0 || policy->flags & SEKALI_FORCE)) ||
        lookup_start(&lookup, cache, key, policy, out) != SEKALI_OK)
        return SEKALI_MISS;
    lookup.counts_up_to = FOUND_FRESH;
    if (handle_run(cache, lookup_read, &lookup) == SEKALI_OK && lookup.query.found == FOUND_FRESH &&
        !query_has_manifest(&lookup.query) && lookup_accept(&lookup))
        return SEKALI_HIT;
    value_clear(out);
    return SEKALI_MISS;
}

sekali_result sekali_explain(sekali *cache, sekali_key *key, const sekali_policy *policy)
{
    sekali_policy silent = policy_with(policy, SEKALI_UNCOUNTED);
    return sekali_get_with(cache, key, &silent, NULL);
}
