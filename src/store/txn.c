#include "store/txn.h"

#include "store/copy.h"
#include "store/files.h"
#include "store/gate.h"
#include "store/index.h"
#include "store/memory.h"
#include "store/writer.h"
#include "system/host.h"

/* No step of a transaction changes more rows than this. */
enum { TALLIES_PER_STEP = 8 };

enum { COPY_CHECK_TXNS = 16 };

/* The pending rows hold new values, not differences, so a successor can apply them again. */
static void publish(const struct store *store, uint64_t last_txn)
{
    struct ledger *ledger = &store->control->ledger;
    if (load_relaxed(&ledger->pending_txn) == last_txn) {
        for (uint64_t i = 0; i < ledger->pending_count && i < PENDING_TALLIES; i++)
            store_relaxed(&ledger->tallies[ledger->pending[i].row % TALLIES],
                          ledger->pending[i].value);
    }
    store_release(&ledger->pending_txn, UINT64_MAX);
    store_release(&ledger->meta_sums[last_txn % 2], snapshot_meta_sum(store, last_txn));
    store_release(&ledger->published_txn, last_txn);
}

/* For a transaction that was not committed under this ledger. */
static void publish_unchecked(struct ledger *ledger, uint64_t last_txn)
{
    ledger->pending_txn = UINT64_MAX;
    ledger->meta_sums[0] = ledger->meta_sums[1] = 0;
    ledger->published_txn = last_txn;
}

static void remove_discarded(const struct store *store)
{
    uint64_t id = store->control->ledger.discarded_id;
    if (id && id != store->data_id)
        files_remove_data(store->location, id);
}

void write_swap_data(struct store *store, uint64_t data_id, uint64_t last_txn,
                     uint64_t backed_pages)
{
    struct identity *identity = &store->control->identity;
    struct ledger *ledger = &store->control->ledger;
    remove_discarded(store);
    ledger->discarded_id = store->data_id;
    identity->data_id = data_id;
    identity->hint_epoch++;
    ledger->copy_id = ledger->copy_bytes = 0;
    ledger->journal_start = ledger->journal_end = 0;
    ledger->has_holes = ledger->punched_txn = 0;
    ledger->backed_pages = backed_pages;
    publish_unchecked(ledger, last_txn);
    identity->settled = store->boot_id ^ data_id;
    store_sync_identity(store);
}

sekali_result write_start_afresh(struct store *store)
{
    struct control *control = store->control;
    struct ledger *ledger = &control->ledger;
    uint64_t data_id = host_random();
    if (!store_is_in_place(store))
        return STORE_MOVED;
    copy_cancel(store);
    remove_discarded(store);
    files_sweep_data(store);
    sekali_result result = writer_create(store, data_id);
    if (result != SEKALI_OK)
        return result;

    control->identity.data_id = 0;
    index_clear(store);
    for (size_t row = 0; row < TALLIES; row++)
        store_relaxed(&ledger->tallies[row], 0);
    ledger->first_sequence = ledger->sequence;
    ledger->queue_floor[0] = ledger->queue_floor[1] = 0;
    write_swap_data(store, data_id, 0, 0);
    return STORE_MOVED;
}

/* The control file is not synced, so after a power cut it may be older or newer than LMDB. */
static void adopt_data(struct store *store, uint64_t last_txn)
{
    struct ledger *ledger = &store->control->ledger;
    index_forget_addresses(store);
    copy_cancel(store);
    publish_unchecked(ledger, last_txn);
    ledger->has_holes = true;
    ledger->punched_txn = 0;
    store->control->identity.settled = store->boot_id ^ store->data_id;
}

static sekali_result settle(struct store *store, struct snapshot *snapshot)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t last_txn = 0;
    sekali_result result =
        store->data_id ? writer_open(store, &last_txn) : write_start_afresh(store);
    if (result != SEKALI_OK)
        return result;
    if (!is_settled(store))
        adopt_data(store, last_txn);
    if (last_txn == ledger->published_txn + 1)
        publish(store, last_txn);
    return last_txn == ledger->published_txn ? snapshot_take(store, snapshot) : SEKALI_DAMAGED;
}

sekali_result write_lock(struct store *store, struct snapshot *snapshot)
{
    struct gate *gate = &store->control->write_gate;
    sekali_result result = gate_enter(store, gate);
    if (result == SEKALI_OK && (result = settle(store, snapshot)) != SEKALI_OK)
        gate_leave(gate);
    return result;
}

sekali_result write_settle(struct store *store)
{
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result == SEKALI_OK)
        gate_leave(&store->control->write_gate);
    return result;
}

struct txn txn_begin(struct store *store, struct snapshot *snapshot, uint64_t pages, bool adds)
{
    struct ledger *ledger = &store->control->ledger;
    store_release(&ledger->pending_txn, UINT64_MAX);
    ledger->pending_count = 0;
    if ((ledger->copy_id || ledger->old_limit) && snapshot->txn % COPY_CHECK_TXNS == 0)
        copy_cancel_if_abandoned(store);
    sekali_result result = memory_prepare(store, snapshot, pages, adds);
    if (result == SEKALI_OK)
        result = writer_begin(store);
    return (struct txn){store, snapshot, (int64_t)(pages * store->page_size), .failure = result};
}

/* Returns whether the call found and did what it should. */
static bool check(struct txn *txn, sekali_result result)
{
    if (result != SEKALI_OK && result != SEKALI_MISS) {
        txn->failure = result;
        writer_abort(txn->store);
    }
    return result == SEKALI_OK;
}

sekali_result txn_commit(struct txn *txn)
{
    struct store *store = txn->store;
    struct ledger *ledger = &store->control->ledger;
    uint64_t last_txn;
    if (txn->failure != SEKALI_OK)
        return txn->failure;
    store_release(&ledger->pending_txn, txn->snapshot->txn + 1);
    sekali_result result = writer_commit(store, &last_txn);
    if (result != SEKALI_OK)
        return result;
    /* LMDB takes whichever meta page claims to be newer for the last. */
    if (last_txn - txn->snapshot->txn > 1)
        return SEKALI_DAMAGED;
    publish(store, last_txn);
    return snapshot_take(store, txn->snapshot);
}

static void charge(struct txn *txn, size_t size, enum reach reach)
{
    uint64_t path_bytes = reach == FAR ? (uint64_t)txn->snapshot->depth * txn->store->page_size : 0;
    txn->allowance_bytes -= (int64_t)(record_cost_bytes(txn->store, size) + path_bytes);
}

static void note_for_copy(struct txn *txn, struct tree_key key)
{
    struct ledger *ledger = &txn->store->control->ledger;
    if (!ledger->copy_id || key.major == JOURNAL_START || !key_before(key, ledger->copy_hand))
        return;
    struct tree_key encoded = key_encode(key);
    ledger->journal_end++;
    void *space =
        txn_put(txn, journal_key(txn->snapshot->txn + 1, txn->notes++), KEY_BYTES, NEARBY);
    if (space)
        memcpy(space, &encoded, KEY_BYTES);
}

/* LMDB trusts its pages: a damaged leaf can send even its search in circles. */
static bool may_enter(struct txn *txn, struct tree_key key, bool deletes)
{
    struct sound_leaf *leaf = &txn->sound[key.major >> 61];
    if (txn->failure != SEKALI_OK)
        return false;
    bool sound = (!key_before(key, leaf->first) && key_before(key, leaf->end)) ||
                 pages_leaf_is_sound(txn->snapshot, key, leaf);
    if (sound && deletes && leaf->safe_deletes-- <= 0) {
        sound = pages_neighbours_are_sound(txn->snapshot, leaf);
        leaf->safe_deletes = INT64_MAX;
    }
    return check(txn, sound ? SEKALI_OK : SEKALI_DAMAGED);
}

bool txn_seek(struct txn *txn, struct tree_key key, struct record *record)
{
    return may_enter(txn, key, false) && check(txn, writer_seek(txn->store, key, record));
}

unsigned char *txn_put(struct txn *txn, struct tree_key key, size_t size, enum reach reach)
{
    void *space;
    note_for_copy(txn, key);
    charge(txn, size, reach);
    return may_enter(txn, key, false) &&
                   check(txn, writer_reserve(txn->store, key, size, reach == LAST, &space))
               ? space
               : NULL;
}

bool txn_delete(struct txn *txn, struct tree_key key, enum reach reach)
{
    size_t size = 0;
    note_for_copy(txn, key);
    bool deleted = may_enter(txn, key, true) && check(txn, writer_delete(txn->store, key, &size));
    charge(txn, size, reach);
    return deleted;
}

static size_t pending_position(const struct ledger *ledger, unsigned row)
{
    size_t i = 0;
    while (i < ledger->pending_count && i < PENDING_TALLIES - 1 && ledger->pending[i].row != row)
        i++;
    return i;
}

uint64_t txn_tally_now(const struct txn *txn, unsigned row)
{
    const struct ledger *ledger = &txn->store->control->ledger;
    size_t i = pending_position(ledger, row);
    return i < ledger->pending_count ? ledger->pending[i].value : ledger->tallies[row];
}

void txn_tally(struct txn *txn, unsigned row, int64_t change)
{
    struct ledger *ledger = &txn->store->control->ledger;
    uint64_t value = txn_tally_now(txn, row) + (uint64_t)change;
    size_t i = pending_position(ledger, row);
    /* Damage or a power cut can leave a tally too low. */
    ledger->pending[i] = (struct pending_tally){row, value > INT64_MAX ? 0 : value};
    ledger->pending_count += i == ledger->pending_count;
    if (ledger->pending_count > PENDING_TALLIES - TALLIES_PER_STEP)
        txn->allowance_bytes = 0;
}
