#include "entries/read.h"

#include "store/index.h"
#include "store/txn.h"
#include "system/clock.h"
#include "system/copy_piece.h"
#include "value.h"

/* Of the next piece. More only fills the processor's queue. */
enum { PREFETCHED_BYTES = 2048 };

/* A reader that writers overtake this often in a row reports a miss. */
enum { READ_ATTEMPTS = 32 };

static enum found judge(const struct query *query)
{
    const struct head *head = &query->head;
    int64_t ttl_ms = query->ttl_ms < (int64_t)head->ttl_ms ? query->ttl_ms : (int64_t)head->ttl_ms;
    if (ttl_ms == TTL_NONE ||
        head_age_ms(head, CLOCK_REALTIME_COARSE) + COARSE_CLOCK_LAG_MS < ttl_ms)
        return FOUND_FRESH;
    int64_t age_ms = head_age_ms(head, CLOCK_REALTIME);
    if (age_ms < ttl_ms)
        return FOUND_FRESH;
    return age_ms - (ttl_ms > 0 ? ttl_ms : 0) < query->stale_ms ? FOUND_STALE : FOUND_EXPIRED;
}

/* A long copy outlasts any snapshot. Pieces keep their keys, so it follows them into newer ones. */
static bool find_piece(struct snapshot *snapshot, struct cursor *cursor, struct tree_key key,
                       struct record *record)
{
    bool may_be_reused = snapshot->page_count > 0 && !snapshot_holds(snapshot);
    if (!may_be_reused && pages_find_in_leaf(snapshot->store, cursor, key, record))
        return true;
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        if (snapshot_take(snapshot->store, snapshot) != SEKALI_OK)
            return false;
        if (pages_seek(snapshot, cursor, key, record) == SEKALI_OK && key_equal(record->key, key))
            return true;
        if (snapshot_holds(snapshot))
            return false;
    }
    return false;
}

/* Each piece is found one step early, so that it is on its way while the last one is summed. */
static bool copy_pieces(const struct store *store, const struct head *head, uint64_t head_address,
                        unsigned char *value, uint64_t filled)
{
    struct snapshot snapshot = {.store = store};
    struct cursor cursor = pages_leaf_at(store, head_address);
    uint64_t summed = 0;
    uint64_t sum = 0;
    for (uint64_t number = 1; filled < head->size; number++) {
        struct record piece;
        if (!find_piece(&snapshot, &cursor, piece_key(head->sequence, number), &piece) ||
            piece.size == 0 || piece.size > head->size - filled)
            return false;
        for (size_t at = 0; at < piece.size && at < PREFETCHED_BYTES; at += CACHE_LINE)
            __builtin_prefetch(piece.data + at, 0, 2);
        uint64_t blocks = (filled - summed) / CHECKSUM_BLOCK_BYTES * CHECKSUM_BLOCK_BYTES;
        sum = checksum_extend(sum, value + summed, blocks);
        summed += blocks;
        copy_piece(value + filled, piece.data, piece.size);
        filled += piece.size;
    }
    return checksum_extend(sum, value + summed, filled - summed) == head->value_sum;
}

/* Goes on from a head that is whole and has the right digest. */
static sekali_result take(const struct store *store, struct query *query,
                          const struct record *record)
{
    const struct head *head = &query->head;
    sekali_value *out = query->out;
    size_t first_size = record->size - HEAD_BYTES;
    query->found = first_size <= head->size ? judge(query) : FOUND_CORRUPT;
    if (query->found > FOUND_STALE || !out)
        return SEKALI_OK;
    if (!value_reserve(out, head->size))
        return SEKALI_NO_MEMORY;

    copy_piece(out->data, record->data + HEAD_BYTES, first_size);
    if (first_size == head->size
            ? checksum_of(out->data, first_size) == head->value_sum
            : copy_pieces(store, head, record->address, out->data, first_size)) {
        out->size = head->size;
        out->tag = (sekali_tag)head->tag;
    } else {
        query->found = FOUND_CORRUPT;
    }
    return SEKALI_OK;
}

static bool has_digest(const struct query *query)
{
    return memcmp(query->head.id.digest, query->id->digest, SEKALI_DIGEST_SIZE) == 0;
}

sekali_result entry_peek(const struct snapshot *snapshot, uint64_t sequence, struct record *record)
{
    struct cursor cursor;
    sekali_result result = pages_seek(snapshot, &cursor, piece_key(sequence, 0), record);
    return result == SEKALI_OK && !key_equal(record->key, piece_key(sequence, 0)) ? SEKALI_MISS
                                                                                  : result;
}

sekali_result entry_peek_name(const struct snapshot *snapshot, uint64_t prefix, uint64_t *sequence)
{
    struct cursor cursor;
    struct record name;
    sekali_result result = pages_seek(snapshot, &cursor, name_key(prefix, 0), &name);
    if (result != SEKALI_OK)
        return result;
    *sequence = name.key.minor;
    return key_equal(name.key, name_key(prefix, *sequence)) ? SEKALI_OK : SEKALI_MISS;
}

static sekali_result read_snapshot(const struct snapshot *snapshot, struct query *query,
                                   struct record *record)
{
    uint64_t sequence;
    sekali_result result = entry_peek_name(snapshot, prefix_of(query->id), &sequence);
    if (result == SEKALI_OK)
        result = entry_peek(snapshot, sequence, record);
    query->found = FOUND_NOTHING;
    if (result != SEKALI_OK)
        return result == SEKALI_MISS ? SEKALI_OK : result;
    if (!head_read(record, &query->head)) {
        query->found = FOUND_CORRUPT;
        return SEKALI_OK;
    }
    /* A reused page can hold the head of a transaction that will never commit. */
    return has_digest(query) && snapshot_holds(snapshot) ? take(snapshot->store, query, record)
                                                         : SEKALI_OK;
}

static sekali_result ask_lmdb(const struct store *store, struct query *query, struct record *record)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct snapshot snapshot;
        sekali_result result = snapshot_take(store, &snapshot);
        if (result == SEKALI_OK)
            result = read_snapshot(&snapshot, query, record);
        query->txn = snapshot.txn;
        if (result == SEKALI_OK && query->found <= FOUND_EXPIRED)
            return result;
        /* Pieces are missing from any later snapshot if the entry was just removed. */
        if (query->found == FOUND_CORRUPT ? store->control->ledger.published_txn == snapshot.txn
                                          : snapshot_holds(&snapshot))
            return result;
        if (store_has_moved(store))
            return STORE_MOVED;
    }
    query->found = FOUND_NOTHING;
    query->txn = UINT64_MAX;
    return SEKALI_OK;
}

/* By its size alone, so that the processor can guess the count when sizes are alike. */
static uint64_t lines_of(const struct store *store, const struct record *record)
{
    return record_overflows(store, record->size)
               ? 1
               : (NODE_OVERHEAD_BYTES + record->size) / CACHE_LINE + 2;
}

sekali_result entry_read(const struct store *store, struct query *query)
{
    uint64_t locator = query->id->locator;
    struct sighting seen = index_find(store, locator);
    /* The labels of a new data file say nothing of the old one. */
    if (store->control->identity.data_id != store->data_id)
        return STORE_MOVED;
    uint64_t hint = index_hint(&seen);
    struct record record;
    sekali_result result = SEKALI_OK;
    query->found = FOUND_CORRUPT;
    query->txn = UINT64_MAX;
    for (size_t line = 0; line < index_hint_lines(&seen); line++)
        __builtin_prefetch(
            (const void *)((uintptr_t)store->maps[MAP_DATA].start + hint + line * CACHE_LINE));
    if (hint && pages_record_at(store, hint, &record) && head_read(&record, &query->head) &&
        query->head.stamp == seen.stamp && has_digest(query))
        result = take(store, query, &record);
    if (result == SEKALI_OK && query->found == FOUND_CORRUPT)
        result = ask_lmdb(store, query, &record);
    if (result == SEKALI_OK && query->found <= FOUND_STALE && query->out)
        index_note_hit(&seen, locator, query->head.stamp, record.address, lines_of(store, &record));
    return result;
}

/* The ledger's count may lag after a power cut. */
struct log_span entries_so_far(const struct snapshot *snapshot)
{
    uint64_t last = within_region(snapshot->store->control->ledger.sequence);
    struct tree_key key;
    if (pages_last_key(snapshot, &key) && key.major > piece_key(last, 0).major)
        last = within_region(key.major);
    return (struct log_span){0, last + 1};
}

/* Lists for as long as one snapshot holds. SEKALI_MISS at the end. */
static sekali_result list_snapshot(const struct snapshot *snapshot, struct log_span *span,
                                   struct listed_entry *entries, size_t room, size_t *count)
{
    enum { PIECES_WORTH_A_SEEK = 8 };
    struct cursor cursor;
    struct record record;
    sekali_result result = pages_seek(snapshot, &cursor, piece_key(span->next, 0), &record);
    while (result == SEKALI_OK && *count < room) {
        struct listed_entry *entry = &entries[*count];
        uint64_t sequence = within_region(record.key.major);
        if (sequence >= span->end)
            return SEKALI_MISS;
        entry->is_whole = record.key.minor == 0 && head_read(&record, &entry->head);
        if (!snapshot_holds(snapshot))
            return SEKALI_OK;
        entry->head.sequence = sequence;
        entry->leaf = record.address / snapshot->store->page_size;
        *count += record.key.minor == 0;
        span->next = sequence + 1;
        result = record.key.minor < PIECES_WORTH_A_SEEK
                     ? pages_next(snapshot, &cursor, &record)
                     : pages_seek(snapshot, &cursor, piece_key(span->next, 0), &record);
    }
    return result;
}

sekali_result entries_list(const struct store *store, struct log_span *span,
                           struct listed_entry *entries, size_t room, size_t *count)
{
    *count = 0;
    while (*count < room && span->next < span->end) {
        struct snapshot snapshot;
        sekali_result result = snapshot_take(store, &snapshot);
        if (result == SEKALI_OK)
            result = list_snapshot(&snapshot, span, entries, room, count);
        if (store_has_moved(store))
            return STORE_MOVED;
        if (result == SEKALI_DAMAGED && snapshot_holds(&snapshot))
            return result;
        if (result == SEKALI_MISS && snapshot_holds(&snapshot))
            span->next = span->end;
    }
    return SEKALI_OK;
}

bool entry_was_hit(const struct store *store, const struct head *head)
{
    return head->ever_hit || index_usage(store, head->id.locator, head->stamp).ever;
}
