/* Writing to the server. Each change is an event, which the reply also applies to this store. */
#include "cache/digest_memory.h"
#include "cache/put.h"
#include "entries/proof.h"
#include "upstream/entry.h"
#include "upstream/leases.h"
#include "upstream/upstream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A request that carries a value. */
struct upload {
    struct request request;
    struct event event;
    struct buffer body;
};

static bool is_too_large(sekali *cache, const sekali_key *key, const struct new_entry *new_entry,
                         size_t list_size)
{
    bool too_large = new_entry->head.size + list_size > LARGEST_SHARED;
    if (too_large)
        upstream_count(cache, key, SEKALI_UPSTREAM_TOO_LARGE);
    return too_large;
}

/* The request points to the event. */
static struct request change_of(sekali *cache, const sekali_key *key, const char *operation,
                                const struct event *event)
{
    return (struct request){cache, key, event->kind == EVENT_KEY ? &event->id : NULL, operation,
                            .subject = {event, sizeof *event}};
}

/* The new entry's digits if it can be incremented, or else nothing. */
static sekali_buffer count_of(const struct new_entry *new_entry, char text[COUNTER_TEXT_SIZE])
{
    sekali_buffer count = {text, 0};
    if ((new_entry->head.encoding != SEKALI_TAG_INTEGER &&
         new_entry->head.encoding != SEKALI_TAG_RAW) ||
        new_entry->head.size >= COUNTER_TEXT_SIZE)
        return count;
    for (size_t i = 0; i < new_entry->buffer_count; count.size += new_entry->buffers[i++].size)
        copy_short((unsigned char *)text + count.size, new_entry->buffers[i].data,
                   new_entry->buffers[i].size);
    return counter_parse(count, &(int64_t){0}) ? count : (sekali_buffer){text, 0};
}

/* An integer goes as a plain count. Raw digits go as a count and a record, so that they can be
 * incremented, and until then keep their encoding. */
static bool upload_start(struct upload *upload, sekali *cache, const sekali_key *key,
                         const struct new_entry *new_entry, sekali_buffer list,
                         const char *operation)
{
    const struct head *head = &new_entry->head;
    char digits[COUNTER_TEXT_SIZE];
    sekali_buffer count = list.size ? (sekali_buffer){"", 0} : count_of(new_entry, digits);
    bool is_plain = count.size && head->encoding == SEKALI_TAG_INTEGER && !head->is_computed;
    uint64_t own_tag = key_namespace_tag(key);
    size_t given_bytes = new_entry->tags.count * sizeof own_tag;
    struct body_head start = {(int64_t)head->ttl_ms, (int64_t)head->stale_seconds * 1000,
                              (uint32_t)(sizeof own_tag + given_bytes), (uint32_t)count.size};
    struct buffer *body = &upload->body;
    *body = (struct buffer){0};
    upload->event = event_of_key(&head->id);
    upload->request = change_of(cache, key, operation, &upload->event);
    upload->request.arguments.is_pinned = head->is_pinned;
    bool is_built =
        buffer_append(body, &start, sizeof start) &&
        buffer_append(body, &own_tag, sizeof own_tag) &&
        buffer_append(body, new_entry->tags.hashes, given_bytes) &&
        buffer_append(body, count.data, count.size) &&
        (is_plain || record_sign(&handle_upstream(cache)->secret, new_entry, list, body));
    upload->request.body = (sekali_buffer){body->data, body->size};
    return is_built;
}

static void upload_end(struct upload *upload)
{
    request_end(&upload->request);
    free(upload->body.data);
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

static sekali_result keep_if_following(struct store *store, void *removal, unsigned stripe)
{
    return store->control->upstream.position ? keep_unsent(store, removal, stripe) : SEKALI_OK;
}

void upstream_leave_removal(sekali *cache, const sekali_key *key, struct event event)
{
    handle_run(cache, keep_if_following, &(struct removal){key, event});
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

static sekali_result send_removal(sekali *cache, const sekali_key *key, struct event event,
                                  sekali_result local)
{
    struct request request = change_of(cache, key, "remove", &event);
    enum answer answer = request_send_and_end(&request);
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

sekali_result upstream_remove(sekali *cache, const sekali_key *key, struct event event,
                              sekali_result local)
{
    timeout_start_change();
    return send_removal(cache, key, event, local);
}

/* For a value that only this store has. */
static sekali_result remove_elsewhere(sekali *cache, const sekali_key *key, const struct key_id *id,
                                      sekali_result local)
{
    struct event event = event_of_key(id);
    handle_run(cache, spare_store, &event);
    sekali_result result = send_removal(cache, key, event, local);
    return result == SEKALI_HIT ? local : result;
}

static void end_claim(struct upstream_claim *claim)
{
    lease_end(claim->owner);
    claim->owner = (struct owner){0};
}

void upstream_release(sekali *cache, const struct key_id *id, struct upstream_claim *claim,
                      bool is_declined)
{
    if (!claim->owner.serial)
        return;
    struct request request = {cache, NULL, id, is_declined ? "decline" : "release",
                              .arguments.owner = claim->owner};
    end_claim(claim);
    timeout_resume(claim->spent_ns);
    request_send_and_end(&request);
}

void upstream_commit(sekali *cache, const sekali_key *key, struct upstream_claim *claim,
                     const struct new_entry *new_entry, const struct buffer *list, bool is_forced)
{
    struct upload upload;
    /* A long computation is worth a whole timeout of its own. */
    timeout_start_change();
    if (new_entry->head.compute_seconds < 1)
        timeout_resume(timeout_spent_ns() + claim->spent_ns);
    if (is_too_large(cache, key, new_entry, list->size)) {
        if (is_forced)
            remove_elsewhere(cache, key, &new_entry->head.id, SEKALI_OK);
        claim->spent_ns = timeout_spent_ns();
        return;
    }
    enum answer answer = ANSWER_NONE;
    if (upload_start(&upload, cache, key, new_entry, (sekali_buffer){list->data, list->size},
                     "commit")) {
        handle_run(cache, spare_store, &upload.event);
        upload.request.arguments = (struct arguments){
            .since = claim->since, .owner = claim->owner, .is_forced = is_forced};
        answer = request_send(&upload.request);
    }
    end_claim(claim);
    if (answer == ANSWER_NONE && is_forced)
        send_later(cache, key, upload.event);
    upload_end(&upload);
}

/* Sends the new entry, and keeps a copy unless the store has heard of a later change already. */
static enum answer send_value(sekali *cache, const sekali_key *key, struct new_entry *new_entry,
                              const char *operation)
{
    struct upload upload;
    enum answer answer = upload_start(&upload, cache, key, new_entry, (sekali_buffer){0}, operation)
                             ? request_send(&upload.request)
                             : ANSWER_NONE;
    upload_end(&upload);
    if (answer == ANSWER_DONE) {
        struct hold hold = {.key = key, .id = &new_entry->head.id, .last = upload.request.last};
        new_entry->head.is_pinned = false; /* it is only a copy */
        hold_store(cache, &hold, new_entry, (sekali_buffer){0});
    }
    return answer;
}

sekali_result upstream_put(sekali *cache, const sekali_key *key, struct new_entry *new_entry)
{
    const struct key_id *id = &new_entry->head.id;
    timeout_start_change();
    if (is_too_large(cache, key, new_entry, 0)) {
        /* The first removal applies the key's earlier events, which would end the new value. */
        send_removal(cache, key, event_of_key(id), SEKALI_OK);
        return remove_elsewhere(cache, key, id,
                                put_entry(cache, key, new_entry, SEKALI_CAUSE_NONE));
    }
    enum answer answer = send_value(cache, key, new_entry, "put");
    if (answer == ANSWER_DONE)
        return SEKALI_OK;
    /* A full server has removed the older value. */
    sekali_result shared =
        answer == ANSWER_FULL ? SEKALI_OK : send_later(cache, key, event_of_key(id));
    sekali_result local = put_entry(cache, key, new_entry, SEKALI_CAUSE_NONE);
    return local == SEKALI_OK ? shared : local;
}

sekali_result upstream_add(sekali *cache, const sekali_key *key, struct new_entry *new_entry)
{
    if (is_too_large(cache, key, new_entry, 0))
        return SEKALI_TOO_LARGE;
    /* The server decides, and the store has only a copy. */
    new_entry->only_if_absent = false;
    timeout_start_change();
    enum answer answer = send_value(cache, key, new_entry, "add");
    return answer == ANSWER_DONE      ? SEKALI_OK
           : answer == ANSWER_PRESENT ? SEKALI_HIT
                                      : SEKALI_UNREACHABLE;
}

sekali_result upstream_increment(sekali *cache, const sekali_key *key, const sekali_policy *policy,
                                 struct update *update)
{
    char text[COUNTER_TEXT_SIZE];
    sekali_buffer by = {text, (size_t)snprintf(text, sizeof text, "%" PRId64, update->by)};
    struct new_entry new_entry = new_entry_of(update->id, &by, 1);
    struct upload upload;
    enum answer answer = ANSWER_NONE;
    new_entry.head.encoding = SEKALI_TAG_INTEGER;
    head_set_lifetime(&new_entry.head, policy->ttl_ms, 0);
    new_entry.head.is_pinned = update->pins;
    new_entry_set_tags(&new_entry, key_tags(key));
    timeout_start_change();
    if (upload_start(&upload, cache, key, &new_entry, (sekali_buffer){0}, "increment")) {
        upload.request.arguments.must_exist = policy->flags & SEKALI_EXISTING;
        answer = request_send(&upload.request);
    }
    if (answer == ANSWER_DONE && !counter_parse(upload.request.result, &update->sum))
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
    struct event event = event_of_key(update->id);
    struct request request = change_of(cache, key, "touch", &event);
    struct head head = {0};
    if (local == SEKALI_OK)
        handle_run(cache, spare_store, &event);
    head_set_lifetime(&head, update->ttl_ms, update->stale_ms);
    request.arguments.ttl_ms = (int64_t)head.ttl_ms;
    request.arguments.stale_ms = (int64_t)head.stale_seconds * 1000;
    timeout_start_change();
    enum answer answer = request_send_and_end(&request);
    return answer == ANSWER_NONE      ? SEKALI_UNREACHABLE
           : answer == ANSWER_PRESENT ? SEKALI_OK
                                      : local;
}

/* ANSWER_PRESENT, with its revision, only if the server's entry has these bytes. */
static enum answer find_equal(sekali *cache, const sekali_key *key, const struct key_id *id,
                              const sekali_buffer *bytes, int64_t *revision)
{
    struct request request = shared_read(cache, key, id);
    struct shared_entry entry = {0};
    enum answer answer = request_send(&request);
    bool is_equal = answer == ANSWER_PRESENT && shared_parse(&request, &entry) &&
                    entry.record.value.size == bytes->size &&
                    (!bytes->size || !memcmp(entry.record.value.data, bytes->data, bytes->size));
    request_end(&request);
    *revision = entry.revision;
    return is_equal || answer == ANSWER_NONE ? answer : ANSWER_ABSENT;
}

sekali_result upstream_remove_if_equal(sekali *cache, sekali_key *key, const sekali_buffer *bytes)
{
    struct key_id id;
    sekali_result result = digest_for_lookup(cache, key, &id);
    if (result != SEKALI_OK)
        return result;
    struct event event = event_of_key(&id);
    struct request request = change_of(cache, key, "remove", &event);
    timeout_start_change();
    enum answer answer = find_equal(cache, key, &id, bytes, &request.arguments.revision);
    if (answer == ANSWER_PRESENT)
        answer = request_send_and_end(&request);
    return answer == ANSWER_NONE      ? SEKALI_UNREACHABLE
           : answer == ANSWER_PRESENT ? SEKALI_HIT
                                      : SEKALI_MISS;
}
