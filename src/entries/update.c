#include "entries/update.h"

#include "entries/remove.h"
#include "entries/room.h"
#include "store/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static sekali_result find(const struct store *store, struct query *query)
{
    sekali_result result = entry_read(store, query);
    bool is_there = query->found == FOUND_FRESH && query->entry.head.space != SPACE_INTERNAL;
    return result == SEKALI_OK && !is_there ? SEKALI_MISS : result;
}

/* Takes the gate. Making room can move the entry, so it is found again afterwards. */
static sekali_result find_with_room(struct writer *writer, struct query *query)
{
    sekali_result result = find(writer->store, query);
    for (uint64_t room = 0; result == SEKALI_OK;) {
        uint64_t bytes = head_log_bytes(&query->entry.head) + 2 * COUNTER_TEXT_SIZE;
        if (bytes <= room + COUNTER_TEXT_SIZE)
            break;
        room = bytes;
        if (!writer->holds_gate)
            result = room_lock(writer);
        if (result == SEKALI_OK)
            result = room_make(writer, (struct need){.log_bytes = room});
        if (result == SEKALI_OK)
            result = find(writer->store, query);
    }
    return result;
}

/* A NULL value keeps the old one. If the entry is deleted meanwhile, the change came just before.
 */
static sekali_result rewrite(struct writer *writer, const struct entry *old, struct head *head,
                             const char *value)
{
    const struct store *store = writer->store;
    uint64_t kept = value ? head->tag_bytes : head_log_bytes(head) - sizeof *head;
    struct append append;
    head->uses = entry_uses(old);
    head->was_hit = entry_was_hit(old);
    log_begin(&append, writer, head_log_bytes(head), room_left(store));
    uint64_t position = append.position;
    head->check = head_check(store, head, position);
    log_add(&append, head, sizeof *head);
    log_add_again(&append, old->position + sizeof *head, kept);
    log_add(&append, value, value ? head->size : 0);
    log_add(&append, NULL, position + head_log_bytes(head) - append.position);
    sekali_result result = log_commit(&append);
    if (result != SEKALI_OK)
        return result;
    if (slot_publish(old->slot, position, head_log_bytes(head)) &&
        (head->size != old->head.size || head->is_pinned != old->head.is_pinned)) {
        entry_tally(store, head, 1);
        entry_tally(store, &old->head, -1);
    }
    clean_expect_expiry(store, head);
    return writer_sync(writer);
}

static sekali_result leave(struct writer *writer, struct update *update, sekali_result result)
{
    int error = errno;
    gate_leave(writer);
    update->patience_ns = writer->patience_ns;
    errno = error;
    return result;
}

sekali_result entry_touch(struct store *store, struct update *update)
{
    struct writer writer = {.store = store, .patience_ns = update->patience_ns, .insists = true};
    struct query query = {.id = update->id, .ttl_ms = SEKALI_FOREVER};
    sekali_result result = find_with_room(&writer, &query);
    if (result == SEKALI_OK) {
        struct head head = query.entry.head;
        head_set_created(&head);
        head_set_lifetime(&head, update->ttl_ms, update->stale_ms);
        result = rewrite(&writer, &query.entry, &head, NULL);
    }
    return leave(&writer, update, result);
}

bool counter_parse(sekali_buffer text, int64_t *number)
{
    char given[COUNTER_TEXT_SIZE] = "";
    char *end;
    if (text.size == 0 || text.size >= sizeof given)
        return false;
    memcpy(given, text.data, text.size);
    const char *digits = given + (given[0] == '-');
    errno = 0;
    *number = strtoll(given, &end, 10);
    return errno == 0 && end == given + text.size &&
           ((*digits >= '1' && *digits <= '9') || !strcmp(given, "0"));
}

static bool read_counter(const struct store *store, const struct entry *entry, int64_t *number)
{
    const struct head *head = &entry->head;
    char text[COUNTER_TEXT_SIZE];
    return (head->encoding == SEKALI_TAG_INTEGER || head->encoding == SEKALI_TAG_RAW) &&
           head->size < sizeof text &&
           log_read(store, entry->position + sizeof *head + head->tag_bytes, text, head->size) &&
           checksum_extend(0, text, head->size) == head->value_sum &&
           counter_parse((sekali_buffer){text, head->size}, number);
}

static sekali_result add_to(struct writer *writer, const struct entry *old, struct update *update)
{
    char text[COUNTER_TEXT_SIZE];
    struct head head = old->head;
    int64_t number;
    if (!read_counter(writer->store, old, &number) ||
        __builtin_add_overflow(number, update->by, &update->sum))
        return SEKALI_NOT_A_COUNTER;
    head.size = (uint64_t)snprintf(text, sizeof text, "%" PRId64, update->sum);
    head.value_sum = checksum_extend(0, text, head.size);
    head.encoding = SEKALI_TAG_INTEGER;
    head.is_computed = false;
    head.is_pinned |= update->pins && room_has_pinned_share(writer->store, &head);
    return rewrite(writer, old, &head, text);
}

sekali_result entry_increment(struct store *store, struct update *update)
{
    struct writer writer = {.store = store, .patience_ns = update->patience_ns, .insists = true};
    struct query query = {.id = update->id, .ttl_ms = SEKALI_FOREVER};
    sekali_result result = find_with_room(&writer, &query);
    if (result == SEKALI_MISS && query.found == FOUND_FRESH)
        result = SEKALI_NOT_A_COUNTER;
    if (result == SEKALI_OK)
        result = add_to(&writer, &query.entry, update);
    return leave(&writer, update, result);
}
