#include "upstream/entry.h"

#include "cache/put.h"
#include "cache/variants.h"
#include "entries/update.h"
#include "store/session.h"
#include "upstream/events.h"
#include "upstream/settings.h"

#include <stdlib.h>

int64_t shared_bounded_ms(int64_t milliseconds)
{
    return milliseconds < 0 ? 0 : (int64_t)min_u64((uint64_t)milliseconds, TTL_NONE);
}

struct request shared_read(sekali *cache, const sekali_key *key, const struct key_id *id)
{
    struct tags tags = key_tags(key);
    return (struct request){cache,
                            key,
                            id,
                            "read",
                            .arguments.ttl_ms = (int64_t)TTL_NONE,
                            .subject = {tags.hashes, tags.count * sizeof *tags.hashes}};
}

/* Safe on any bytes. */
static bool open_entry(const struct request *request, struct shared_entry *entry)
{
    struct entry_head head;
    if (request->result.size < sizeof head)
        return false;
    memcpy(&head, request->result.data, sizeof head);
    entry->revision = head.revision;
    size_t rest = request->result.size - sizeof head, tag_bytes = head.body.tag_bytes;
    size_t count_bytes = head.body.count_bytes, tag_count = tag_bytes / sizeof(uint64_t);
    if (tag_count < 1 || tag_count > 1 + SEKALI_MAX_TAGS || tag_bytes + count_bytes > rest ||
        head.made < 0)
        return false;
    const char *tags = (const char *)request->result.data + sizeof head, *count = tags + tag_bytes;
    sekali_buffer bytes = {count + count_bytes, rest - tag_bytes - count_bytes};
    entry->record = (struct record){.encoding = SEKALI_TAG_INTEGER, .value = {count, count_bytes}};
    entry->age_ms = shared_bounded_ms(llabs(request->now - head.made) / 1000);
    entry->ttl_ms = shared_bounded_ms(head.body.ttl_ms);
    entry->stale_ms = shared_bounded_ms(head.body.stale_ms);
    entry->tags = (sekali_buffer){tags, tag_bytes};
    return bytes.size ? record_verify(&handle_upstream(request->cache)->secret, request->id, bytes,
                                      &entry->record)
                      : counter_parse(entry->record.value, &(int64_t){0});
}

bool shared_parse(const struct request *request, struct shared_entry *entry)
{
    *entry = (struct shared_entry){0};
    if (open_entry(request, entry))
        return true;
    upstream_note_trouble(request->cache, request->key,
                          "an entry is not authentic; is the secret the same on each host?");
    return false;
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
    marker_end(store, &hold->ticket, ENDING_SETTLED);
    return SEKALI_SUPERSEDED;
}

static sekali_result end_marker(struct store *store, void *ticket, unsigned stripe)
{
    (void)stripe;
    marker_end(store, ticket, ENDING_SETTLED);
    return SEKALI_OK;
}

void hold_release(sekali *cache, struct hold *hold)
{
    if (hold->ticket.generation)
        handle_run(cache, end_marker, &hold->ticket);
}

sekali_result hold_store(sekali *cache, struct hold *hold, struct new_entry *new_entry,
                         sekali_buffer list)
{
    struct buffer items = {(unsigned char *)list.data, list.size, list.size};
    sekali_result result = handle_run(cache, take, hold);
    if (result != SEKALI_OK)
        return result;
    new_entry->ticket = &hold->ticket;
    new_entry->head.version = hold->version;
    result = list.size
                 ? variants_add(&(struct new_variant){
                       .cache = cache, .key = hold->key, .new_entry = new_entry, .list = &items})
                 : put_entry(cache, hold->key, new_entry, SEKALI_CAUSE_NONE);
    new_entry->ticket = NULL;
    if (result != SEKALI_OK)
        hold_release(cache, hold);
    return result;
}
