/* Writing to the server. Each change is an event, which the reply also applies to this store. */
#include "cache/digest_memory.h"
#include "cache/put.h"
#include "entries/proof.h"
#include "upstream/entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A request that carries a value. */
struct upload {
    struct request request;
    struct event event;
    struct buffer tags, sealed;
};

static bool is_too_large(sekali *cache, const sekali_key *key, const struct offer *offer,
                         size_t list_size)
{
    bool too_large = offer->head.size + list_size > LARGEST_SHARED;
    if (too_large)
        server_count(cache, key, SEKALI_UPSTREAM_TOO_LARGE);
    return too_large;
}

static void add_lifetime(struct command *command, const struct head *head)
{
    command_add_number(command, (int64_t)head->ttl_ms);
    command_add_number(command, (int64_t)head->stale_seconds * 1000);
}

/* An integer goes as a plain number. Raw digits go both ways, so that they can be incremented. */
static bool upload_start(struct upload *upload, sekali *cache, const sekali_key *key,
                         const struct offer *offer, sekali_buffer list, const char *operation)
{
    struct command *command = &upload->request.command;
    const struct head *head = &offer->head;
    uint64_t own_tag = key_namespace_tag(key);
    upload->event = event_of_key(&head->id);
    upload->tags = upload->sealed = (struct buffer){0};
    request_start(&upload->request, cache, key, &head->id, operation);
    if (!buffer_append(&upload->tags, &own_tag, sizeof own_tag) ||
        !buffer_append(&upload->tags, offer->tags.hashes, offer->tags.count * sizeof own_tag) ||
        !record_seal(&handle_upstream(cache)->secret, offer, list, &upload->sealed))
        return false;
    sekali_buffer value = {upload->sealed.data + upload->sealed.size - head->size, head->size};
    bool is_count = (head->tag == SEKALI_TAG_INTEGER || head->tag == SEKALI_TAG_RAW) &&
                    !list.size && count_parse(value, &(int64_t){0});
    bool is_plain = is_count && head->tag == SEKALI_TAG_INTEGER && !head->is_computed;
    command_add(command, &upload->event, sizeof upload->event);
    add_lifetime(command, head);
    command_add(command, upload->tags.data, upload->tags.size);
    command_add(command, upload->sealed.data, is_plain ? 0 : upload->sealed.size);
    command_add(command, value.data, is_count ? value.size : 0);
    return true;
}

static void upload_end(struct upload *upload)
{
    request_end(&upload->request);
    free(upload->tags.data);
    free(upload->sealed.data);
}

static sekali_result spare_store(struct store *store, void *event, unsigned stripe)
{
    (void)stripe;
    ((struct event *)event)->spared = proof_origin(store);
    return SEKALI_OK;
}

struct removal {
    const sekali_key *key;
    struct event event;
};

static sekali_result keep_unsent(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct removal *removal = argument;
    unsent_add(store, &removal->event, removal->key);
    return SEKALI_OK;
}

static sekali_result apply_here(struct store *store, void *event, unsigned stripe)
{
    (void)stripe;
    return event_apply(store, event);
}

/* Once it is sent it ends this store's entry too, since another host may have changed the key. */
static sekali_result send_later(sekali *cache, const sekali_key *key, struct event event)
{
    event.spared = 0;
    handle_run(cache, keep_unsent, &(struct removal){key, event});
    return SEKALI_UNREACHABLE;
}

sekali_result upstream_remove(sekali *cache, const sekali_key *key, struct event event,
                              sekali_result local)
{
    struct request request;
    request_start(&request, cache, key, event.kind == EVENT_KEY ? &event.id : NULL, "remove");
    command_add(&request.command, &event, sizeof event);
    enum answer answer = request_send(&request);
    request_end(&request);
    if (answer == ANSWER_NONE) {
        send_later(cache, key, event);
        /* Another process may have copied the entry again meanwhile. */
        handle_run(cache, apply_here, &event);
    }
    if (local < 0)
        return local;
    return answer == ANSWER_NONE      ? SEKALI_UNREACHABLE
           : answer == ANSWER_PRESENT ? SEKALI_HIT
                                      : local;
}

/* For a value that only this store has. */
static sekali_result remove_elsewhere(sekali *cache, const sekali_key *key, const struct key_id *id,
                                      sekali_result local)
{
    struct event event = event_of_key(id);
    handle_run(cache, spare_store, &event);
    sekali_result result = upstream_remove(cache, key, event, local);
    return result == SEKALI_HIT ? local : result;
}

static void end_claim(struct upstream_claim *claim, enum answer answer)
{
    if (answer == ANSWER_NONE)
        link_close(claim->presence);
    else
        link_give_back(claim->presence);
    claim->presence = NULL;
}

void upstream_release(sekali *cache, const struct key_id *id, struct upstream_claim *claim,
                      bool is_declined)
{
    struct request request;
    if (!claim->presence)
        return;
    request_start(&request, cache, NULL, id, "release");
    command_add_text(&request.command, claim->presence->channel);
    command_add_number(&request.command, is_declined);
    request.spent_ns = claim->spent_ns;
    end_claim(claim, request_send(&request));
    request_end(&request);
}

void upstream_commit(sekali *cache, const sekali_key *key, struct upstream_claim *claim,
                     const struct offer *offer, const struct buffer *list, bool is_forced)
{
    struct upload upload;
    if (is_too_large(cache, key, offer, list->size)) {
        if (is_forced)
            remove_elsewhere(cache, key, &offer->head.id, SEKALI_OK);
        return;
    }
    enum answer answer = ANSWER_NONE;
    if (upload_start(&upload, cache, key, offer, (sekali_buffer){list->data, list->size},
                     "commit")) {
        struct command *command = &upload.request.command;
        handle_run(cache, spare_store, &upload.event);
        command_add_number(command, (int64_t)claim->since);
        command_add_text(command, claim->presence ? claim->presence->channel : "");
        command_add_number(command, is_forced);
        /* A long computation is worth a whole timeout of its own. */
        upload.request.spent_ns = offer->head.compute_seconds < 1 ? claim->spent_ns : 0;
        answer = request_send(&upload.request);
    }
    end_claim(claim, answer);
    if (answer == ANSWER_NONE && is_forced)
        send_later(cache, key, upload.event);
    upload_end(&upload);
}

/* Sends the offer, and keeps a copy unless the store has heard of a later change already. */
static enum answer send_value(sekali *cache, const sekali_key *key, struct offer *offer,
                              const char *operation)
{
    struct upload upload;
    enum answer answer = upload_start(&upload, cache, key, offer, (sekali_buffer){0}, operation)
                             ? request_send(&upload.request)
                             : ANSWER_NONE;
    upload_end(&upload);
    if (answer == ANSWER_DONE) {
        struct hold hold = {.key = key, .id = &offer->head.id, .last = upload.request.last};
        hold_store(cache, &hold, offer, (sekali_buffer){0});
    }
    return answer;
}

sekali_result upstream_put(sekali *cache, const sekali_key *key, struct offer *offer)
{
    const struct key_id *id = &offer->head.id;
    if (is_too_large(cache, key, offer, 0)) {
        /* The first removal applies the key's earlier events, which would end the new value. */
        upstream_remove(cache, key, event_of_key(id), SEKALI_OK);
        return remove_elsewhere(cache, key, id, put_offer(cache, key, offer, SEKALI_CAUSE_NONE));
    }
    enum answer answer = send_value(cache, key, offer, "put");
    if (answer == ANSWER_DONE)
        return SEKALI_OK;
    /* A full server has removed the older value. */
    sekali_result shared =
        answer == ANSWER_FULL ? SEKALI_OK : send_later(cache, key, event_of_key(id));
    sekali_result local = put_offer(cache, key, offer, SEKALI_CAUSE_NONE);
    return local == SEKALI_OK ? shared : local;
}

sekali_result upstream_add(sekali *cache, const sekali_key *key, struct offer *offer)
{
    if (is_too_large(cache, key, offer, 0))
        return SEKALI_TOO_LARGE;
    /* The server decides, and the store has only a copy. */
    offer->only_if_absent = false;
    offer->head.is_pinned = false;
    enum answer answer = send_value(cache, key, offer, "add");
    return answer == ANSWER_DONE      ? SEKALI_OK
           : answer == ANSWER_PRESENT ? SEKALI_HIT
                                      : SEKALI_UNREACHABLE;
}

sekali_result upstream_increment(sekali *cache, const sekali_key *key, const sekali_policy *policy,
                                 struct update *update)
{
    char text[COUNTER_TEXT_SIZE];
    sekali_buffer by = {text, (size_t)snprintf(text, sizeof text, "%" PRId64, update->by)};
    struct offer offer = offer_of(update->id, &by, 1);
    struct upload upload;
    enum answer answer = ANSWER_NONE;
    offer.head.tag = SEKALI_TAG_INTEGER;
    head_set_lifetime(&offer.head, policy->ttl_ms, 0);
    offer_set_tags(&offer, key_tags(key));
    if (upload_start(&upload, cache, key, &offer, (sekali_buffer){0}, "increment")) {
        command_add_number(&upload.request.command, (policy->flags & SEKALI_EXISTING) != 0);
        answer = request_send(&upload.request);
    }
    if (answer == ANSWER_DONE && !count_parse(request_bytes(&upload.request, 0), &update->sum))
        answer = ANSWER_NOT_A_COUNTER;
    upload_end(&upload);
    switch (answer) {
    case ANSWER_DONE:
        return SEKALI_OK;
    case ANSWER_ABSENT:
        return SEKALI_MISS;
    case ANSWER_NOT_A_COUNTER:
        return SEKALI_NOT_A_COUNTER;
    default:
        return SEKALI_UNREACHABLE;
    }
}

sekali_result upstream_touch(sekali *cache, const sekali_key *key, const struct update *update,
                             sekali_result local)
{
    struct request request;
    struct event event = event_of_key(update->id);
    struct head head = {0};
    if (local == SEKALI_OK)
        handle_run(cache, spare_store, &event);
    head_set_lifetime(&head, update->ttl_ms, update->stale_ms);
    request_start(&request, cache, key, update->id, "touch");
    command_add(&request.command, &event, sizeof event);
    add_lifetime(&request.command, &head);
    enum answer answer = request_send(&request);
    request_end(&request);
    return answer == ANSWER_NONE      ? SEKALI_UNREACHABLE
           : answer == ANSWER_PRESENT ? SEKALI_OK
                                      : local;
}

/* The stamp of the server's entry if it has these bytes, 0 if not, and -1 if it cannot tell. */
static int64_t stamp_if_equal(sekali *cache, const sekali_key *key, const struct key_id *id,
                              const sekali_buffer *bytes)
{
    struct request request;
    struct shared_entry entry;
    shared_start_read(&request, cache, key, id, (struct wish){.ttl_ms = SEKALI_FOREVER});
    enum answer answer = request_send(&request);
    bool is_equal = answer == ANSWER_PRESENT && shared_parse(&request, id, &entry) &&
                    entry.record.value.size == bytes->size &&
                    (!bytes->size || !memcmp(entry.record.value.data, bytes->data, bytes->size));
    request_end(&request);
    return answer == ANSWER_NONE ? -1 : is_equal ? entry.stamp : 0;
}

sekali_result upstream_remove_if_equal(sekali *cache, sekali_key *key, const sekali_buffer *bytes)
{
    struct key_id id;
    struct request request;
    sekali_result result = digest_for_lookup(cache, key, &id);
    if (result != SEKALI_OK)
        return result;
    int64_t stamp = stamp_if_equal(cache, key, &id, bytes);
    if (stamp <= 0)
        return stamp == 0 ? SEKALI_MISS : SEKALI_UNREACHABLE;
    struct event event = event_of_key(&id);
    request_start(&request, cache, key, &id, "remove");
    command_add(&request.command, &event, sizeof event);
    command_add_number(&request.command, stamp);
    enum answer answer = request_send(&request);
    request_end(&request);
    return answer == ANSWER_NONE      ? SEKALI_UNREACHABLE
           : answer == ANSWER_PRESENT ? SEKALI_HIT
                                      : SEKALI_MISS;
}
