/* Pruning and resizing: phases of short steps, each of which leaves a valid store.
 *
 * Entries are removed in the order of the tree and their queue records in a second pass, so both
 * touch each leaf once. A step gives SEKALI_MISS while its phase has more to do. */
#include "entries/evict.h"
#include "entries/read.h"
#include "entries/repack.h"
#include "entries/write.h"
#include "handle.h"
#include "store/counters.h"
#include "store/files.h"
#include "store/gate.h"
#include "store/memory.h"
#include "store/writer.h"
#include "system/host.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BATCH = 512
};

struct prune {
    sekali_prune_options options;
    sekali_prune_report report;
    unsigned space; /* SPACES if the namespace has none */
    uint64_t new_limit;

    sekali_result (*locked_step)(struct store *store, struct snapshot *snapshot,
                                 struct prune *prune);
    struct tree_key hand;
    double phase_done;
    uint64_t units_done;
    uint64_t horizon_txn;
    uint64_t kept_entries;
    uint64_t kept_bytes;
    struct listed_entry batch[BATCH];
};

static bool is_dry(const struct prune *prune)
{
    return prune->options.flags & SEKALI_PRUNE_DRY_RUN;
}

static bool is_selected(const struct prune *prune, const struct head *head)
{
    return !prune->options.name_space || head->space == prune->space;
}

static void note_removed(struct prune *prune, const struct head *head)
{
    if (head->space != SPACE_INTERNAL) {
        prune->report.entries++;
        prune->report.value_bytes += head->size;
    }
}

static sekali_result survey(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct prune *prune = argument;
    prune->space = prune->options.name_space ? namespace_find(store, prune->options.name_space) : 0;
    prune->report.size_before = prune->report.size_after = store_size(store);
    prune->report.markers = markers_reap(store, is_dry(prune));
    return write_settle_reboot(store);
}

static sekali_result run_locked(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct prune *prune = argument;
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    result = prune->locked_step(store, &snapshot, prune);
    gate_give_way(&store->control->write_gate);
    /* A step that moves the store has finished, and must not be run again. */
    return result == STORE_MOVED && store_has_moved(store) ? SEKALI_OK : result;
}

static sekali_result discard_everything(struct store *store, struct snapshot *snapshot,
                                        struct prune *prune)
{
    (void)snapshot;
    sekali_prune_report report = prune->report;
    for (unsigned space = 0; space < SPACE_INTERNAL; space++) {
        report.entries += store->control->ledger.tallies[TALLY_ENTRIES + space];
        report.value_bytes += store->control->ledger.tallies[TALLY_VALUE_BYTES + space];
    }
    sekali_result result = write_start_afresh(store);
    if (store_has_moved(store))
        prune->report = report;
    return result;
}

/* FATE_LIVE for one that stays. */
static enum fate fate_of(const struct store *store, const struct prune *prune,
                         const struct head *head)
{
    const sekali_prune_options *options = &prune->options;
    bool by_age = options->older_than_ms != SEKALI_FOREVER;
    bool by_use = options->flags & SEKALI_PRUNE_NEVER_HIT;
    if (!is_selected(prune, head))
        return FATE_LIVE;
    int64_t age_ms = by_age || head->ttl_ms != TTL_NONE ? head_age_ms(head, CLOCK_REALTIME) : 0;
    if (age_ms >= head_lifetime_ms(head))
        return FATE_EXPIRED;
    bool chosen = (by_age || by_use) && (!by_age || age_ms >= options->older_than_ms) &&
                  (!by_use || !entry_was_hit(store, head));
    return chosen || options->flags & SEKALI_PRUNE_ALL ? FATE_OTHER : FATE_LIVE;
}

/* Removes the batch's first entries, and moves the hand back to any that did not fit. */
static sekali_result remove_batch(struct store *store, struct prune *prune, size_t chosen,
                                  uint64_t *next)
{
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    sekali_prune_report before = prune->report;
    struct txn txn = txn_begin(store, &snapshot, memory_txn_pages(&snapshot), false);
    for (size_t i = 0; i < chosen; i++) {
        uint64_t prefix = prefix_of(prune->batch[i].head.digest);
        struct head head;
        if (txn_is_spent(&txn)) {
            *next = prefix;
            break;
        }
        enum fate fate = entry_find(&txn, prefix, &head) == ENTRY_WHOLE
                             ? fate_of(store, prune, &head)
                             : FATE_LIVE;
        if (fate == FATE_LIVE)
            continue;
        bool same_leaf = i > 0 && prune->batch[i].leaf == prune->batch[i - 1].leaf;
        entry_remove(&txn, &head, fate, same_leaf ? NEARBY : FAR);
        note_removed(prune, &head);
        if (fate == FATE_EXPIRED)
            count(store, head.space, SEKALI_EXPIRATIONS);
    }
    result = txn_commit(&txn);
    gate_give_way(&store->control->write_gate);
    if (result != SEKALI_OK)
        prune->report = before;
    return result;
}

static sekali_result remove_chosen(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct prune *prune = argument;
    uint64_t next = prune->hand.major;
    /* About what one transaction can remove. */
    size_t room = 2 * memory_txn_pages(&(struct snapshot){.store = store});
    size_t listed;
    size_t chosen = 0;
    sekali_result result =
        entries_list(store, &next, prune->batch, room < BATCH ? room : BATCH, &listed);
    for (size_t i = 0; result == SEKALI_OK && i < listed; i++) {
        const struct head *head = &prune->batch[i].head;
        if (fate_of(store, prune, head) == FATE_LIVE) {
            prune->kept_entries += is_selected(prune, head) && head->space != SPACE_INTERNAL;
            prune->kept_bytes += is_selected(prune, head) ? head->size : 0;
        } else if (is_dry(prune)) {
            note_removed(prune, head);
        } else {
            prune->batch[chosen++] = prune->batch[i];
        }
    }
    if (result == SEKALI_OK && chosen > 0)
        result = remove_batch(store, prune, chosen, &next);
    if (result != SEKALI_OK)
        return result;
    prune->hand.major = next;
    prune->phase_done = (double)next / (double)region_start(REGION_DEBRIS);
    return region_of(next) == REGION_ENTRIES ? SEKALI_MISS : SEKALI_OK;
}

static sekali_result clear_debris(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    return entries_clear_debris(store);
}

/* A new file is quicker than tidying an empty one, and has no holes to slow its writers. */
static sekali_result renew_if_empty(struct store *store, struct snapshot *snapshot,
                                    struct prune *prune)
{
    enum {
        WORTH_RENEWING_PAGES = 256
    };
    struct cursor cursor;
    struct record record;
    (void)prune;
    sekali_result result = pages_seek(snapshot, &cursor, (struct tree_key){0}, &record);
    bool empty = result == SEKALI_MISS ||
                 (result == SEKALI_OK && region_of(record.key.major) != REGION_ENTRIES);
    if (empty && snapshot->page_count > WORTH_RENEWING_PAGES)
        return write_start_afresh(store);
    return SEKALI_OK;
}

static bool is_confirmed(struct tree_key key, const struct head *head)
{
    struct tree_key expiry;
    if (region_of(key.major) != REGION_EXPIRY)
        return head->queue_major == key.major;
    return head_expiry_key(head, &expiry) && key_equal(expiry, key);
}

static bool is_over_its_size(const struct txn *txn, const struct prune *prune,
                             const struct head *head)
{
    return prune->options.name_space && head->space == prune->space &&
           (prune->options.to_size == 0 ||
            txn_tally_now(txn, TALLY_VALUE_BYTES + head->space) > prune->options.to_size);
}

/* The queues are in the order of worth, so this pass also brings a namespace down to a size. */
static sekali_result sweep_queues(struct store *store, struct snapshot *snapshot,
                                  struct prune *prune)
{
    struct cursor cursor;
    struct record record;
    if (region_of(prune->hand.major) < REGION_EXPIRY)
        prune->hand = (struct tree_key){region_start(REGION_EXPIRY), 0};
    sekali_result found = pages_seek(snapshot, &cursor, prune->hand, &record);
    struct txn txn = txn_begin(store, snapshot, memory_txn_pages(snapshot), false);
    const unsigned char *changed_leaf = NULL;
    for (size_t i = 0; found == SEKALI_OK && i < BATCH && !txn_is_spent(&txn); i++) {
        struct head head;
        enum presence presence = entry_find(&txn, record.key.minor, &head);
        bool confirmed = presence == ENTRY_WHOLE && is_confirmed(record.key, &head);
        bool evicts = confirmed && region_of(record.key.major) != REGION_EXPIRY &&
                      is_over_its_size(&txn, prune, &head);
        if (evicts)
            note_removed(prune, &head);
        if (evicts || presence == ENTRY_CORRUPT)
            entry_remove_any(&txn, record.key.minor);
        if (!confirmed) {
            txn_delete(&txn, record.key, cursor.leaf == changed_leaf ? NEARBY : FAR);
            changed_leaf = cursor.leaf;
        }
        prune->units_done++;
        found = pages_next(snapshot, &cursor, &record);
    }
    prune->hand = record.key;
    prune->phase_done =
        (double)prune->units_done / (double)(prune->units_done + snapshot->records / 2 + 1);
    sekali_result result = txn_commit(&txn);
    if (result != SEKALI_OK || found == SEKALI_DAMAGED)
        return result != SEKALI_OK ? result : found;
    return found == SEKALI_OK ? SEKALI_MISS : SEKALI_OK;
}

static sekali_result repack(struct store *store, struct snapshot *snapshot, struct prune *prune)
{
    sekali_result result = repack_step(store, snapshot, &prune->hand, REPACK_SWEEP);
    prune->phase_done = (double)prune->hand.major / (double)region_start(REGION_DEBRIS);
    return result != SEKALI_OK || key_equal(prune->hand, (struct tree_key){0}) ? result
                                                                               : SEKALI_MISS;
}

static uint64_t excess_pages(const struct snapshot *snapshot, const struct prune *prune)
{
    const struct store *store = snapshot->store;
    if (prune->new_limit) {
        uint64_t budget = memory_budget_pages(store);
        return snapshot->used_pages > budget ? snapshot->used_pages - budget : 0;
    }
    uint64_t size = memory_compact_size(snapshot);
    uint64_t goal = prune->options.name_space ? UINT64_MAX : prune->options.to_size;
    return size > goal ? (size - goal) / store->page_size + 1 : 0;
}

static sekali_result shrink(struct store *store, struct snapshot *snapshot, struct prune *prune)
{
    if (index_shrink(store))
        return SEKALI_MISS;
    uint64_t excess = excess_pages(snapshot, prune);
    if (excess == 0)
        return SEKALI_OK;
    prune->units_done = excess > prune->units_done ? excess : prune->units_done;
    prune->phase_done = 1 - (double)excess / (double)prune->units_done;
    struct harvest harvest = {0};
    sekali_result result = evict_round(store, snapshot, excess, false, &harvest);
    if (result != SEKALI_OK)
        return result;
    prune->report.entries += harvest.entries;
    prune->report.value_bytes += harvest.value_bytes;
    return harvest.exhausted ? SEKALI_OK : SEKALI_MISS;
}

/* What the last transaction freed can be given back only after one more. */
static sekali_result pass_a_transaction(struct store *store, struct snapshot *snapshot)
{
    enum {
        PAGES = 16
    };
    struct tree_key scratch = debris_key(region_start(REGION_DEBRIS), 0);
    struct txn txn = txn_begin(store, snapshot, PAGES, false);
    txn_put(&txn, scratch, 0, FAR);
    txn_delete(&txn, scratch, NEARBY);
    return txn_commit(&txn);
}

static sekali_result give_back(struct store *store, struct snapshot *snapshot, struct prune *prune)
{
    struct ledger *ledger = &store->control->ledger;
    if (prune->horizon_txn == 0) {
        if (!ledger->discarded_id)
            files_sweep_data(store->location, store->data_id);
        sekali_result result = snapshot->txn > 0 ? pass_a_transaction(store, snapshot) : SEKALI_OK;
        if (result == SEKALI_DAMAGED)
            return result;
        prune->horizon_txn = snapshot->txn + 1;
        ledger->punched_txn = 0;
    }
    /* The horizon ends the phase although other writers keep freeing pages. */
    bool more = memory_give_back(store, snapshot) && ledger->punched_txn < prune->horizon_txn;
    uint64_t size = store_size(store);
    uint64_t spare = size - memory_compact_size(snapshot);
    prune->units_done = prune->units_done ? prune->units_done : spare;
    prune->phase_done =
        spare < prune->units_done ? 1 - (double)spare / (double)prune->units_done : 0;
    prune->report.size_after = size;
    return more ? SEKALI_MISS : SEKALI_OK;
}

static sekali_result set_limit(struct store *store, struct snapshot *snapshot, struct prune *prune)
{
    (void)snapshot;
    struct identity *identity = &store->control->identity;
    if (prune->new_limit > unseal(identity->map_size)) {
        struct stat status;
        int fd = writer_descriptor(store, &status);
        if (fd < 0 || !host_allows_file_size(prune->new_limit) ||
            ftruncate(fd, (off_t)prune->new_limit) != 0 || fsync(fd) != 0)
            return result_of_errno(errno);
        identity->map_size = seal(prune->new_limit);
    }
    identity->max_size = seal(prune->new_limit);
    store_sync_identity(store);
    return SEKALI_OK;
}

struct phase {
    handle_step *step;
    sekali_result (*locked_step)(struct store *store, struct snapshot *snapshot,
                                 struct prune *prune);
    double ends_at; /* share of the whole, for the progress callback */
};

static sekali_result run_phases(sekali *cache, struct prune *prune, const struct phase *phase)
{
    const sekali_prune_options *options = &prune->options;
    for (double begins_at = 0; phase->step; begins_at = phase++->ends_at) {
        prune->locked_step = phase->locked_step;
        prune->hand = (struct tree_key){0};
        prune->phase_done = 0;
        prune->units_done = 0;
        for (sekali_result result = SEKALI_MISS; result != SEKALI_OK;) {
            result = handle_run_writer(cache, phase->step, prune);
            if (result != SEKALI_OK && result != SEKALI_MISS)
                return result;
            double share = result == SEKALI_OK || prune->phase_done > 1 ? 1 : prune->phase_done;
            if (options->progress &&
                options->progress(options->context,
                                  begins_at + share * (phase->ends_at - begins_at)) != 0)
                return SEKALI_INTERRUPTED;
        }
    }
    return SEKALI_OK;
}

/* Takes the entries that stay to be alike. */
static sekali_result estimate_shrinking(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct prune *prune = argument;
    struct snapshot snapshot;
    sekali_result result = snapshot_take(store, &snapshot);
    if (result != SEKALI_OK || prune->kept_entries == 0)
        return result;
    double size = (double)prune->kept_bytes;
    double goal = (double)prune->options.to_size;
    if (!prune->options.name_space) {
        double pages = (double)snapshot.used_pages * store->page_size;
        goal -= (double)memory_compact_size(&snapshot) - pages;
        size = pages * (double)prune->kept_entries /
               (double)(prune->kept_entries + prune->report.entries);
    }
    double share = goal <= 0 ? 1 : size > goal ? 1 - goal / size : 0;
    prune->report.entries += (uint64_t)(share * (double)prune->kept_entries);
    prune->report.value_bytes += (uint64_t)(share * (double)prune->kept_bytes);
    return SEKALI_OK;
}

static const struct phase dry_run[] = {
    {survey, NULL, 0},
    {remove_chosen, NULL, 1},
    {estimate_shrinking, NULL, 1},
    {0},
};

static const struct phase emptying[] = {
    {survey, NULL, 0},
    {run_locked, discard_everything, 0},
    {run_locked, give_back, 1},
    {0},
};

static const struct phase pruning[] = {
    {survey, NULL, 0},
    {remove_chosen, NULL, 0.4},
    {clear_debris, NULL, 0.4},
    {run_locked, renew_if_empty, 0.4},
    {run_locked, sweep_queues, 0.65},
    {clear_debris, NULL, 0.65},
    {run_locked, repack, 0.8},
    {run_locked, shrink, 0.9},
    {run_locked, renew_if_empty, 0.9},
    {run_locked, give_back, 1},
    {0},
};

static const struct phase resizing[] = {
    {run_locked, set_limit, 0},
    {run_locked, shrink, 0.9},
    {run_locked, give_back, 1},
    {0},
};

sekali_result sekali_prune(sekali *cache, const sekali_prune_options *options,
                           sekali_prune_report *report)
{
    struct prune *prune = calloc(1, sizeof *prune);
    if (!prune)
        return SEKALI_NO_MEMORY;
    prune->options = options ? *options : (sekali_prune_options)SEKALI_PRUNE_OPTIONS_INIT;
    prune->report.struct_size = sizeof prune->report;
    bool everything = prune->options.flags & SEKALI_PRUNE_ALL && !prune->options.name_space;
    sekali_result result = run_phases(cache, prune,
                                      is_dry(prune) ? dry_run
                                      : everything  ? emptying
                                                    : pruning);
    if (report)
        *report = prune->report;
    free(prune);
    return result;
}

sekali_result sekali_resize(sekali *cache, uint64_t max_size)
{
    if (max_size < SEKALI_SMALLEST_STORE || max_size > SEKALI_LARGEST_STORE)
        return SEKALI_INVALID;
    struct prune *prune = calloc(1, sizeof *prune);
    if (!prune)
        return SEKALI_NO_MEMORY;
    prune->new_limit = max_size;
    sekali_result result = run_phases(cache, prune, resizing);
    free(prune);
    return result;
}
