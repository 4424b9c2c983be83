/* Entries are removed in the order of the log, and their names and places in the queues in a second
 * pass, so that both touch each leaf once. */
#include "upkeep/upkeep.h"

#include "entries/remove.h"
#include "store/counters.h"
#include "store/gate.h"
#include "store/markers.h"
#include "store/memory.h"

static bool is_dry(const struct upkeep *upkeep)
{
    return upkeep->options.flags & SEKALI_PRUNE_DRY_RUN;
}

static bool is_selected(const struct upkeep *upkeep, const struct head *head)
{
    return !upkeep->options.name_space || head->space == upkeep->space;
}

static void note_removed(struct upkeep *upkeep, const struct head *head)
{
    if (head->space != SPACE_INTERNAL) {
        upkeep->report.entries++;
        upkeep->report.value_bytes += head->size;
    }
}

static void keep(struct upkeep *upkeep, uint64_t sequence)
{
    upkeep->kept[sequence % KEPT_BITS / 64] |= UINT64_C(1) << sequence % 64;
}

sekali_result upkeep_survey(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct upkeep *upkeep = argument;
    upkeep->space =
        upkeep->options.name_space ? namespace_find(store, upkeep->options.name_space) : 0;
    /* Pooled namespaces cannot be told apart, so it must not claim to have pruned one. */
    char pooled[SPACE_NAME_SIZE];
    if (upkeep->space == SPACES && namespace_name(store, SPACE_POOLED, pooled))
        return SEKALI_INVALID;
    upkeep->report.size_before = upkeep->report.size_after = store_size(store);
    upkeep->report.markers = markers_reap(store, is_dry(upkeep));
    struct snapshot snapshot;
    sekali_result result = write_settle_if_needed(store);
    if (result == SEKALI_OK && (result = snapshot_take(store, &snapshot)) == SEKALI_OK)
        upkeep->span = entries_so_far(&snapshot);
    return result;
}

/* Under the gate no put is halfway, but for an upload, whose head may come after the scan. */
sekali_result upkeep_fix_span(struct store *store, struct snapshot *snapshot, struct upkeep *upkeep)
{
    upkeep->generation = store->generation;
    upkeep->span = entries_so_far(snapshot);
    if (gate_is_held(store, &store->control->upload_gate))
        keep(upkeep, store->control->ledger.upload.minor);
    return SEKALI_OK;
}

sekali_result upkeep_discard_everything(struct store *store, struct snapshot *snapshot,
                                        struct upkeep *upkeep)
{
    (void)snapshot;
    sekali_prune_report report = upkeep->report;
    for (unsigned space = 0; space < SPACE_INTERNAL; space++) {
        report.entries += store->control->ledger.tallies[TALLY_ENTRIES + space];
        report.value_bytes += store->control->ledger.tallies[TALLY_VALUE_BYTES + space];
    }
    sekali_result result = write_start_afresh(store);
    if (store_has_moved(store))
        upkeep->report = report;
    return result;
}

/* FATE_LIVE for one that stays. */
static enum fate fate_of(const struct store *store, const struct upkeep *upkeep,
                         const struct head *head)
{
    const sekali_prune_options *options = &upkeep->options;
    bool by_age = options->older_than_ms != SEKALI_FOREVER;
    bool by_use = options->flags & SEKALI_PRUNE_NEVER_HIT;
    if (!is_selected(upkeep, head))
        return FATE_LIVE;
    int64_t age_ms = by_age || head->ttl_ms != TTL_NONE ? head_age_ms(head, CLOCK_REALTIME) : 0;
    if (age_ms >= head_lifetime_ms(head))
        return FATE_EXPIRED;
    bool chosen = (by_age || by_use) && (!by_age || age_ms >= options->older_than_ms) &&
                  (!by_use || !entry_was_hit(store, head));
    return chosen || options->flags & SEKALI_PRUNE_ALL ? FATE_OTHER : FATE_LIVE;
}

/* Removes the batch's first entries, and moves the span back to any that did not fit. */
static sekali_result remove_batch(struct store *store, struct upkeep *upkeep, size_t chosen,
                                  struct log_span *span)
{
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    sekali_prune_report before = upkeep->report;
    struct txn txn = txn_begin(store, &snapshot, memory_txn_pages(&snapshot), false);
    for (size_t i = 0; i < chosen; i++) {
        uint64_t sequence = upkeep->batch[i].head.sequence;
        struct head head;
        if (txn_is_spent(&txn)) {
            span->next = sequence;
            break;
        }
        enum presence presence = entry_find(&txn, sequence, &head);
        if (presence == ENTRY_CORRUPT)
            entry_remove_corrupt(&txn, sequence);
        enum fate fate = presence == ENTRY_WHOLE ? fate_of(store, upkeep, &head) : FATE_EMPTY;
        if (fate == FATE_LIVE)
            keep(upkeep, sequence);
        if (fate == FATE_LIVE || fate == FATE_EMPTY)
            continue;
        bool same_leaf = i > 0 && upkeep->batch[i].leaf == upkeep->batch[i - 1].leaf;
        entry_remove(&txn, &head, fate, same_leaf ? NEARBY : FAR);
        note_removed(upkeep, &head);
        if (fate == FATE_EXPIRED)
            count(store, head.space, SEKALI_EXPIRATIONS);
    }
    result = txn_commit(&txn);
    gate_give_way(&store->control->write_gate);
    if (result != SEKALI_OK)
        upkeep->report = before;
    return result;
}

/* Moves the entries that go to the front of the batch, and returns how many. */
static size_t choose(const struct store *store, struct upkeep *upkeep, size_t listed)
{
    size_t chosen = 0;
    for (size_t i = 0; i < listed; i++) {
        const struct listed_entry *entry = &upkeep->batch[i];
        const struct head *head = &entry->head;
        upkeep->oldest = upkeep->oldest ? upkeep->oldest : head->sequence;
        if (entry->is_whole && fate_of(store, upkeep, head) == FATE_LIVE) {
            keep(upkeep, head->sequence);
            upkeep->kept_entries += is_selected(upkeep, head) && head->space != SPACE_INTERNAL;
            upkeep->kept_bytes += is_selected(upkeep, head) ? head->size : 0;
        } else if (!is_dry(upkeep)) {
            upkeep->batch[chosen++] = *entry;
        } else if (entry->is_whole) {
            note_removed(upkeep, head);
        }
    }
    return chosen;
}

sekali_result upkeep_remove_chosen(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct upkeep *upkeep = argument;
    struct log_span span = upkeep->span;
    /* About what one transaction can remove. */
    size_t room = 2 * memory_txn_pages(&(struct snapshot){.store = store});
    size_t listed;
    sekali_result result = entries_list(store, &span, upkeep->batch,
                                        room < UPKEEP_BATCH ? room : UPKEEP_BATCH, &listed);
    size_t chosen = result == SEKALI_OK ? choose(store, upkeep, listed) : 0;
    if (chosen > 0)
        result = remove_batch(store, upkeep, chosen, &span);
    if (result != SEKALI_OK)
        return result;
    upkeep->span = span;
    upkeep->phase.done =
        (double)(span.next - upkeep->oldest) / (double)(span.end - upkeep->oldest + 1);
    return span.next < span.end ? SEKALI_MISS : SEKALI_OK;
}

/* A sequence number is used once, so an unset bit is final. A set one may be another's. */
static bool is_stored(const struct snapshot *snapshot, const struct upkeep *upkeep,
                      uint64_t sequence)
{
    struct record record;
    if (sequence >= upkeep->span.end || snapshot->store->generation != upkeep->generation)
        return true;
    bool kept = upkeep->kept[sequence % KEPT_BITS / 64] >> sequence % 64 & 1;
    bool is_exact = sequence >= upkeep->oldest && upkeep->span.end - upkeep->oldest <= KEPT_BITS;
    if (!kept || is_exact)
        return kept;
    return entry_peek(snapshot, sequence, &record) != SEKALI_MISS;
}

static bool is_over_its_size(const struct txn *txn, const struct upkeep *upkeep)
{
    return upkeep->options.name_space && upkeep->space < SPACES &&
           txn_tally_now(txn, TALLY_VALUE_BYTES + upkeep->space) > upkeep->options.to_size;
}

/* The queues are in the order of worth, so the sweep also brings a namespace down to a size. */
static void evict_if_over(struct txn *txn, struct upkeep *upkeep, struct tree_key key)
{
    struct head head;
    enum region region = region_of(key.major);
    if ((region != REGION_PROBATION && region != REGION_PROVEN) || !is_over_its_size(txn, upkeep) ||
        entry_find(txn, key.minor, &head) != ENTRY_WHOLE || head.space != upkeep->space)
        return;
    note_removed(upkeep, &head);
    entry_remove(txn, &head, FATE_EVICTED, FAR);
    entry_unlist(txn, &head, REGION_LOG);
}

sekali_result upkeep_sweep(struct store *store, struct snapshot *snapshot, struct upkeep *upkeep)
{
    enum { RECORDS_AT_A_TIME = 2048 };
    struct cursor cursor;
    struct record record;
    sekali_result found = pages_seek(snapshot, &cursor, upkeep->phase.hand, &record);
    struct txn txn = txn_begin(store, snapshot, memory_txn_pages(snapshot), false);
    const unsigned char *changed_leaf = NULL;
    for (size_t i = 0; found == SEKALI_OK && i < RECORDS_AT_A_TIME && !txn_is_spent(&txn); i++) {
        enum region region = region_of(record.key.major);
        if (region == REGION_LOG) {
            found = SEKALI_MISS;
            break;
        }
        if (region == REGION_DEBRIS || region == REGION_JOURNAL ||
            is_stored(snapshot, upkeep, record.key.minor)) {
            evict_if_over(&txn, upkeep, record.key);
        } else {
            txn_delete(&txn, record.key, cursor.leaf == changed_leaf ? NEARBY : FAR);
            changed_leaf = cursor.leaf;
        }
        upkeep->phase.units++;
        found = pages_next(snapshot, &cursor, &record);
    }
    upkeep->phase.hand = record.key;
    /* About half of the tree's records are of the kinds that it sweeps. */
    double swept = (double)upkeep->phase.units;
    upkeep->phase.done = swept / (swept + (double)snapshot->records / 2 + 1);
    sekali_result result = txn_commit(&txn);
    if (result != SEKALI_OK || found == SEKALI_DAMAGED)
        return result != SEKALI_OK ? result : found;
    return found == SEKALI_OK ? SEKALI_MISS : SEKALI_OK;
}

/* Takes the entries that stay to be alike. */
sekali_result upkeep_estimate_shrinking(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct upkeep *upkeep = argument;
    struct snapshot snapshot;
    sekali_result result = snapshot_take(store, &snapshot);
    if (result != SEKALI_OK || upkeep->kept_entries == 0)
        return result;
    double size = (double)upkeep->kept_bytes;
    double goal = (double)upkeep->options.to_size;
    if (!upkeep->options.name_space) {
        double pages = (double)snapshot.used_pages * store->page_size;
        goal -= (double)memory_compact_size(&snapshot) - pages;
        size = pages * (double)upkeep->kept_entries /
               (double)(upkeep->kept_entries + upkeep->report.entries);
    }
    double share = goal <= 0 ? 1 : size > goal ? 1 - goal / size : 0;
    upkeep->report.entries += (uint64_t)(share * (double)upkeep->kept_entries);
    upkeep->report.value_bytes += (uint64_t)(share * (double)upkeep->kept_bytes);
    return SEKALI_OK;
}
