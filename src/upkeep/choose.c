/* Entries are removed in the order of the tree, and their queue records in a second pass, so that
 * both touch each leaf once. */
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
    return write_settle_if_needed(store);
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

/* Removes the batch's first entries, and moves the hand back to any that did not fit. */
static sekali_result remove_batch(struct store *store, struct upkeep *upkeep, size_t chosen,
                                  uint64_t *next)
{
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    sekali_prune_report before = upkeep->report;
    struct txn txn = txn_begin(store, &snapshot, memory_txn_pages(&snapshot), false);
    for (size_t i = 0; i < chosen; i++) {
        uint64_t prefix = prefix_of(upkeep->batch[i].head.digest);
        struct head head;
        if (txn_is_spent(&txn)) {
            *next = prefix;
            break;
        }
        enum fate fate = entry_find(&txn, prefix, &head) == ENTRY_WHOLE
                             ? fate_of(store, upkeep, &head)
                             : FATE_LIVE;
        if (fate == FATE_LIVE)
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

sekali_result upkeep_remove_chosen(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct upkeep *upkeep = argument;
    uint64_t next = upkeep->phase.hand.major;
    /* About what one transaction can remove. */
    size_t room = 2 * memory_txn_pages(&(struct snapshot){.store = store});
    size_t listed;
    size_t chosen = 0;
    sekali_result result = entries_list(store, &next, upkeep->batch,
                                        room < UPKEEP_BATCH ? room : UPKEEP_BATCH, &listed);
    for (size_t i = 0; result == SEKALI_OK && i < listed; i++) {
        const struct head *head = &upkeep->batch[i].head;
        if (fate_of(store, upkeep, head) == FATE_LIVE) {
            upkeep->kept_entries += is_selected(upkeep, head) && head->space != SPACE_INTERNAL;
            upkeep->kept_bytes += is_selected(upkeep, head) ? head->size : 0;
        } else if (is_dry(upkeep)) {
            note_removed(upkeep, head);
        } else {
            upkeep->batch[chosen++] = upkeep->batch[i];
        }
    }
    if (result == SEKALI_OK && chosen > 0)
        result = remove_batch(store, upkeep, chosen, &next);
    if (result != SEKALI_OK)
        return result;
    upkeep->phase.hand.major = next;
    upkeep->phase.done = (double)next / (double)region_start(REGION_DEBRIS);
    return region_of(next) == REGION_ENTRIES ? SEKALI_MISS : SEKALI_OK;
}

/* As entry_find(), but leaves LMDB's cursor in the leaf that is being swept. */
static enum presence peek(const struct snapshot *snapshot, uint64_t prefix, struct head *head)
{
    struct tree_key key = {prefix, 0};
    struct cursor cursor;
    struct record record;
    if (pages_seek(snapshot, &cursor, key, &record) != SEKALI_OK || !key_equal(record.key, key))
        return ENTRY_ABSENT;
    return head_read(&record, head) ? ENTRY_WHOLE : ENTRY_CORRUPT;
}

static bool is_confirmed(struct tree_key key, const struct head *head)
{
    struct tree_key expiry;
    if (region_of(key.major) != REGION_EXPIRY)
        return head->queue_major == key.major;
    return head_expiry_key(head, &expiry) && key_equal(expiry, key);
}

static bool is_over_its_size(const struct txn *txn, const struct upkeep *upkeep,
                             const struct head *head)
{
    return head->space == upkeep->space &&
           (upkeep->options.to_size == 0 ||
            txn_tally_now(txn, TALLY_VALUE_BYTES + head->space) > upkeep->options.to_size);
}

/* Returns whether the queue's record stays. */
static bool sweep_record(struct txn *txn, struct upkeep *upkeep, struct tree_key key)
{
    bool may_evict = upkeep->options.name_space && upkeep->options.to_size != UINT64_MAX &&
                     region_of(key.major) != REGION_EXPIRY;
    if (!may_evict && index_find(txn->store, key.minor).slot)
        return true;
    struct head head;
    enum presence presence = peek(txn->snapshot, key.minor, &head);
    bool confirmed = presence == ENTRY_WHOLE && is_confirmed(key, &head);
    bool evicts = confirmed && may_evict && is_over_its_size(txn, upkeep, &head);
    if (evicts)
        note_removed(upkeep, &head);
    if (evicts || presence == ENTRY_CORRUPT)
        entry_remove_any(txn, key.minor);
    return confirmed;
}

/* The queues are in the order of worth, so this pass also brings a namespace down to a size. */
sekali_result upkeep_sweep_queues(struct store *store, struct snapshot *snapshot,
                                  struct upkeep *upkeep)
{
    struct cursor cursor;
    struct record record;
    if (region_of(upkeep->phase.hand.major) < REGION_EXPIRY)
        upkeep->phase.hand = (struct tree_key){region_start(REGION_EXPIRY), 0};
    sekali_result found = pages_seek(snapshot, &cursor, upkeep->phase.hand, &record);
    struct txn txn = txn_begin(store, snapshot, memory_txn_pages(snapshot), false);
    const unsigned char *changed_leaf = NULL;
    for (size_t i = 0; found == SEKALI_OK && i < UPKEEP_BATCH && !txn_is_spent(&txn); i++) {
        if (region_of(record.key.major) > REGION_PROVEN) {
            found = SEKALI_MISS;
            break;
        }
        if (!sweep_record(&txn, upkeep, record.key)) {
            txn_delete(&txn, record.key, cursor.leaf == changed_leaf ? NEARBY : FAR);
            changed_leaf = cursor.leaf;
        }
        upkeep->phase.units++;
        found = pages_next(snapshot, &cursor, &record);
    }
    upkeep->phase.hand = record.key;
    /* About half of a tree's records are in the queues. */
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
