#include "entries/clean.h"

#include "entries/remove.h"
#include "entries/value_files.h"
#include "entries/worth.h"
#include "store/counters.h"
#include "store/log.h"

enum {
    BATCH_ENTRIES = 64,
    GUESSED_ENTRIES = 6,
    BATCH_DIVISOR = 512,
    LEAST_BATCH_BYTES = 16 * 1024,
    MOST_BATCH_BYTES = 128 * 1024,
    LARGEST_ENTRY_BYTES = sizeof(struct head) + LARGEST_IN_LOG,

    ENTRY_WORK = 256,
    BATCH_WORK = 2048,

    /* Those who wait for a result get it however short its TTL, if they wake within this time. */
    WAITERS_GRACE_MS = 250,

    LARGE_DIVISOR = 8,
    LIKE_WORTH_LEVELS = 8,
    MOST_SPARED_TIMES = 3,

    EXPIRY_ENTRIES = 16,
    BYTES_AN_EXPIRY_STEP = 4096,
    MOST_EXPIRY_STEPS = 256,
    PUTS_AN_EXPIRY_STEP = 2,
};
_Static_assert(MOST_BATCH_BYTES + LARGEST_ENTRY_BYTES <= LARGEST_APPEND_BYTES, "a batch fits");

static uint64_t span_bytes(const struct store *store)
{
    return min_u64(max_u64(store->max_size / BATCH_DIVISOR, LEAST_BATCH_BYTES), MOST_BATCH_BYTES);
}

uint64_t clean_batch_bytes(const struct store *store)
{
    return span_bytes(store) + LARGEST_ENTRY_BYTES;
}

static bool is_expired(const struct head *head)
{
    return head->ttl_ms != TTL_NONE && head_has_reached(head, head_lifetime_ms(head)) &&
           (!head->is_computed || head_has_reached(head, WAITERS_GRACE_MS));
}

/* Returns whether the entry was of no more use. */
static bool remove_if_over(struct writer *writer, const struct entry *entry)
{
    bool is_void = entry_is_void(writer->store, entry);
    if (!is_void && !is_expired(&entry->head))
        return false;
    if (entry_remove(writer, entry, is_void ? GHOST_OTHER : GHOST_EXPIRED) && !is_void)
        count(writer->store, entry->head.space, SEKALI_EXPIRATIONS);
    return true;
}

struct batch {
    struct writer *writer;
    struct cleaning *cleaning;
    struct threshold threshold;
    uint64_t end; /* the position after its last entry */
    size_t count;
    size_t survivors; /* they are moved to the front */
    uint64_t survivor_bytes;
    struct entry entries[BATCH_ENTRIES];
};

/* After damage, the next whole head is found by trying each position. */
static void read_batch(struct batch *batch)
{
    const struct store *store = batch->writer->store;
    uint64_t buckets = index_shape(store).count;
    uint64_t position = log_start(store) / POSITION_ALIGNMENT * POSITION_ALIGNMENT;
    uint64_t last = log_end(store);
    uint64_t end = min_u64(last, position + span_bytes(store));
    for (batch->count = 0; position < end && batch->count < BATCH_ENTRIES;) {
        struct entry *entry = &batch->entries[batch->count];
        entry->position = position;
        if (head_read(store, position, &entry->head)) {
            index_prefetch(store->control->buckets, buckets, entry->head.id.locator);
            position += head_log_bytes(&entry->head);
            /* Neighbours are often alike in size. */
            uint64_t guess = position + GUESSED_ENTRIES * head_log_bytes(&entry->head);
            if (guess < last)
                log_prefetch(store, guess, 2 * CACHE_LINE);
            batch->count++;
        } else {
            position += POSITION_ALIGNMENT;
            batch->cleaning->work += ENTRY_WORK;
        }
        position = log_skip_gap(store, position);
    }
    batch->end = min_u64(position, last);
}

static bool find_slot(const struct store *store, struct entry *entry)
{
    struct probe probe = index_probe(store, entry->head.id.locator, index_shape(store).count);
    while (index_next(&probe, &entry->slot)) {
        if (slot_is_live(entry->slot.word) &&
            slot_position(store, entry->slot.word) == entry->position)
            return true;
    }
    return false;
}

/* Large values that are asked for in turn, and do not all fit, would each be evicted just before
 * their turn. So room for one is made from the second oldest that has had no hit, once. */
static bool judge_large(const struct store *store, struct cleaning *cleaning, struct head *head,
                        unsigned level, bool stays)
{
    if (cleaning->spared_version == head->version)
        return stays || ++cleaning->spared_times < MOST_SPARED_TIMES;
    if (cleaning->spared_version)
        return stays && level > cleaning->spared_level + LIKE_WORTH_LEVELS;
    if (!cleaning->oldest_version)
        cleaning->oldest_version = head->version;
    if (stays || head->was_spared || cleaning->oldest_version != head->version ||
        store->control->ledger.value_file_bytes < head->size + head->size / 2)
        return stays;
    head->was_spared = true;
    cleaning->spared_version = head->version;
    cleaning->spared_level = level;
    return true;
}

static bool is_worthy(struct batch *batch, struct head *head, bool was_hit_lately)
{
    const struct store *store = batch->writer->store;
    struct cleaning *cleaning = batch->cleaning;
    unsigned level = worth_level(head);
    bool stays = false;
    worth_note(store, head, level);
    if (level > 0) {
        if (batch->threshold.level == 0 || head_has_file(head))
            batch->threshold = worth_threshold(store, cleaning->store_bytes);
        stays = worth_passes(batch->threshold, head, level);
        worth_age(head, was_hit_lately);
    }
    if (cleaning->is_for_large && !head->was_hit && head->size > store->max_size / LARGE_DIVISOR)
        return judge_large(store, cleaning, head, level, stays);
    return stays;
}

/* Brings the head up to date for its next place. */
static bool stays(struct batch *batch, struct entry *entry)
{
    struct head *head = &entry->head;
    bool was_hit_lately = slot_hits(entry->slot.word) > 0;
    head->uses = entry_uses(entry);
    head->was_hit = entry_was_hit(entry);
    head->idle_laps = was_hit_lately ? 0 : head->idle_laps;
    entry->slot.word &= ~(uint64_t)MOST_HITS;
    enum keep keep = head->is_pinned ? KEEP_ALL : batch->cleaning->keep;
    return keep == KEEP_WORTHY ? is_worthy(batch, head, was_hit_lately) : keep == KEEP_ALL;
}

static void evict(struct batch *batch, const struct entry *entry)
{
    if (!entry_remove(batch->writer, entry, GHOST_EVICTED))
        return;
    count(batch->writer->store, entry->head.space, SEKALI_EVICTIONS);
    if (entry->head.space != SPACE_INTERNAL) {
        batch->cleaning->evicted_entries++;
        batch->cleaning->evicted_bytes += entry->head.size;
    }
}

/* Returns whether the entry is to be moved. */
static bool keep_or_remove(struct batch *batch, struct entry *entry)
{
    const struct store *store = batch->writer->store;
    const struct head *head = &entry->head;
    if (!find_slot(store, entry)) {
        /* A cleaner that was killed can leave two copies, of which one is live. */
        if (head_has_file(head) && !entry_is_live(store, head->id.locator, head->version))
            value_file_remove(batch->writer, head);
        return false;
    }
    if (remove_if_over(batch->writer, entry))
        return false;
    if (stays(batch, entry))
        return true;
    evict(batch, entry);
    return false;
}

/* It ends at a file that goes, since that may be room enough. */
static void choose_survivors(struct batch *batch)
{
    const struct ledger *ledger = &batch->writer->store->control->ledger;
    uint64_t file_bytes = ledger->value_file_bytes;
    for (size_t i = 0; i < batch->count; i++) {
        struct entry *entry = &batch->entries[i];
        if (load_relaxed(&ledger->value_file_bytes) != file_bytes) {
            batch->end = entry->position;
            return;
        }
        batch->cleaning->work += ENTRY_WORK;
        if (keep_or_remove(batch, entry)) {
            batch->survivor_bytes += head_log_bytes(&entry->head);
            batch->entries[batch->survivors++] = *entry;
        }
    }
}

/* An entry that is deleted meanwhile has no slot to point at its new place. */
static sekali_result move_survivors(struct batch *batch)
{
    const struct store *store = batch->writer->store;
    struct append append;
    log_begin(&append, batch->writer, batch->survivor_bytes, batch->cleaning->allowance);
    for (struct entry *entry = batch->entries; entry < batch->entries + batch->survivors; entry++) {
        uint64_t rest = entry->position + sizeof entry->head;
        entry->position = append.position;
        entry->head.check = head_check(store, &entry->head, entry->position);
        log_add(&append, &entry->head, sizeof entry->head);
        log_add_again(&append, rest, head_log_bytes(&entry->head) - sizeof entry->head);
    }
    sekali_result result = log_commit(&append);
    for (struct entry *entry = batch->entries; entry < batch->entries + batch->survivors; entry++) {
        if (result == SEKALI_OK)
            slot_publish(entry->slot, entry->position, head_log_bytes(&entry->head));
        else if (result == SEKALI_NO_ROOM)
            evict(batch, entry);
    }
    batch->cleaning->work += BATCH_WORK + batch->survivor_bytes;
    /* The slots must reach a disk before the old places are given up. */
    return result == SEKALI_OK ? writer_sync(batch->writer)
                               : (result == SEKALI_NO_ROOM ? SEKALI_OK : result);
}

sekali_result clean_batch(struct writer *writer, struct cleaning *cleaning)
{
    struct batch batch;
    batch.writer = writer;
    batch.cleaning = cleaning;
    batch.threshold = (struct threshold){0};
    batch.survivors = batch.survivor_bytes = 0;
    worth_follow_laps(writer->store);
    read_batch(&batch);
    choose_survivors(&batch);
    sekali_result result = batch.survivors > 0 ? move_survivors(&batch) : SEKALI_OK;
    return result == SEKALI_OK ? log_trim(writer, batch.end) : result;
}

static void lower(_Atomic int64_t *time_ms, int64_t to_ms)
{
    int64_t known_ms = load_relaxed(time_ms);
    if (known_ms == 0 || to_ms < known_ms)
        store_relaxed(time_ms, to_ms);
}

void clean_expect_expiry(const struct store *store, const struct head *head)
{
    struct ledger *ledger = &store->control->ledger;
    int64_t lifetime_ms = head_lifetime_ms(head);
    if (lifetime_ms == SEKALI_FOREVER)
        return;
    lower(&ledger->first_expiry_ms, (int64_t)head->created_ms + lifetime_ms);
    lower(&ledger->next_first_expiry_ms, (int64_t)head->created_ms + lifetime_ms);
}

static sekali_result take_expiry_step(struct writer *writer)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    struct listed_entry entries[EXPIRY_ENTRIES];
    size_t count;
    sekali_result result =
        entries_list(store, &ledger->expiry_bucket, entries, EXPIRY_ENTRIES, &count);
    for (size_t i = 0; result == SEKALI_OK && i < count; i++) {
        if (!entries[i].is_corrupt && !remove_if_over(writer, &entries[i].entry))
            clean_expect_expiry(store, &entries[i].entry.head);
    }
    if (ledger->expiry_bucket >= index_shape(store).count) {
        ledger->first_expiry_ms = ledger->next_first_expiry_ms;
        ledger->next_first_expiry_ms = 0;
        ledger->expiry_bucket = 0;
    }
    return result;
}

sekali_result clean_expired(struct writer *writer, uint64_t written_bytes)
{
    const struct ledger *ledger = &writer->store->control->ledger;
    if (ledger->first_expiry_ms == 0)
        return SEKALI_OK;
    int64_t now_ms = clock_ms(CLOCK_REALTIME);
    uint64_t steps = min_u64(written_bytes / BYTES_AN_EXPIRY_STEP, MOST_EXPIRY_STEPS) +
                     (load_relaxed(&ledger->stored) % PUTS_AN_EXPIRY_STEP == 0);
    sekali_result result = SEKALI_OK;
    for (; result == SEKALI_OK && steps > 0 && ledger->first_expiry_ms != 0 &&
           ledger->first_expiry_ms <= now_ms && writer->unlinked_fd <= 0;
         steps--)
        result = take_expiry_step(writer);
    return result;
}
