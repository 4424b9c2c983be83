#include "lookup.h"

#include "digest_memory.h"
#include "entries/remove.h"
#include "store/counters.h"
#include "value.h"

#include <stdio.h>

const sekali_policy default_policy = SEKALI_POLICY_INIT;

unsigned key_space(const struct store *store, const sekali_key *key)
{
    size_t size;
    const char *name = key_namespace(key, &size);
    return namespace_claim(store, name ? name : "", size);
}

static bool is_counted(const struct lookup *lookup)
{
    return !(lookup->policy->flags & SEKALI_UNCOUNTED);
}

static sekali_result count_bypass(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct lookup *lookup = argument;
    unsigned space = key_space(store, lookup->key);
    count(store, space, SEKALI_BYPASSED);
    if (lookup->trouble == SEKALI_CROWDED)
        count(store, space, SEKALI_BYPASSED_CROWDED);
    return SEKALI_OK;
}

sekali_result lookup_bypass(struct lookup *lookup, sekali_result trouble)
{
    lookup->trouble = trouble;
    if (lookup->query.out)
        value_clear(lookup->query.out);
    if (lookup->policy->report)
        lookup->policy->report->trouble = trouble;
    if (is_counted(lookup))
        handle_run(lookup->cache, count_bypass, lookup);
    return SEKALI_BYPASS;
}

static void clear_report(sekali_report *report)
{
    memset(&report->cause, 0, offsetof(sekali_report, why) + 1 - offsetof(sekali_report, cause));
}

sekali_result lookup_start(struct lookup *lookup, sekali *cache, sekali_key *key,
                           const sekali_policy *policy, sekali_value *out)
{
    /* Field by field: clearing the whole struct shows in the time of a hit. */
    policy = policy ? policy : &default_policy;
    lookup->cache = cache;
    lookup->key = key;
    lookup->policy = policy;
    lookup->query.id = &lookup->id;
    lookup->query.ttl_ms = policy->ttl_ms;
    lookup->query.stale_ms = policy->stale_ms;
    lookup->query.out = out;
    lookup->query.found = FOUND_NOTHING;
    lookup->refused_version = NO_VERSION;
    lookup->counts_up_to = FOUND_STALE;
    lookup->counted = false;
    lookup->waited_seconds = 0;
    lookup->cause = SEKALI_CAUSE_NONE;
    if (out)
        value_clear(out);
    lookup->query.maps = policy->flags & SEKALI_MAP && out && !out->resize;
    if (policy->report)
        clear_report(policy->report);
    return digest_for_lookup(cache, key, &lookup->id);
}

static uint64_t saved_microseconds(const struct lookup *lookup)
{
    double seconds = lookup->query.entry.head.compute_seconds;
    return seconds > 0 && seconds < 1e9 ? (uint64_t)(seconds * 1e6) : 0;
}

void lookup_note_hit(const struct store *store, struct lookup *lookup, unsigned stripe,
                     uint64_t saved_us)
{
    unsigned space = lookup->query.entry.head.space;
    lookup->counted = true;
    if (!is_counted(lookup))
        return;
    count_hit(store, stripe, space, saved_us);
    if (lookup->waited_seconds > 0)
        count(store, space, SEKALI_COALESCED);
    if (lookup->query.found == FOUND_STALE)
        count(store, space, SEKALI_STALE_HITS);
}

static sekali_result note_hit(struct store *store, void *argument, unsigned stripe)
{
    lookup_note_hit(store, argument, stripe, saved_microseconds(argument));
    return SEKALI_OK;
}

static bool must_ask(const struct lookup *lookup)
{
    const sekali_policy *policy = lookup->policy;
    return policy->usable && !(policy->flags & SEKALI_RAW_IS_USABLE &&
                               lookup->query.entry.head.tag == SEKALI_TAG_RAW);
}

sekali_result lookup_read(struct store *store, void *argument, unsigned stripe)
{
    struct lookup *lookup = argument;
    struct query *query = &lookup->query;
    sekali_result result = entry_read(store, query);
    if (result != SEKALI_OK)
        return result;
    if (query->found == FOUND_CORRUPT && query->out) {
        count(store, key_space(store, lookup->key), SEKALI_CORRUPT);
        lookup->cause = SEKALI_CAUSE_OTHER;
        entry_remove_corrupt(store, query);
        return SEKALI_OK;
    }
    if (lookup_has_value(lookup) && query->entry.head.version == lookup->refused_version)
        query->found = FOUND_NOTHING;
    if (query->found <= lookup->counts_up_to && query->out && !must_ask(lookup) &&
        !(lookup->policy->verify > 0))
        note_hit(store, lookup, stripe);
    return SEKALI_OK;
}

static void report_hit(const struct lookup *lookup, sekali_report *report)
{
    report->stale = lookup->query.found == FOUND_STALE;
    report->coalesced = lookup->waited_seconds > 0;
    report->age_seconds = (double)head_age_ms(&lookup->query.entry.head, CLOCK_REALTIME) / 1000;
    report->compute_seconds = lookup->query.entry.head.compute_seconds;
    report->waited_seconds = lookup->waited_seconds;
}

bool lookup_accept(struct lookup *lookup)
{
    const sekali_policy *policy = lookup->policy;
    struct query *query = &lookup->query;
    if (!lookup->counted && query->out) {
        if (must_ask(lookup) && !policy->usable(policy->context, query->out)) {
            lookup->refused_version = query->entry.head.version;
            lookup->cause = SEKALI_CAUSE_OTHER;
            query->found = FOUND_NOTHING;
            value_clear(query->out);
            return false;
        }
        handle_run(lookup->cache, note_hit, lookup);
    }
    if (policy->report)
        report_hit(lookup, policy->report);
    return true;
}

static void explain(const struct store *store, const struct lookup *lookup, sekali_report *report)
{
    static const char *const words[] = {
        [SEKALI_CAUSE_UNIQUE] = "not seen before",
        [SEKALI_CAUSE_EXPIRED] = "expired",
        [SEKALI_CAUSE_EVICTED] = "evicted",
        [SEKALI_CAUSE_OTHER] = "deleted or never stored",
    };
    const char *why = words[lookup->cause];
    if (lookup->policy->flags & SEKALI_FORCE)
        why = "forced";
    else if (lookup->refused_version != NO_VERSION)
        why = "the stored result does not suit this call";
    else if (lookup->query.found == FOUND_CORRUPT)
        why = "the stored result was corrupt";
    else if (lookup->waited_seconds > 0)
        why = "the computation that it waited for gave no result in time";

    report->cause = lookup->cause;
    report->waited_seconds = lookup->waited_seconds;
    if (lookup->cause == SEKALI_CAUSE_UNIQUE && lookup->space < SPACES) {
        struct diagnosis_subject subject = namespace_subject(store, lookup->space);
        if (diagnosis_explain(&subject, lookup->key, report->why))
            return;
    }
    snprintf(report->why, sizeof report->why, "%s", why);
}

sekali_result lookup_note_miss(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct lookup *lookup = argument;
    bool counts = is_counted(lookup);
    lookup->space = key_space(store, lookup->key);
    if (lookup->cause == SEKALI_CAUSE_NONE)
        lookup->cause = lookup->query.found <= FOUND_EXPIRED
                            ? SEKALI_CAUSE_EXPIRED
                            : index_miss_cause(store, lookup->id.locator, counts);
    if (lookup->policy->report)
        explain(store, lookup, lookup->policy->report);
    if (counts) {
        struct diagnosis_subject subject = namespace_subject(store, lookup->space);
        count(store, lookup->space,
              (sekali_counter)(SEKALI_MISSES_UNIQUE + lookup->cause - SEKALI_CAUSE_UNIQUE));
        diagnosis_note_miss(&subject, lookup->key, lookup->cause);
    }
    return SEKALI_OK;
}

sekali_result sekali_get_with(sekali *cache, sekali_key *key, const sekali_policy *policy,
                              sekali_value *out)
{
    struct lookup lookup;
    sekali_result result = lookup_start(&lookup, cache, key, policy, out);
    if (result == SEKALI_OK)
        result = handle_run(cache, lookup_read, &lookup);
    if (result != SEKALI_OK)
        return lookup_bypass(&lookup, result);
    if (lookup_has_value(&lookup) && lookup_accept(&lookup))
        return SEKALI_HIT;
    handle_run(cache, lookup_note_miss, &lookup);
    return SEKALI_MISS;
}

sekali_result sekali_get(sekali *cache, sekali_key *key, sekali_value *out)
{
    return sekali_get_with(cache, key, NULL, out);
}

sekali_result sekali_map(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         sekali_value *out)
{
    sekali_policy mapping = policy ? *policy : default_policy;
    mapping.flags |= SEKALI_MAP;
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
        lookup_accept(&lookup))
        return SEKALI_HIT;
    value_clear(out);
    return SEKALI_MISS;
}

sekali_result sekali_explain(sekali *cache, sekali_key *key, const sekali_policy *policy)
{
    sekali_policy silent = policy ? *policy : default_policy;
    silent.flags |= SEKALI_UNCOUNTED;
    return sekali_get_with(cache, key, &silent, NULL);
}
