#include "entries/remove.h"

#include "store/copy.h"
#include "store/gate.h"

/* Removing this many costs less than leaving them for later. */
enum { FEW_PIECES = 6 };

enum presence entry_find(struct txn *txn, uint64_t sequence, struct head *head)
{
    struct tree_key key = piece_key(sequence, 0);
    struct record record;
    head->sequence = sequence;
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
static bool remove_pieces(struct txn *txn, uint64_t sequence, enum reach reach)
{
    struct record record = {.key = piece_key(sequence, 1)};
    for (int removed = 0; txn_seek(txn, record.key, &record); removed++) {
        if (record.key.major != piece_key(sequence, 0).major)
            return true;
        if ((removed >= FEW_PIECES && txn_is_spent(txn)) ||
            !txn_delete(txn, record.key, removed ? NEARBY : reach))
            return false;
    }
    return true;
}

static bool remove_value(struct txn *txn, uint64_t sequence)
{
    bool has_debris = !remove_pieces(txn, sequence, NEARBY);
    if (has_debris)
        txn_put(txn, debris_key(sequence), 0, FAR);
    return has_debris;
}

bool entry_remove(struct txn *txn, const struct head *head, enum fate fate, enum reach reach)
{
    index_take_down(txn->store, head->id.locator, fate);
    txn_delete(txn, piece_key(head->sequence, 0), reach);
    entry_tally(txn, head, -1);
    return layout_of(txn->store, head->size).pieces > 1 && remove_value(txn, head->sequence);
}

/* Its head cannot say which other tallies were its own. */
bool entry_remove_corrupt(struct txn *txn, uint64_t sequence)
{
    txn_delete(txn, piece_key(sequence, 0), FAR);
    txn_tally(txn, TALLY_ALL_ENTRIES, -1);
    return remove_value(txn, sequence);
}

void entry_unlist(struct txn *txn, const struct head *head, enum region done)
{
    struct tree_key keys[] = {
        name_key(prefix_of(&head->id), head->sequence), {head->queue_major, head->sequence}, {0}};
    size_t count = 2 + head_expiry_key(head, &keys[2]);
    for (size_t i = 0; i < count; i++) {
        if (region_of(keys[i].major) != done)
            txn_delete(txn, keys[i], FAR);
    }
}

bool entry_remove_named(struct txn *txn, const struct key_id *id)
{
    uint64_t prefix = prefix_of(id);
    struct record name = {.key = name_key(prefix, 0)};
    bool has_debris = false;

    while (txn_seek(txn, name.key, &name) && name.key.major == name_key(prefix, 0).major &&
           txn_delete(txn, name.key, FAR)) {
        struct head head;
        enum presence presence = entry_find(txn, name.key.minor, &head);
        if (presence == ENTRY_CORRUPT)
            has_debris |= entry_remove_corrupt(txn, head.sequence);
        if (presence != ENTRY_WHOLE || prefix_of(&head.id) != prefix)
            continue;
        has_debris |= entry_remove(txn, &head, FATE_OTHER, FAR);
        entry_unlist(txn, &head, REGION_NAMES);
        break;
    }
    /* Damage can hide a name from the tree while an address in the index still leads to a value. */
    if (index_find(txn->store, id->locator).slot)
        index_take_down(txn->store, id->locator, FATE_OTHER);
    return has_debris;
}

static bool is_being_uploaded(const struct store *store, struct tree_key debris)
{
    return key_equal(debris, store->control->ledger.upload) &&
           gate_is_held(store, &store->control->upload_gate);
}

_Static_assert(JOURNAL_START == (uint64_t)REGION_JOURNAL << REGION_SHIFT,
               "the journal has a region");

static bool clear_cancelled_journal(struct txn *txn)
{
    struct ledger *ledger = &txn->store->control->ledger;
    struct record record = {.key = {JOURNAL_START, 0}};
    bool found = false;
    while (ledger->journal_end && !ledger->copy_id && !txn_is_spent(txn)) {
        if (txn_seek(txn, record.key, &record) && record.key.major == JOURNAL_START)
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
        if (remove_pieces(txn, key.minor, FAR))
            txn_delete(txn, key, FAR);
    }
    return found;
}
