#include "upstream/entry.h"

#include "cache/put.h"
#include "cache/versions.h"
#include "store/session.h"

enum {
    RESULT_STAMP,
    RESULT_AGE,
    RESULT_TTL,
    RESULT_STALE,
    RESULT_TAGS,
    RESULT_RECORD,
    RESULT_COUNT
};

static int64_t bounded(int64_t milliseconds)
{
    return milliseconds < (int64_t)TTL_NONE ? milliseconds : (int64_t)TTL_NONE;
}

void shared_start_read(struct request *request, sekali *cache, const sekali_key *key,
                       const struct key_id *id, struct wish wish)
{
    request_start(request, cache, key, id, "read");
    command_add_number(&request->command, bounded(wish.ttl_ms));
    command_add_number(&request->command, wish.stale_ms > 0 ? bounded(wish.stale_ms) : 0);
    command_add_number(&request->command, wish.refused);
    command_add_number(&request->command, wish.waits_since);
    command_add(&request->command, key_tags(key).hashes, key_tags(key).count * sizeof(uint64_t));
}

bool shared_parse(const struct request *request, const struct key_id *id,
                  struct shared_entry *entry)
{
    sekali_buffer sealed = request_bytes(request, RESULT_RECORD);
    *entry = (struct shared_entry){
        .record = {.tag = SEKALI_TAG_INTEGER, .value = request_bytes(request, RESULT_COUNT)},
        .stamp = request_number(request, RESULT_STAMP),
        .age_ms = bounded(request_number(request, RESULT_AGE)),
        .ttl_ms = bounded(request_number(request, RESULT_TTL)),
        .stale_ms = bounded(request_number(request, RESULT_STALE)),
        .tags = request_bytes(request, RESULT_TAGS)};
    size_t tag_count = entry->tags.size / sizeof(uint64_t);
    bool is_authentic = tag_count >= 1 && tag_count <= 1 + SEKALI_MAX_TAGS &&
                        (sealed.size ? record_open(&handle_upstream(request->cache)->secret, id,
                                                   sealed, &entry->record)
                                     : count_parse(entry->record.value, &(int64_t){0}));
    if (!is_authentic)
        server_note_trouble(request->cache, request->key,
                            "an entry is not authentic; is the secret the same on each host?");
    return is_authentic;
}

static sekali_result take(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct hold *hold = argument;
    if (hold->ticket.generation && marker_is_mine(store, &hold->ticket))
        return SEKALI_OK;
    struct claimant claimant = {.digest = hold->id->digest, .space = key_space(store, hold->key)};
    sekali_result result = session_start(store);
    if (result != SEKALI_OK || marker_claim(store, &claimant, &hold->ticket) != CLAIM_WON)
        return result == SEKALI_OK ? SEKALI_CROWDED : result;
    hold->version = version_next(store);
    if (store->control->upstream.begun <= hold->last && !unsent_exist(store))
        return SEKALI_OK;
    marker_land(store, &hold->ticket, LANDING_SETTLED);
    return SEKALI_SUPERSEDED;
}

static sekali_result land(struct store *store, void *ticket, unsigned stripe)
{
    (void)stripe;
    marker_land(store, ticket, LANDING_SETTLED);
    return SEKALI_OK;
}

void hold_release(sekali *cache, struct hold *hold)
{
    if (hold->ticket.generation)
        handle_run(cache, land, &hold->ticket);
}

sekali_result hold_store(sekali *cache, struct hold *hold, struct offer *offer, sekali_buffer list)
{
    struct buffer items = {(unsigned char *)list.data, list.size, list.size};
    sekali_result result = handle_run(cache, take, hold);
    if (result != SEKALI_OK)
        return result;
    offer->ticket = &hold->ticket;
    offer->head.version = hold->version;
    result = list.size ? versions_add(&(struct new_version){
                             .cache = cache, .key = hold->key, .offer = offer, .list = &items})
                       : put_offer(cache, hold->key, offer, SEKALI_CAUSE_NONE);
    offer->ticket = NULL;
    if (result != SEKALI_OK)
        hold_release(cache, hold);
    return result;
}
