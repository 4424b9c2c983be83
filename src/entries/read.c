/* A reader copies, then checks the copy. If it fails, and neither the slot has changed nor a writer
 * can have moved those bytes, the entry is corrupt. */
#include "entries/read.h"

#include "entries/value_files.h"
#include "store/log.h"
#include "system/value.h"

#include <errno.h>

static inline bool copy_head(const struct store *store, uint64_t position, size_t prefetch_bytes,
                             struct head *head)
{
    size_t size;
    const unsigned char *bytes = log_locate(store, position, &size);
    if (!bytes)
        return false;
    for (size_t at = CACHE_LINE; at < prefetch_bytes; at += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)bytes + at));
    if (size < prefetch_bytes)
        log_prefetch(store, position + size, prefetch_bytes - size);
    if (size >= sizeof *head)
        memcpy(head, bytes, sizeof *head);
    else if (!log_read(store, position, head, sizeof *head))
        return false;
    atomic_signal_fence(memory_order_seq_cst);
    return head->check == head_check(store, head, position);
}

bool head_read(const struct store *store, uint64_t position, struct head *head)
{
    return copy_head(store, position, 0, head) && head->tag_bytes <= LARGEST_IN_LOG;
}

static enum load load_again(const struct store *store, struct entry *entry)
{
    for (;;) {
        uint64_t word = *entry->slot.place;
        if (!slot_is_live(word) || (word ^ entry->slot.word) >> FINGERPRINT_SHIFT)
            return LOAD_GONE;
        entry->slot.word = word;
        entry->position = slot_position(store, word);
        uint64_t end = log_end(store);
        if (head_read(store, entry->position, &entry->head))
            return LOAD_WHOLE;
        if (slot_holds(&entry->slot) &&
            !log_may_have_moved(store, entry->position + sizeof entry->head, end))
            return LOAD_CORRUPT;
    }
}

static inline enum load load(const struct store *store, struct entry *entry, size_t prefetch_bytes)
{
    entry->position = slot_position(store, entry->slot.word);
    return copy_head(store, entry->position, prefetch_bytes, &entry->head)
               ? LOAD_WHOLE
               : load_again(store, entry);
}

enum load entry_load(const struct store *store, struct entry *entry)
{
    return load(store, entry, 0);
}

static bool copy_value(const struct store *store, uint64_t position, const struct head *head,
                       void *value)
{
    return log_read(store, position, value, head->size) &&
           checksum_of(value, head->size) == head->value_sum;
}

static enum value_state read_value(const struct store *store, const struct query *query)
{
    const struct head *head = &query->entry.head;
    uint64_t position = query->entry.position + sizeof *head + head->tag_bytes;
    if (head_has_file(head))
        return value_file_read(store, head, query->maps, query->out);
    if (!value_reserve(query->out, head->size))
        return VALUE_UNREADABLE;
    if (copy_value(store, position, head, query->out->data))
        return VALUE_WHOLE;
    for (;;) {
        uint64_t end = log_end(store);
        if (copy_value(store, position, head, query->out->data))
            return VALUE_WHOLE;
        if (!log_may_have_moved(store, position + head->size, end))
            return VALUE_CORRUPT;
    }
}

/* Goes on from a head that is whole and has the right digest. */
static sekali_result judge_and_read_value(const struct store *store, struct query *query)
{
    const struct head *head = &query->entry.head;
    enum validity validity = entry_validity(store, query->entry.position, head);
    query->found = validity == VALID  ? head_judge(head, query->ttl_ms, query->stale_ms)
                   : validity == VOID ? FOUND_NOTHING
                                      : FOUND_CORRUPT;
    query->has_head = true;
    if (query->found > FOUND_STALE || !query->out)
        return SEKALI_OK;
    value_clear(query->out);
    enum value_state state = read_value(store, query);
    if (state == VALUE_WHOLE) {
        query->out->size = head->size;
        query->out->tag = (sekali_tag)head->encoding;
        slot_note_hit(query->entry.slot);
        return SEKALI_OK;
    }
    sekali_result result = state == VALUE_CORRUPT ? SEKALI_OK : result_of_errno(errno);
    value_clear(query->out);
    query->found = state == VALUE_CORRUPT ? FOUND_CORRUPT : FOUND_NOTHING;
    return result;
}

static sekali_result read_once(const struct store *store, struct query *query, uint64_t buckets)
{
    struct entry *entry = &query->entry;
    struct probe probe = index_probe(store, query->id->locator, buckets);
    query->found = FOUND_NOTHING;
    while (index_next(&probe, &entry->slot)) {
        if (!slot_is_live(entry->slot.word))
            continue;
        enum load loaded = load(store, entry, slot_prefetch_bytes(entry->slot.word));
        if (loaded == LOAD_WHOLE &&
            memcmp(entry->head.id.digest, query->id->digest, SEKALI_DIGEST_SIZE) == 0)
            return judge_and_read_value(store, query);
        if (loaded == LOAD_CORRUPT) {
            query->found = FOUND_CORRUPT;
            query->has_head = false;
            break;
        }
    }
    return SEKALI_OK;
}

void entry_expect(const struct store *store, uint64_t locator)
{
    struct probe probe = index_probe(store, locator, index_shape(store).count);
    struct slot slot;
    if (index_next(&probe, &slot) && slot_is_live(slot.word))
        log_prefetch(store, slot_position(store, slot.word), slot_prefetch_bytes(slot.word));
}

sekali_result entry_read(const struct store *store, struct query *query)
{
    for (;;) {
        struct index_shape shape = index_shape(store);
        query->shape_word = shape.word;
        sekali_result result = read_once(store, query, shape.count);
        if (result != SEKALI_OK || query->found <= FOUND_EXPIRED)
            return result;
        if (store_has_moved(store))
            return STORE_MOVED;
        if (!index_has_changed(store, &shape) &&
            (query->found == FOUND_NOTHING || slot_holds(&query->entry.slot)))
            return SEKALI_OK;
    }
}

bool entry_is_live(const struct store *store, uint64_t locator, uint64_t version)
{
    struct entry entry;
    struct probe probe = index_probe(store, locator, index_shape(store).count);
    while (index_next(&probe, &entry.slot)) {
        if (slot_is_live(entry.slot.word) && entry_load(store, &entry) == LOAD_WHOLE &&
            entry.head.version == version)
            return true;
    }
    return false;
}

/* The slots come first, so that all of their heads are fetched at once. */
static size_t list_slots(const struct store *store, uint64_t *bucket, struct listed_entry *entries,
                         size_t room)
{
    uint64_t buckets = index_shape(store).count;
    size_t count = 0;
    for (uint64_t end = min_u64(buckets, *bucket + 2 * room);
         *bucket < end && count + BUCKET_SLOTS <= room; ++*bucket) {
        struct slot slots[BUCKET_SLOTS];
        for (unsigned i = index_list_bucket(store, *bucket, buckets, slots); i-- > 0;) {
            log_prefetch(store, slot_position(store, slots[i].word), 2 * CACHE_LINE);
            entries[count++].entry.slot = slots[i];
        }
    }
    return count;
}

sekali_result entries_list(const struct store *store, uint64_t *bucket,
                           struct listed_entry *entries, size_t room, size_t *count)
{
    uint64_t next_bucket = *bucket;
    size_t slots = list_slots(store, &next_bucket, entries, room);
    *count = 0;
    for (size_t i = 0; i < slots; i++) {
        struct listed_entry *listed = &entries[*count];
        listed->entry.slot = entries[i].entry.slot;
        enum load loaded = entry_load(store, &listed->entry);
        listed->is_corrupt = loaded == LOAD_CORRUPT;
        *count += loaded != LOAD_GONE;
    }
    if (store_has_moved(store))
        return STORE_MOVED;
    *bucket = next_bucket;
    return SEKALI_OK;
}
