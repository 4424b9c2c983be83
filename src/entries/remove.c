#include "entries/remove.h"

#include "store/copy.h"
#include "store/gate.h"

/* Removing this many costs less than leaving them for later. */
enum {
    FEW_PIECES = 6
};

enum presence entry_find(struct txn *txn, uint64_t prefix, struct head *head)
{
    struct tree_key key = {prefix, 0};
    struct record record;
    if (!txn_seek(txn, key, &record) || !key_equal(record.key, key))
        return ENTRY_ABSENT;
    return head_read(&record, head) ? ENTRY_WHOLE : ENTRY_CORRUPT;
}

void entry_tally(struct txn *txn, const struct head *head, int sign)
{
    txn_tally(txn, TALLY_ALL_ENTRIES, sign);
    txn_tally(txn, TALLY_ENTRIES + head->space, sign);
    txn_tally(txn, TALLY_VALUE_BYTES + head->space, sign * (int64_t)head->size);
    if (region_of(head->queue_major) == REGION_PROBATION)
        txn_tally(txn, TALLY_PROBATION_BYTES, sign * (int64_t)head_footprint(head));
}

/* Returns whether all are gone. */
static bool remove_pieces(struct txn *txn, uint64_t prefix, uint32_t stamp, enum reach reach)
{
    struct record record = {.key = piece_key(prefix, stamp, 1)};
    for (int removed = 0; txn_seek(txn, record.key, &record); removed++) {
        if (record.key.major != prefix || record.key.minor >> 32 != stamp)
            return true;
        if ((removed >= FEW_PIECES && txn_is_spent(txn)) ||
            !txn_delete(txn, record.key, removed ? NEARBY : reach))
            return false;
    }
    return true;
}

static bool remove_value(struct txn *txn, uint64_t prefix, uint32_t stamp)
{
    bool has_debris = !remove_pieces(txn, prefix, stamp, NEARBY);
    if (has_debris)
        txn_put(txn, debris_key(prefix, stamp), 0, FAR);
    return has_debris;
}

bool entry_remove(struct txn *txn, const struct head *head, enum fate fate, enum reach reach)
{
    uint64_t prefix = prefix_of(head->digest);
    index_take_down(txn->store, prefix, fate);
    txn_delete(txn, piece_key(prefix, head->stamp, 0), reach);
    entry_tally(txn, head, -1);
    return layout_of(txn->store, head->size).pieces > 1 && remove_value(txn, prefix, head->stamp);
}

void entry_leave_expiry_queue(struct txn *txn, const struct head *head)
{
    struct tree_key key;
    if (head_expiry_key(head, &key))
        txn_delete(txn, key, FAR);
}

void entry_leave_eviction_queue(struct txn *txn, const struct head *head, enum reach reach)
{
    txn_delete(txn, (struct tree_key){head->queue_major, prefix_of(head->digest)}, reach);
}

/* Its head cannot say which pieces or tallies were its own. */
static bool remove_corrupt(struct txn *txn, uint64_t prefix)
{
    struct record next;
    struct tree_key key = {prefix, 0};
    txn_delete(txn, key, FAR);
    txn_tally(txn, TALLY_ALL_ENTRIES, -1);
    return txn_seek(txn, key, &next) && next.key.major == prefix &&
           remove_value(txn, prefix, (uint32_t)(next.key.minor >> 32));
}

bool entry_remove_any(struct txn *txn, uint64_t prefix)
{
    struct head head;
    enum presence presence = entry_find(txn, prefix, &head);
    if (presence == ENTRY_WHOLE) {
        bool has_debris = entry_remove(txn, &head, FATE_OTHER, FAR);
        entry_leave_eviction_queue(txn, &head, FAR);
        entry_leave_expiry_queue(txn, &head);
        return has_debris;
    }
    /* Damage can hide a record from the tree while an address in the index still leads to it. */
    if (index_find(txn->store, prefix).slot)
        index_take_down(txn->store, prefix, FATE_OTHER);
    return presence == ENTRY_CORRUPT && remove_corrupt(txn, prefix);
}

static bool is_being_uploaded(const struct store *store, struct tree_key debris)
{
    return key_equal(debris, store->control->ledger.upload) &&
           gate_is_held(store, &store->control->upload_gate);
}

static bool clear_cancelled_journal(struct txn *txn)
{
    struct ledger *ledger = &txn->store->control->ledger;
    struct record record = {.key = {JOURNAL_START, 0}};
    bool found = false;
    while (ledger->journal_end && !ledger->copy_id && !txn_is_spent(txn)) {
        if (txn_seek(txn, record.key, &record))
            found |= txn_delete(txn, record.key, found ? NEARBY : FAR);
        else if (found)
            break;
        else
            ledger->journal_end = 0;
    }
    return found;
}

bool debris_clear(struct txn *txn)
{
    struct record record = {.key = {region_start(REGION_DEBRIS), 0}};
    bool found = clear_cancelled_journal(txn);
    while (!txn_is_spent(txn) && txn_seek(txn, record.key, &record) &&
           region_of(record.key.major) == REGION_DEBRIS) {
        struct tree_key key = record.key;
        record.key.minor++;
        if (is_being_uploaded(txn->store, key))
            continue;
        found = true;
        /* From its first lost piece on, an uploader that was taken for dead must not finish. */
        if (key_equal(key, txn->store->control->ledger.upload))
            txn->store->control->ledger.upload = (struct tree_key){0};
        if (remove_pieces(txn, key.minor, (uint32_t)key.major, FAR))
            txn_delete(txn, key, FAR);
    }
    return found;
}
