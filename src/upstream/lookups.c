/* Asking the server after a local miss, and single flight across hosts. */
#include "cache/variants.h"
#include "entries/proof.h"
#include "system/clock.h"
#include "system/host.h"
#include "system/value.h"
#include "upstream/entry.h"
#include "upstream/leases.h"
#include "upstream/upstream.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    WAIT_SLICE_US = 10000,
    /* A waiter asks again after a tenth of the time that it has waited, within these bounds. */
    FIRST_PAUSE_US = 1000,
    LONGEST_PAUSE_US = 200000,
    MOST_RESTARTS = 8,
};

/* The server has checked the lookup's tags too, so the copy takes them and later lookups hit it. */
static size_t gather_tags(const struct shared_entry *entry, struct tags given, uint64_t *tags)
{
    size_t own = entry->tags.size / sizeof *tags - 1, count = own;
    memcpy(tags, (const char *)entry->tags.data + sizeof *tags, own * sizeof *tags);
    for (size_t i = 0; i < given.count && count < SEKALI_MAX_TAGS; i++) {
        if (!tags_include((struct tags){tags, own}, (struct tags){given.hashes + i, 1}))
            tags[count++] = given.hashes[i];
    }
    return count;
}

static sekali_result copy_entry(struct lookup *lookup, struct hold *hold,
                                const struct shared_entry *entry, struct new_entry *new_entry)
{
    const struct record *record = &entry->record;
    struct tags given = key_tags(lookup->key);
    uint64_t *tags = malloc(entry->tags.size + given.count * sizeof *tags);
    size_t count = tags ? gather_tags(entry, given, tags) : 0;
    head_set_lifetime(&new_entry->head, entry->ttl_ms, entry->stale_ms);
    new_entry->head.encoding = record->encoding;
    new_entry->head.is_computed = record->is_computed;
    new_entry->head.compute_seconds = record->compute_seconds;
    new_entry->head.was_fetched = true;
    new_entry->age_ms = entry->age_ms;
    new_entry_set_tags(new_entry, (struct tags){tags, count});
    sekali_result result =
        tags ? hold_store(lookup->cache, hold, new_entry, record->list) : SEKALI_NO_MEMORY;
    free(tags);
    return result;
}

static sekali_result find_space(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct lookup *lookup = argument;
    lookup->query.entry.head.space = key_space(store, lookup->key);
    return SEKALI_OK;
}

/* For a value that the store did not take, or has lost already. */
static void serve_directly(struct lookup *lookup, const struct shared_entry *entry,
                           const struct new_entry *new_entry)
{
    struct query *query = &lookup->query;
    const sekali_buffer *value = &entry->record.value;
    lookup->kept = NULL;
    lookup->offers = false;
    query->found = FOUND_NOTHING;
    query->entry.head = new_entry->head;
    head_set_age(&query->entry.head, entry->age_ms);
    if (query->out) {
        value_clear(query->out);
        if (!value_reserve(query->out, value->size))
            return;
        sekali_value_append(query->out, value->data, value->size);
        query->out->tag = entry->record.encoding;
    }
    if (handle_run(lookup->cache, find_space, lookup) == SEKALI_OK)
        query->found = head_judge(&query->entry.head, query->ttl_ms, query->stale_ms);
}

static void count_lookup(const struct lookup *lookup, sekali_counter counter)
{
    if (!(lookup->policy->flags & SEKALI_UNCOUNTED))
        upstream_count(lookup->cache, lookup->key, counter);
}

/* Gives the lookup the entry of a reply. UPSTREAM_COMPUTE if that does not suit it. */
static enum upstream_outcome take_entry(struct lookup *lookup, struct hold *hold,
                                        const struct request *request, struct upstream_claim *claim)
{
    struct query *query = &lookup->query;
    struct shared_entry entry;
    bool is_authentic = shared_parse(request, &entry);
    const struct record *record = &entry.record;
    claim->refused = entry.revision;
    if (!is_authentic || (record->list.size && !variants_list_holds(lookup, record->list)))
        return UPSTREAM_COMPUTE;
    struct new_entry new_entry = new_entry_of(&lookup->id, &record->value, 1);
    hold->last = request->last;
    sekali_result result = copy_entry(lookup, hold, &entry, &new_entry);
    if (result == SEKALI_SUPERSEDED && record->list.size)
        claim->refused = 0;

    /* A result that was computed during the call will do, however short its TTL. */
    bool is_awaited =
        claim->waits_since && entry.revision > claim->waits_since && record->is_computed;
    query->stale_ms = is_awaited ? SEKALI_FOREVER : lookup->policy->stale_ms;
    if (result != SEKALI_OK || handle_run(lookup->cache, lookup_read, lookup) != SEKALI_OK)
        query->found = FOUND_NOTHING;
    if (!lookup_has_value(lookup) && !record->list.size)
        serve_directly(lookup, &entry, &new_entry);
    query->stale_ms = lookup->policy->stale_ms;
    if (is_awaited && query->found == FOUND_STALE)
        query->found = FOUND_FRESH;
    if (!lookup_has_value(lookup))
        return UPSTREAM_AGAIN;
    if (lookup->policy->report)
        lookup->policy->report->why[0] = '\0';
    count_lookup(lookup, SEKALI_UPSTREAM_HITS);
    return UPSTREAM_FOUND;
}

static struct request read_for(const struct lookup *lookup, const struct upstream_claim *claim)
{
    const sekali_policy *policy = lookup->policy;
    struct request request = shared_read(lookup->cache, lookup->key, &lookup->id);
    request.arguments = (struct arguments){
        .ttl_ms = policy->flags & SEKALI_FORCE ? -1 : shared_bounded_ms(policy->ttl_ms),
        .stale_ms = lookup_has_value(lookup) ? 0 : shared_bounded_ms(policy->stale_ms),
        .revision = claim->refused,
        .waits_since = claim->waits_since};
    return request;
}

bool upstream_get(struct lookup *lookup)
{
    struct upstream_claim claim = {0};
    enum upstream_outcome outcome = UPSTREAM_AGAIN;
    enum answer answer = ANSWER_NONE;
    while (outcome == UPSTREAM_AGAIN && claim.restarts++ < MOST_RESTARTS) {
        struct hold hold = {.key = lookup->key, .id = &lookup->id};
        struct request request = read_for(lookup, &claim);
        answer = request_send(&request);
        outcome = answer == ANSWER_PRESENT ? take_entry(lookup, &hold, &request, &claim)
                                           : UPSTREAM_COMPUTE;
        request_end(&request);
    }
    if (outcome != UPSTREAM_FOUND && answer != ANSWER_NONE)
        count_lookup(lookup, SEKALI_UPSTREAM_MISSES);
    if (query_has_manifest(&lookup->query))
        variants_choose(lookup);
    return lookup_has_value(lookup);
}

void upstream_describe(sekali *cache, struct query *query)
{
    struct request request = shared_read(cache, NULL, query->id);
    struct shared_entry entry;
    if (request_send(&request) == ANSWER_PRESENT && shared_parse(&request, &entry)) {
        query->entry.head = new_entry_of(query->id, &entry.record.value, 1).head;
        query->found = FOUND_FRESH;
    }
    request_end(&request);
}

struct contest {
    struct lookup *lookup;
    struct hold hold;
    struct upstream_claim *claim;
    bool goes_ahead;
    struct owner owner;
    int64_t began_ns; /* of the lookup's waiting */
};

static sekali_result name_owner(struct store *store, void *owner, unsigned stripe)
{
    (void)stripe;
    *(struct owner *)owner = (struct owner){proof_origin(store), host_random() | 1};
    return SEKALI_OK;
}

static sekali_result read_position(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct contest *contest = argument;
    contest->claim->since = store->control->upstream.position;
    return marker_is_mine(store, &contest->hold.ticket) ? SEKALI_OK : SEKALI_SUPERSEDED;
}

/* False if the application asks to stop. */
static bool pause_for_owner(struct contest *contest)
{
    struct lookup *lookup = contest->lookup;
    const sekali_policy *policy = lookup->policy;
    char name[SPACE_NAME_SIZE] = "";
    size_t size;
    const char *name_space = key_namespace(lookup->key, &size);
    memcpy(name, name_space, min_u64(size, sizeof name - 1));
    uint64_t left_us =
        min_u64(FIRST_PAUSE_US + (uint64_t)(lookup->waited_seconds * 1e5), LONGEST_PAUSE_US);
    while (left_us > 0 && lookup->waited_seconds * 1000 < (double)policy->wait_ms) {
        uint64_t slice_us = min_u64(left_us, WAIT_SLICE_US);
        usleep((useconds_t)slice_us);
        left_us -= slice_us;
        lookup->waited_seconds =
            (double)(clock_ns(CLOCK_MONOTONIC) - contest->began_ns) / NS_PER_SECOND;
        sekali_flight_info owner = {name, .age_seconds = lookup->waited_seconds, .waiters = 1};
        if (policy->waiting && policy->waiting(policy->context, &owner, lookup->waited_seconds))
            return false;
    }
    timeout_restart();
    return true;
}

/* One request. `*outcome` is that of taking the entry, if the server has one. */
static enum answer read_or_claim(struct contest *contest, enum upstream_outcome *outcome)
{
    struct lookup *lookup = contest->lookup;
    struct upstream_claim *claim = contest->claim;
    struct request request = read_for(lookup, claim);
    request.arguments.owner = contest->owner;
    request.arguments.claiming = contest->goes_ahead ? CLAIM_IF_FREE : CLAIM_FOR_STORE;
    enum answer answer = request_send(&request);
    if (answer == ANSWER_PRESENT)
        *outcome = take_entry(lookup, &contest->hold, &request, claim);
    if (answer == ANSWER_TAKEN && !claim->waits_since)
        claim->waits_since = request.now;
    if (answer == ANSWER_CLAIMED) {
        claim->owner = contest->owner;
        lease_start(handle_upstream(lookup->cache), &lookup->id, claim->owner);
    }
    request_end(&request);
    return answer;
}

static enum upstream_outcome contend(struct contest *contest)
{
    struct lookup *lookup = contest->lookup;
    for (unsigned tries = 0; tries < MOST_RESTARTS;) {
        enum upstream_outcome outcome = UPSTREAM_COMPUTE;
        enum answer answer = read_or_claim(contest, &outcome);
        if (outcome != UPSTREAM_COMPUTE)
            return outcome;
        if (handle_run(lookup->cache, read_position, contest) == SEKALI_SUPERSEDED)
            return UPSTREAM_AGAIN;
        if (answer == ANSWER_PRESENT) {
            tries++;
            continue;
        }
        if (answer == ANSWER_NONE)
            return UPSTREAM_COMPUTE;
        if (answer == ANSWER_TAKEN && lookup_has_value(lookup))
            return UPSTREAM_STALE;
        if (answer != ANSWER_TAKEN || contest->goes_ahead)
            break;
        if (lookup->waited_seconds * 1000 >= (double)lookup->policy->wait_ms)
            return UPSTREAM_TIMED_OUT;
        if (!pause_for_owner(contest))
            return UPSTREAM_INTERRUPTED;
    }
    count_lookup(lookup, SEKALI_UPSTREAM_MISSES);
    return UPSTREAM_COMPUTE;
}

enum upstream_outcome upstream_begin(struct lookup *lookup, const struct ticket *ticket,
                                     uint64_t version, bool goes_ahead,
                                     struct upstream_claim *claim)
{
    sekali *cache = lookup->cache;
    /* With `since` at zero, the server takes no result. */
    claim->since = 0;
    if (claim->restarts++ >= MOST_RESTARTS)
        return UPSTREAM_COMPUTE;
    struct contest contest = {
        lookup,
        {.key = lookup->key, .id = &lookup->id, .ticket = *ticket, .version = version},
        claim,
        goes_ahead,
        .began_ns = clock_ns(CLOCK_MONOTONIC) - (int64_t)(lookup->waited_seconds * NS_PER_SECOND)};
    handle_watch_thread();
    if (handle_run(cache, name_owner, &contest.owner) != SEKALI_OK)
        return UPSTREAM_COMPUTE;
    enum upstream_outcome outcome = contend(&contest);
    claim->spent_ns = timeout_spent_ns();
    if (outcome == UPSTREAM_TIMED_OUT)
        count_lookup(lookup, SEKALI_UPSTREAM_MISSES);
    if (outcome != UPSTREAM_COMPUTE && outcome != UPSTREAM_TIMED_OUT) {
        upstream_release(cache, &lookup->id, claim, false);
        hold_release(cache, &contest.hold);
    }
    return outcome;
}
