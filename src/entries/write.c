/* An entry is appended in one transaction, and exists from the moment that its slot is published.
 * A writer that is killed before then leaves only dead bytes. */
#include "entries/write.h"

#include "entries/remove.h"
#include "entries/room.h"
#include "entries/value_files.h"
#include "entries/worth.h"
#include "store/counters.h"
#include "store/log.h"

#include <errno.h>

enum {
    PUTS_A_SHRINK = 64,
    PINNED_SEARCHES = 8,
    /* Each change of the log's files starts a put again. */
    MOST_TRIES = 48,
    MOST_YIELDS = 2,
};

struct new_entry new_entry_of(const struct key_id *id, const sekali_buffer *buffers,
                              size_t buffer_count)
{
    uint64_t size = 0;
    for (size_t i = 0; i < buffer_count; i++)
        size = min_u64(size + min_u64(buffers[i].size, SEKALI_LARGEST_STORE), SEKALI_LARGEST_STORE);
    return (struct new_entry){.head = {.value_sum = checksum_of_buffers(buffers, buffer_count),
                                       .id = *id,
                                       .ttl_ms = TTL_NONE,
                                       .size = size},
                              .buffers = buffers,
                              .buffer_count = buffer_count,
                              .patience_ns = USUAL_PATIENCE_NS};
}

void new_entry_set_tags(struct new_entry *new_entry, struct tags tags)
{
    new_entry->tags = tags;
    new_entry_set_namespace_tag(new_entry, new_entry->namespace_tag);
}

void new_entry_set_namespace_tag(struct new_entry *new_entry, uint64_t tag)
{
    new_entry->namespace_tag = tag;
    new_entry->head.tag_bytes = tags_bytes(new_entry->tags.count + (tag != 0));
}

static uint64_t tag_at(const struct new_entry *new_entry, size_t index)
{
    return index < new_entry->tags.count ? new_entry->tags.hashes[index] : new_entry->namespace_tag;
}

static size_t tag_count(const struct new_entry *new_entry)
{
    return new_entry->tags.count + (new_entry->namespace_tag != 0);
}

static bool is_void(const struct store *store, const struct new_entry *new_entry)
{
    for (size_t i = 0; i < tag_count(new_entry); i++) {
        if (tag_is_invalid(store, tag_at(new_entry, i), new_entry->head.version))
            return true;
    }
    return head_is_cleared(store, &new_entry->head);
}

static bool is_superseded(const struct store *store, const struct new_entry *new_entry)
{
    if (new_entry->is_imported)
        return key_may_be_written(store, &new_entry->head.id) || is_void(store, new_entry);
    return (new_entry->ticket && !marker_is_mine(store, new_entry->ticket)) ||
           (new_entry->head.is_computed && is_void(store, new_entry));
}

/* The slot that a new entry will take: the older entry's if it is live, else a reserved one. */
struct target {
    struct entry older;
    unsigned uses;
};

static bool find_older(const struct store *store, const struct key_id *id, struct entry *older)
{
    struct probe probe = index_probe(store, id->locator, index_shape(store).count);
    while (index_next(&probe, &older->slot)) {
        enum load loaded = slot_is_live(older->slot.word) ? entry_load(store, older) : LOAD_GONE;
        if (loaded == LOAD_WHOLE && !memcmp(older->head.id.digest, id->digest, sizeof id->digest))
            return true;
        if (loaded == LOAD_CORRUPT)
            slot_take_down(store, older->slot, GHOST_OTHER, 0);
    }
    return false;
}

static void find_target(struct writer *writer, const struct key_id *id, struct target *target)
{
    const struct store *store = writer->store;
    struct entry *older = &target->older;
    if (find_older(store, id, older)) {
        target->uses = entry_uses(older);
        return;
    }
    while (!index_reserve(store, id->locator, &older->slot, &target->uses)) {
        if (entry_load(store, older) == LOAD_WHOLE)
            entry_remove(writer, older, GHOST_EVICTED);
        else
            slot_take_down(store, older->slot, GHOST_OTHER, 0);
    }
    target->uses *= ONE_USE;
    store->control->ledger.keys_seen++;
}

static void append_tags(struct append *append, const struct new_entry *new_entry)
{
    uint64_t check = new_entry->head.id.locator;
    for (size_t i = 0; i < tag_count(new_entry); i++) {
        uint64_t tag = tag_at(new_entry, i);
        check = tags_check_with(check, tag);
        log_add(append, &tag, sizeof tag);
    }
    log_add(append, &check, tag_count(new_entry) > 0 ? sizeof check : 0);
}

static sekali_result append_entry(struct writer *writer, struct new_entry *new_entry,
                                  uint64_t *position)
{
    struct head *head = &new_entry->head;
    struct append append;
    if (!new_entry->is_imported)
        head_set_age(head, new_entry->age_ms);
    log_begin(&append, writer, head_log_bytes(head), room_left(writer->store));
    *position = append.position;
    head->check = head_check(writer->store, head, *position);
    log_add(&append, head, sizeof *head);
    append_tags(&append, new_entry);
    for (size_t i = 0; i < new_entry->buffer_count && !head_has_file(head); i++)
        log_add(&append, new_entry->buffers[i].data, new_entry->buffers[i].size);
    log_add(&append, NULL, *position + head_log_bytes(head) - append.position);
    return log_commit(&append);
}

/* A delete ends the computation first and then changes the slot, so the slot is read first here. */
static sekali_result publish(struct writer *writer, const struct new_entry *new_entry,
                             uint64_t position, struct target *target)
{
    const struct store *store = writer->store;
    const struct head *head = &new_entry->head;
    entry_tally(store, head, 1);
    for (; !is_superseded(store, new_entry); find_target(writer, &head->id, target)) {
        if (!slot_publish(target->older.slot, position, head_log_bytes(head)))
            continue;
        if (slot_is_live(target->older.slot.word))
            entry_tally(store, &target->older.head, -1);
        return SEKALI_OK;
    }
    entry_tally(store, head, -1);
    return SEKALI_SUPERSEDED;
}

static bool is_fresh(const struct store *store, const struct entry *entry)
{
    return slot_is_live(entry->slot.word) && head_ttl_left_ms(&entry->head) > 0 &&
           entry_validity(store, entry->position, &entry->head) == VALID;
}

static sekali_result store_entry(struct writer *writer, struct new_entry *new_entry)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    struct head *head = &new_entry->head;
    struct target target;
    uint64_t position;
    find_target(writer, &head->id, &target);
    if (new_entry->is_imported && slot_is_live(target.older.slot.word))
        return SEKALI_SUPERSEDED;
    if (new_entry->only_if_absent && is_fresh(store, &target.older))
        return SEKALI_HIT;
    /* Taken now, so that whatever ended the older value does not end this one. */
    if (new_entry->only_if_absent && !head_has_file(head))
        head->version = version_next(store);
    head->uses = worth_first_uses(head, max_u64(target.uses, head->was_hit ? ONE_USE : 0));
    sekali_result result = append_entry(writer, new_entry, &position);
    if (result != SEKALI_OK)
        return result;
    /* From here on the log leads to the file, whether or not the entry becomes live. */
    if (head_has_file(head))
        draft_find(store, head->version)->session = 0;
    result = publish(writer, new_entry, position, &target);
    if (result != SEKALI_OK) {
        if (head_has_file(head))
            value_file_remove(writer, head);
        return result;
    }
    store_relaxed(&ledger->stored, load_relaxed(&ledger->stored) + 1);
    clean_expect_expiry(store, head);
    if (!new_entry->is_imported)
        markers_settle(store, head->id.digest, new_entry->ticket);
    result = writer_sync(writer);
    if (slot_is_live(target.older.slot.word) && head_has_file(&target.older.head))
        value_file_remove(writer, &target.older.head);
    return result;
}

static struct need need_of(const struct new_entry *new_entry, uint64_t other_bytes)
{
    return (struct need){head_log_bytes(&new_entry->head), other_bytes,
                         new_entry->tries > MOST_TRIES / 2, new_entry->is_imported};
}

/* Leaves the gate while it writes. */
static sekali_result write_file(struct writer *writer, const struct new_entry *new_entry)
{
    const struct head *head = &new_entry->head;
    sekali_result result = room_make(writer, need_of(new_entry, value_file_bytes(head->size)));
    if (result != SEKALI_OK)
        return result;
    if (!draft_start(writer, head))
        return SEKALI_BUSY;
    gate_leave(writer);
    result = value_file_write(writer, head, new_entry->buffers, new_entry->buffer_count);
    if (result == STORE_MOVED)
        draft_abandon(writer->store, head);
    return result == SEKALI_OK ? room_lock(writer) : result;
}

static sekali_result make_room_and_store(struct writer *writer, struct new_entry *new_entry)
{
    const struct store *store = writer->store;
    uint64_t wanted = room_wanted_buckets(store);
    uint64_t buckets = index_shape(store).count;
    struct need need = need_of(new_entry, buckets < wanted ? INDEX_STEP_BYTES : 0);
    sekali_result result = room_make(writer, need);
    if (result != SEKALI_OK)
        return result;
    /* Making room may have let another writer in. */
    if (index_shape(store).count == buckets && buckets < wanted)
        index_grow(writer);
    else if (buckets > 4 * wanted && store->control->ledger.stored % PUTS_A_SHRINK == 0)
        room_shrink_index(writer);
    if (is_superseded(store, new_entry) ||
        (head_has_file(&new_entry->head) && !draft_find(store, new_entry->head.version)))
        return SEKALI_SUPERSEDED;
    return store_entry(writer, new_entry);
}

static bool has_fresh_value(const struct store *store, const struct key_id *id)
{
    struct query query = {.id = id, .ttl_ms = SEKALI_FOREVER};
    return entry_read(store, &query) == SEKALI_OK && query.found == FOUND_FRESH;
}

static sekali_result make_tag_table(struct writer *writer)
{
    const struct store *store = writer->store;
    if (tag_table_bytes(store) > 0)
        return SEKALI_OK;
    sekali_result result =
        room_make(writer, (struct need){.other_bytes = tag_table_wanted_bytes(store)});
    return result == SEKALI_OK ? tag_table_make(store) : result;
}

/* Expired and void entries count as pinned until they are found. */
static sekali_result make_pinned_room(struct writer *writer, const struct head *head)
{
    sekali_result result = SEKALI_OK;
    for (int round = 0; result == SEKALI_OK && !room_has_pinned_share(writer->store, head); round++)
        result = round < PINNED_SEARCHES ? clean_expired(writer, UINT64_MAX) : SEKALI_PINNED_FULL;
    return result;
}

static sekali_result try_to_write(struct writer *writer, struct new_entry *new_entry)
{
    const struct store *store = writer->store;
    const struct head *head = &new_entry->head;
    if (head->size > entry_largest_value(store))
        return SEKALI_TOO_LARGE;
    if (is_superseded(store, new_entry) ||
        (new_entry->is_imported && entry_is_live(store, head->id.locator, head->version)))
        return SEKALI_SUPERSEDED;
    if (new_entry->only_if_absent && has_fresh_value(store, &head->id))
        return SEKALI_HIT;
    sekali_result result = ++new_entry->tries > MOST_TRIES ? SEKALI_BUSY : room_lock(writer);
    if (result == SEKALI_OK && head->tag_bytes > 0)
        result = make_tag_table(writer);
    if (result == SEKALI_OK && head->is_pinned)
        result = make_pinned_room(writer, head);
    if (result == SEKALI_OK && head_has_file(head) && !draft_find(store, head->version))
        result = write_file(writer, new_entry);
    if (result == SEKALI_OK)
        result = make_room_and_store(writer, new_entry);
    if (result == SEKALI_NO_ROOM && writer->holds_gate && !new_entry->is_imported &&
        new_entry->yields++ < MOST_YIELDS &&
        room_yield(writer, need_of(new_entry, head_footprint(head))))
        return STORE_MOVED;
    return result;
}

/* A computation removes the older value only while it still owns the key. */
static sekali_result remove_older(struct writer *writer, const struct new_entry *new_entry)
{
    if (!new_entry->ticket)
        return entry_delete(writer, &new_entry->head.id, NULL);
    return marker_is_mine(writer->store, new_entry->ticket)
               ? entry_remove_key(writer, &new_entry->head.id, NULL)
               : SEKALI_OK;
}

sekali_result entry_write(struct store *store, struct new_entry *new_entry)
{
    struct writer writer = {store, new_entry->patience_ns, .skips_syncs = new_entry->is_imported,
                            .insists = new_entry->only_if_absent};
    index_prefetch(store->control->buckets, index_shape(store).count, new_entry->head.id.locator);
    if (!new_entry->is_imported)
        key_note_written(store, &new_entry->head.id);
    if (!new_entry->ticket && !new_entry->is_imported &&
        new_entry->generation != store->generation) {
        new_entry->head.version = version_next(store);
        new_entry->generation = store->generation;
    }
    sekali_result result = try_to_write(&writer, new_entry);
    int error = errno;
    gate_leave(&writer);
    new_entry->patience_ns = writer.patience_ns;
    if (result == SEKALI_OK || result == STORE_MOVED || result == SEKALI_DAMAGED)
        return result;
    if (head_has_file(&new_entry->head))
        draft_abandon(store, &new_entry->head);
    sekali_result removed =
        result == SEKALI_SUPERSEDED || new_entry->is_imported || new_entry->only_if_absent
            ? SEKALI_OK
            : remove_older(&writer, new_entry);
    errno = removed == SEKALI_OK ? error : errno;
    return removed == SEKALI_OK ? result : removed;
}

sekali_result entries_add_markers(struct store *store)
{
    struct writer writer = {.store = store, .patience_ns = USUAL_PATIENCE_NS};
    sekali_result result = room_lock(&writer);
    if (result == SEKALI_OK && store->control->identity.has_extra_markers != true)
        result = room_make(&writer, (struct need){.other_bytes = EXTRA_MARKER_BYTES});
    if (result == SEKALI_OK)
        result = markers_add_extra(store);
    gate_leave(&writer);
    return result;
}

sekali_result entries_add_tag_table(struct store *store)
{
    struct writer writer = {.store = store, .patience_ns = DELETE_PATIENCE_NS};
    sekali_result result = room_lock(&writer);
    if (result == SEKALI_OK)
        result = make_tag_table(&writer);
    gate_leave(&writer);
    return result;
}
