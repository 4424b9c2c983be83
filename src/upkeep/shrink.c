#include "upkeep/upkeep.h"

#include "entries/evict.h"
#include "entries/repack.h"
#include "store/files.h"
#include "store/memory.h"
#include "store/writer.h"
#include "system/host.h"

#include <errno.h>
#include <unistd.h>

/* Fewer free pages than this are not worth a new file. */
enum { WORTH_A_NEW_FILE_PAGES = 256 };

sekali_result upkeep_set_limit(struct store *store, struct snapshot *snapshot,
                               struct upkeep *upkeep)
{
    (void)snapshot;
    struct identity *identity = &store->control->identity;
    if (upkeep->new_limit > unseal(identity->map_size)) {
        struct stat status;
        int fd = writer_descriptor(store, &status);
        if (fd < 0 || !host_allows_file_size(upkeep->new_limit) ||
            ftruncate(fd, (off_t)upkeep->new_limit) != 0 || fsync(fd) != 0)
            return result_of_errno(errno);
        identity->map_size = seal(upkeep->new_limit);
    }
    /* A prune's copy would be in the way of this one's. */
    copy_cancel(store);
    store->control->ledger.copy_session = store->session;
    store->control->ledger.old_limit = store_max_size(store);
    identity->max_size = seal(upkeep->new_limit);
    store_sync_identity(store);
    return SEKALI_OK;
}

sekali_result upkeep_repack(struct store *store, struct snapshot *snapshot, struct upkeep *upkeep)
{
    sekali_result result = repack_step(store, snapshot, &upkeep->phase.hand, REPACK_SWEEP);
    upkeep->phase.done = (double)upkeep->phase.hand.major / (double)UINT64_MAX;
    return result != SEKALI_OK || key_equal(upkeep->phase.hand, (struct tree_key){0}) ? result
                                                                                      : SEKALI_MISS;
}

static uint64_t excess_pages(const struct snapshot *snapshot, const struct upkeep *upkeep)
{
    const struct store *store = snapshot->store;
    if (upkeep->new_limit) {
        uint64_t goal = memory_is_overgrown(snapshot) ? memory_copyable_pages(store)
                                                      : memory_budget_pages(store);
        return snapshot->used_pages > goal ? snapshot->used_pages - goal : 0;
    }
    uint64_t size = memory_compact_size(snapshot);
    uint64_t goal = upkeep->options.name_space ? UINT64_MAX : upkeep->options.to_size;
    return size > goal ? (size - goal) / store->page_size + 1 : 0;
}

sekali_result upkeep_evict_excess(struct store *store, struct snapshot *snapshot,
                                  struct upkeep *upkeep)
{
    if (index_shrink(store))
        return SEKALI_MISS;
    uint64_t excess = excess_pages(snapshot, upkeep);
    if (excess == 0)
        return SEKALI_OK;
    upkeep->phase.units = excess > upkeep->phase.units ? excess : upkeep->phase.units;
    upkeep->phase.done = 1 - (double)excess / (double)upkeep->phase.units;
    struct harvest harvest = {0};
    sekali_result result = evict_round(store, snapshot, excess, &harvest);
    if (result != SEKALI_OK)
        return result;
    upkeep->report.entries += harvest.entries;
    upkeep->report.value_bytes += harvest.value_bytes;
    return harvest.exhausted ? SEKALI_OK : SEKALI_MISS;
}

/* A new file is quicker than tidying an empty one, and has no holes to slow its writers. */
sekali_result upkeep_renew_if_empty(struct store *store, struct snapshot *snapshot,
                                    struct upkeep *upkeep)
{
    struct cursor cursor;
    struct record record;
    (void)upkeep;
    bool empty = pages_seek(snapshot, &cursor, piece_key(0, 0), &record) == SEKALI_MISS;
    if (empty && snapshot->page_count > WORTH_A_NEW_FILE_PAGES)
        return write_start_afresh(store);
    return SEKALI_OK;
}

static bool is_worth_copying(const struct snapshot *snapshot, const struct upkeep *upkeep)
{
    uint64_t free_pages = snapshot->page_count - snapshot->used_pages;
    if (upkeep->new_limit)
        return memory_is_overgrown(snapshot);
    return free_pages > WORTH_A_NEW_FILE_PAGES && free_pages > snapshot->used_pages / 4 &&
           snapshot->used_pages <= memory_copyable_pages(snapshot->store);
}

/* If the copy cannot be made, the next phase still punches holes. */
sekali_result upkeep_compact(struct store *store, struct snapshot *snapshot, struct upkeep *upkeep)
{
    struct copy *copy = &upkeep->copy;
    if (!copy->target.data_id &&
        (!is_worth_copying(snapshot, upkeep) || copy_start(store, copy) != SEKALI_OK))
        return SEKALI_OK;
    upkeep->phase.done = (double)copy->backed_pages / (double)snapshot->used_pages;
    return copy_step(store, snapshot, copy) == SEKALI_MISS ? SEKALI_MISS : SEKALI_OK;
}

/* What the last transaction freed can be given back only after one more. */
static sekali_result pass_a_transaction(struct store *store, struct snapshot *snapshot)
{
    enum { PAGES = 16 };
    struct tree_key scratch = debris_key(0);
    struct txn txn = txn_begin(store, snapshot, PAGES, false);
    txn_put(&txn, scratch, 0, FAR);
    txn_delete(&txn, scratch, NEARBY);
    return txn_commit(&txn);
}

sekali_result upkeep_give_back(struct store *store, struct snapshot *snapshot,
                               struct upkeep *upkeep)
{
    struct ledger *ledger = &store->control->ledger;
    if (upkeep->phase.horizon_txn == 0) {
        copy_cancel_if_abandoned(store);
        ledger->old_limit = upkeep->new_limit ? 0 : ledger->old_limit;
        if (!ledger->discarded_id && !ledger->copy_id)
            files_sweep_data(store);
        sekali_result result = snapshot->txn > 0 ? pass_a_transaction(store, snapshot) : SEKALI_OK;
        if (result == SEKALI_DAMAGED)
            return result;
        upkeep->phase.horizon_txn = snapshot->txn + 1;
        ledger->punched_txn = 0;
    }
    /* The horizon ends the phase although other writers keep freeing pages. */
    bool more =
        memory_give_back(store, snapshot) && ledger->punched_txn < upkeep->phase.horizon_txn;
    uint64_t size = store_size(store);
    uint64_t spare = size - memory_compact_size(snapshot);
    upkeep->phase.units = upkeep->phase.units ? upkeep->phase.units : spare;
    upkeep->phase.done =
        spare < upkeep->phase.units ? 1 - (double)spare / (double)upkeep->phase.units : 0;
    upkeep->report.size_after = size;
    return more ? SEKALI_MISS : SEKALI_OK;
}
