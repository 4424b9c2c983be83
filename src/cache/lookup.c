#include "cache/lookup.h"

#include "cache/digest_memory.h"
#include "cache/used.h"
#include "cache/wide_keys.h"
#include "diagnosis/reason.h"
#include "diagnosis/recent.h"
#include "entries/namespaces.h"
#include "entries/remove.h"
#include "key/sha256.h"
#include "local/copies.h"
#include "store/counters.h"
#include "system/value.h"

const sekali_policy default_policy = SEKALI_POLICY_INIT;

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
    /* The key's other errors name a path, which is a field's value. */
    bool is_invalid = sekali_key_status(lookup->key) == SEKALI_INVALID;
    struct diagnosis_subject subject = namespace_subject(store, space);
    recent_add(&subject, NULL,
               is_invalid ? sekali_key_status_text(lookup->key) : sekali_describe(lookup->trouble),
               -1);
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
    report_newest_input(report, 0);
}

static sekali_result read_files(const struct lookup *lookup)
{
    struct key_services services = digest_services(lookup->cache);
    return key_read(lookup->key, &services);
}

static inline sekali_result locate(struct lookup *lookup)
{
    sekali_key *key = lookup->key;
    sekali_result result = key_has_files(key) ? read_files(lookup) : key_finish(key);
    if (result != SEKALI_OK)
        return result;
    lookup->has_digest = !key_as_short(key, &lookup->message);
    if (lookup->has_digest) {
        lookup->message.size = 0;
        key_identify(key, &lookup->id);
    } else {
        lookup->id.locator = key_locate_short(&lookup->message);
    }
    return SEKALI_OK;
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
    lookup->refused_version = lookup->checked_version = NO_VERSION;
    lookup->has_other_inputs = false;
    lookup->counts_up_to = FOUND_STALE;
    lookup->counted = lookup->offers = false;
    lookup->kept = NULL;
    lookup->waited_seconds = 0;
    lookup->cause = SEKALI_CAUSE_NONE;
    if (out)
        value_clear(out);
    lookup->query.maps = policy->flags & SEKALI_MAP && out && !out->resize;
    if (policy->report)
        clear_report(policy->report);
    if (handle_upstream(cache))
        handle_upstream_calls(cache)->start_lookup();
    if (policy_used_by(policy))
        used_note_key(cache, key, policy->used_by);
    return locate(lookup);
}

void lookup_need_digest(struct lookup *lookup)
{
    if (!lookup->has_digest)
        key_sha256(lookup->message.bytes, lookup->message.size, lookup->id.digest);
    lookup->has_digest = true;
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
    struct lookup *lookup = argument;
    lookup_note_hit(store, lookup, stripe, head_saved_microseconds(&lookup->query.entry.head));
    return SEKALI_OK;
}

static bool must_ask(const struct lookup *lookup)
{
    const sekali_policy *policy = lookup->policy;
    return policy->usable && !lookup->kept &&
           !(policy->flags & SEKALI_RAW_IS_USABLE &&
             lookup->query.entry.head.encoding == SEKALI_TAG_RAW);
}

static inline struct copy_name name_of(const struct lookup *lookup)
{
    const struct key_id *id = lookup->query.id;
    if (id != &lookup->id)
        return (struct copy_name){.hash = id->locator};
    if (policy_keeper(lookup->policy) && lookup->policy->alias && !key_has_files(lookup->key))
        return name_of_alias(lookup->policy->alias);
    return (struct copy_name){lookup->message.bytes, lookup->message.size, id->locator, false};
}

/* A copy that is found by bytes gives the digest. */
static inline struct copy *find_copy(struct lookup *lookup, const struct sekali_table *table,
                                     struct copy_name name)
{
    if (name.size == 0)
        return copy_of_id(table, lookup->query.id);
    struct copy *copy = copy_of_bytes(table, name);
    if (copy && !lookup->has_digest) {
        memcpy(lookup->id.digest, copy->head.id.digest, sizeof lookup->id.digest);
        lookup->has_digest = true;
    }
    return copy;
}

static void treat_as_miss(struct lookup *lookup)
{
    lookup->query.found = FOUND_NOTHING;
    lookup->cause = SEKALI_CAUSE_OTHER;
    if (lookup->query.out)
        lookup->query.out->size = 0;
}

/* False too if the entry has moved meanwhile. */
__attribute__((noinline)) static bool entry_has_tags(const struct store *store,
                                                     const struct entry *entry, struct tags wanted)
{
    uint64_t words[SEKALI_MAX_TAGS + 2]; /* with the namespace's tag and the check */
    size_t size = entry->head.tag_bytes;
    return size > 0 && size <= sizeof words &&
           tags_read(store, entry->position, &entry->head, words) &&
           tags_include((struct tags){words, head_tag_count(&entry->head)}, wanted);
}

/* A fetched value is older than its version, so only the server can judge a tag that it lacks. */
static inline bool needs_tags(const struct lookup *lookup, const struct head *head)
{
    return head->was_fetched && key_tags(lookup->key).count > 0;
}

/* A verification compares bytes, which a copy may no longer have. */
static inline bool uses_table(const struct lookup *lookup)
{
    return lookup->query.out && !(lookup->policy->verify > 0);
}

__attribute__((always_inline)) static inline bool read_copy(const struct store *store,
                                                            struct lookup *lookup)
{
    sekali_keeper *keeper = policy_keeper(lookup->policy);
    struct sekali_table *table = table_of(keeper);
    struct copy *copy = find_copy(lookup, table, name_of(lookup));
    if (!copy || !copy_read(store, table, copy, &lookup->query))
        return false;
    if (needs_tags(lookup, &copy->head) &&
        !tags_include((struct tags){copy->tags, copy->tag_count}, key_tags(lookup->key))) {
        treat_as_miss(lookup);
        return true;
    }
    lookup->kept = copy->kept;
    lookup->offers = keeper && !copy->was_offered;
    lookup->copy_hash = copy->hash;
    return true;
}

__attribute__((noinline)) static sekali_result read_shared(const struct store *store,
                                                           struct lookup *lookup)
{
    struct query *query = &lookup->query;
    if (!lookup->has_digest) {
        entry_expect(store, lookup->id.locator);
        lookup_need_digest(lookup);
    }
    sekali_result result = entry_read(store, query);
    if (result != SEKALI_OK)
        return result;
    if (query->found <= FOUND_EXPIRED && needs_tags(lookup, &query->entry.head) &&
        !entry_has_tags(store, &query->entry, key_tags(lookup->key)))
        treat_as_miss(lookup);
    if (query->found == FOUND_FRESH && uses_table(lookup)) {
        sekali_keeper *keeper = policy_keeper(lookup->policy);
        struct copy_name name = name_of(lookup);
        lookup->offers = copies_admit(store, keeper, &name, key_tags(lookup->key), query) && keeper;
        lookup->copy_hash = name.hash;
    }
    return SEKALI_OK;
}

/* The entry may have been stored without them, as before a deploy that added them. */
static bool has_invalid_tag(const struct store *store, const struct lookup *lookup)
{
    const struct head *head = &lookup->query.entry.head;
    return head->space != SPACE_INTERNAL &&
           any_tag_is_invalid(store, key_tags(lookup->key), head->version);
}

__attribute__((always_inline)) static inline sekali_result read_entry(struct store *store,
                                                                      struct lookup *lookup)
{
    struct query *query = &lookup->query;
    lookup->kept = NULL;
    lookup->offers = false;
    sekali_result result =
        uses_table(lookup) && read_copy(store, lookup) ? SEKALI_OK : read_shared(store, lookup);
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
    if (query->found <= FOUND_EXPIRED && has_invalid_tag(store, lookup))
        treat_as_miss(lookup);
    return SEKALI_OK;
}

sekali_result lookup_read(struct store *store, void *argument, unsigned stripe)
{
    struct lookup *lookup = argument;
    struct query *query = &lookup->query;
    sekali_result result = read_entry(store, lookup);
    if (result != SEKALI_OK || query->found > FOUND_EXPIRED)
        return result;
    if (query->entry.head.space == SPACE_INTERNAL) {
        if (query->entry.head.version == lookup->checked_version)
            query->found = FOUND_NOTHING;
    } else if (query->found <= lookup->counts_up_to && query->out && !must_ask(lookup) &&
               !(lookup->policy->verify > 0)) {
        note_hit(store, lookup, stripe);
    }
    return SEKALI_OK;
}

sekali_result lookup_read_result(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct lookup *lookup = argument;
    sekali_result result = read_entry(store, lookup);
    if (result != SEKALI_OK || lookup->query.found == FOUND_FRESH)
        return result;
    if (lookup->query.found <= FOUND_EXPIRED)
        lookup->cause = SEKALI_CAUSE_EXPIRED;
    else if (index_miss_cause(store, lookup->query.id->locator, false) == SEKALI_CAUSE_EVICTED)
        lookup->cause = SEKALI_CAUSE_EVICTED;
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
    if (lookup->offers)
        copies_offer(policy->keeper, policy->context, lookup->copy_hash, query);
    /* Only now, since `usable` may have made other lookups with the same keeper. */
    if (policy_keeper(policy))
        policy->keeper->found = lookup->kept;
    if (policy->report)
        report_hit(lookup, policy->report);
    if (policy_used_by(policy))
        used_note_lookup(lookup->cache, lookup->key, policy, query);
    return true;
}

static void explain(const struct store *store, struct lookup *lookup)
{
    static const char *const words[] = {
        [SEKALI_CAUSE_UNIQUE] = "not seen before",
        [SEKALI_CAUSE_EXPIRED] = "expired",
        [SEKALI_CAUSE_EVICTED] = "evicted",
        [SEKALI_CAUSE_OTHER] = "deleted, invalidated or never stored",
    };
    const char *why = words[lookup->cause];
    if (lookup->policy->flags & SEKALI_FORCE)
        why = "forced";
    else if (lookup->refused_version != NO_VERSION)
        why = "the stored result does not suit this call";
    else if (lookup->query.found == FOUND_CORRUPT)
        why = "the stored result was corrupt";
    struct diagnosis_subject subject = namespace_subject(store, lookup->space);
    lookup->is_listed = is_counted(lookup) && recent_wants_miss(&subject);
    bool waited_in_vain = lookup->waited_seconds > 0 && lookup->wait_ending;
    if (waited_in_vain)
        why = lookup->wait_ending;
    else if (lookup->has_other_inputs)
        return;
    if (waited_in_vain || lookup->cause != SEKALI_CAUSE_UNIQUE ||
        !(lookup->is_listed || lookup->policy->report) ||
        !diagnosis_explain(&subject, lookup->key, &lookup->reason))
        reason_set(&lookup->reason, why);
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
    explain(store, lookup);
    if (counts) {
        struct diagnosis_subject subject = namespace_subject(store, lookup->space);
        count(store, lookup->space,
              (sekali_counter)(SEKALI_MISSES_UNIQUE + lookup->cause - SEKALI_CAUSE_UNIQUE));
        diagnosis_note_miss(&subject, lookup->key);
    }
    return SEKALI_OK;
}

void lookup_explain_further(struct lookup *lookup)
{
    sekali_report *report = lookup->policy->report;
    if (!report)
        return;
    if (lookup->cause == SEKALI_CAUSE_UNIQUE && !lookup->has_other_inputs)
        wide_keys_explain(lookup->cache, lookup->key, is_counted(lookup), &lookup->reason);
    report->cause = lookup->cause;
    report->waited_seconds = lookup->waited_seconds;
    memcpy(report->why, lookup->reason.text, strlen(lookup->reason.text) + 1);
}
