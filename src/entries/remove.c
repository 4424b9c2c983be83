#include "entries/remove.h"

#include "entries/value_files.h"
#include "store/counters.h"
#include "store/markers.h"

enum { FILTER_BITS_A_KEY = 6 };
#define ANY_VERSION UINT64_MAX

void entry_tally(const struct store *store, const struct head *head, int sign)
{
    struct ledger *ledger = &store->control->ledger;
    ledger->entries += sign;
    ledger->live_bytes += sign * (int64_t)head_log_bytes(head);
    if (head->is_pinned)
        ledger->pinned_bytes += sign * (int64_t)head_footprint(head);
    /* The clear set its namespace's gauges to zero. */
    if (head_is_cleared(store, head))
        return;
    count_by(store, head->space, SEKALI_ENTRIES, (uint64_t)sign);
    count_by(store, head->space, SEKALI_VALUE_BYTES, (uint64_t)(sign * (int64_t)head->size));
}

static bool take_down(const struct store *store, const struct entry *entry, enum ghost ghost)
{
    return slot_take_down(store, entry->slot, ghost, entry_uses(entry) / ONE_USE);
}

bool entry_remove(struct writer *writer, const struct entry *entry, enum ghost ghost)
{
    bool removed = take_down(writer->store, entry, ghost);
    if (removed)
        entry_tally(writer->store, &entry->head, -1);
    if (head_has_file(&entry->head))
        value_file_remove(writer, &entry->head);
    return removed;
}

struct removal {
    const struct key_id *id;
    uint64_t version;
    enum ghost ghost;
    bool has_removed;
    bool was_fresh;
    struct head removed;
};

/* Goes on until the slot no longer holds what is to be removed. */
static sekali_result remove_from_slot(const struct store *store, struct removal *removal,
                                      struct slot slot)
{
    bool takes_any = removal->version == ANY_VERSION;
    struct entry entry = {.slot = slot};
    bool is_fresh;
    if (takes_any && slot_ghost(slot.word) == GHOST_RESERVED &&
        slot_take_down(store, slot, GHOST_OTHER, 0))
        return SEKALI_OK;
    for (;;) {
        entry.slot.word = *slot.place;
        if (!slot_is_live(entry.slot.word) || (entry.slot.word ^ slot.word) >> FINGERPRINT_SHIFT)
            return SEKALI_OK;
        enum load loaded = entry_load(store, &entry);
        if (loaded == LOAD_CORRUPT && store_has_moved(store))
            return STORE_MOVED;
        /* What cannot be read may be this key's. */
        if (loaded == LOAD_CORRUPT && slot_take_down(store, entry.slot, GHOST_OTHER, 0))
            return SEKALI_OK;
        if (loaded != LOAD_WHOLE)
            continue;
        if (memcmp(entry.head.id.digest, removal->id->digest, SEKALI_DIGEST_SIZE) != 0 ||
            (!takes_any && entry.head.version != removal->version))
            return SEKALI_OK;
        is_fresh = head_ttl_left_ms(&entry.head) > 0 && !entry_is_void(store, &entry);
        if (take_down(store, &entry, removal->ghost))
            break;
    }
    /* A second find is the copy that a change of the index made. */
    if (!removal->has_removed)
        entry_tally(store, &entry.head, -1);
    removal->has_removed = true;
    removal->was_fresh |= is_fresh;
    removal->removed = entry.head;
    return SEKALI_OK;
}

static sekali_result remove_under(const struct store *store, struct removal *removal,
                                  uint64_t buckets)
{
    sekali_result result = SEKALI_OK;
    struct probe probe = index_probe(store, removal->id->locator, buckets);
    for (struct slot slot; result == SEKALI_OK && index_next(&probe, &slot);)
        result = remove_from_slot(store, removal, slot);
    return result;
}

static sekali_result remove_everywhere(struct writer *writer, struct removal *removal)
{
    const struct store *store = writer->store;
    struct index_shape shape;
    sekali_result result;
    do {
        shape = index_shape(store);
        result = remove_under(store, removal, shape.count);
        if (result == SEKALI_OK && shape.next_count != shape.count)
            result = remove_under(store, removal, shape.next_count);
    } while (result == SEKALI_OK && index_has_changed(store, &shape));
    if (result == SEKALI_OK)
        result = writer_sync(writer);
    if (result == SEKALI_OK && removal->has_removed && head_has_file(&removal->removed) &&
        gate_enter(writer) == SEKALI_OK) {
        value_file_remove(writer, &removal->removed);
        gate_leave(writer);
    }
    return result;
}

sekali_result entry_remove_version(struct writer *writer, const struct head *head, enum ghost ghost)
{
    struct removal removal = {.id = &head->id, .version = head->version, .ghost = ghost};
    sekali_result result = remove_everywhere(writer, &removal);
    return result == SEKALI_OK && !removal.has_removed ? SEKALI_MISS : result;
}

sekali_result entry_remove_corrupt(struct store *store, const struct query *query)
{
    struct writer writer = {.store = store, .skips_syncs = true};
    if (query->has_head)
        return entry_remove_version(&writer, &query->entry.head, GHOST_OTHER);
    slot_take_down(store, query->entry.slot, GHOST_OTHER, 0);
    return SEKALI_OK;
}

sekali_result entry_remove_key(struct writer *writer, const struct key_id *id, bool *was_fresh)
{
    struct removal removal = {.id = id, .version = ANY_VERSION, .ghost = GHOST_OTHER};
    key_note_written(writer->store, id);
    sekali_result result = remove_everywhere(writer, &removal);
    if (was_fresh)
        *was_fresh |= removal.was_fresh;
    return result;
}

/* A computation reserves its slot before it looks at its marker for the last time. So it either
 * sees the marker end, or its slot is found here. */
sekali_result entry_delete(struct writer *writer, const struct key_id *id, bool *was_fresh)
{
    markers_settle(writer->store, id->digest, NULL);
    return entry_remove_key(writer, id, was_fresh);
}

static _Atomic uint64_t *filter_word(const struct store *store, const struct key_id *id,
                                     uint64_t *bits)
{
    *bits = 0;
    for (size_t i = 0; i < FILTER_BITS_A_KEY; i++)
        *bits |= UINT64_C(1) << id->digest[i] % 64;
    return &store->control->written_filter[read_u64(id->digest + 16) % WRITTEN_FILTER_WORDS];
}

void key_note_written(const struct store *store, const struct key_id *id)
{
    uint64_t bits;
    if (store->control->identity.import != IMPORT_PENDING)
        return;
    _Atomic uint64_t *word = filter_word(store, id, &bits);
    *word |= bits;
}

bool key_may_be_written(const struct store *store, const struct key_id *id)
{
    uint64_t bits;
    uint64_t word = *filter_word(store, id, &bits);
    return (word & bits) == bits;
}
