/* A value that is too large for one short transaction is uploaded: its pieces go in over many,
 * marked as debris, and the last one adds the head and lifts the mark. Readers see all of it or
 * none, and what a killed uploader leaves is cleared like any debris. */
#include "entries/write.h"

#include "entries/evict.h"
#include "entries/read.h"
#include "store/gate.h"
#include "store/memory.h"
#include "system/clock.h"
#include "system/copy_piece.h"

#include <errno.h>

/* What changing the records of one entry touches beside its pieces, at most. */
enum { PATH_PAGES = 24 };

struct delivery {
    const struct offer *offer;
    struct layout layout;
    uint64_t sequence;
    uint64_t next_piece; /* after the head's, which an upload adds last */
    bool is_upload;
    bool leaves_debris;
};

static uint64_t new_sequence(const struct snapshot *snapshot)
{
    uint64_t sequence = entries_so_far(snapshot).end;
    store_relaxed(&snapshot->store->control->ledger.sequence, sequence);
    return sequence;
}

static struct head head_for(const struct offer *offer, uint64_t sequence)
{
    int64_t ttl_ms = offer->ttl_ms > 0 ? offer->ttl_ms : 0;
    int64_t stale_seconds = offer->stale_ms > 0 ? (offer->stale_ms - 1) / 1000 + 1 : 0;
    struct head head = {
        .compute_seconds = (float)offer->compute_seconds,
        .value_sum = offer->value_sum,
        .id = *offer->id,
        .created_ms = (uint64_t)clock_ms(CLOCK_REALTIME),
        .space = offer->space,
        .tag = offer->tag,
        .uptime_ms = (uint64_t)clock_ms(CLOCK_MONOTONIC) & UPTIME_MASK,
        .stale_seconds =
            stale_seconds < STALE_UNBOUNDED ? (uint64_t)stale_seconds : STALE_UNBOUNDED,
        .ttl_ms = (uint64_t)ttl_ms < TTL_NONE ? (uint64_t)ttl_ms : TTL_NONE,
        .computed = offer->ticket != NULL,
        .size = offer->size,
        .stamp = sequence & STAMP_MASK,
        .sequence = sequence,
    };
    return head;
}

static void put_pieces(struct txn *txn, struct delivery *delivery, uint64_t end)
{
    for (uint64_t number = delivery->next_piece; number < end; number++) {
        uint64_t offset = layout_offset(&delivery->layout, number);
        size_t size = layout_offset(&delivery->layout, number + 1) - offset;
        void *space = txn_put(txn, piece_key(delivery->sequence, number), size, LAST);
        if (space)
            copy_piece(space, delivery->offer->data + offset - HEAD_BYTES, size);
    }
    delivery->next_piece = end;
}

static void put_head(struct txn *txn, const struct delivery *delivery, struct head *head,
                     unsigned uses)
{
    struct tree_key expiry;
    size_t size = layout_offset(&delivery->layout, 1);
    txn_put(txn, name_key(prefix_of(&head->id), head->sequence), 0, FAR);
    evict_enqueue(txn, head, uses);
    head->check = head_check(head);
    unsigned char *space =
        txn_put(txn, piece_key(delivery->sequence, 0), size, delivery->is_upload ? FAR : LAST);
    if (space)
        memcpy(space, head, HEAD_BYTES);
    if (space && size > HEAD_BYTES)
        copy_piece(space + HEAD_BYTES, delivery->offer->data, size - HEAD_BYTES);
    if (head_expiry_key(head, &expiry))
        txn_put(txn, expiry, 0, FAR);
    entry_tally(txn, head, 1);
}

static sekali_result upload_batch(struct txn *txn, struct delivery *delivery, uint64_t pieces)
{
    struct control *control = txn->store->control;
    if (!delivery->is_upload) {
        delivery->is_upload = true;
        control->ledger.upload = debris_key(delivery->sequence);
        txn_put(txn, control->ledger.upload, 0, FAR);
    }
    put_pieces(txn, delivery, delivery->next_piece + pieces);
    gate_show_progress(&control->upload_gate);
    return txn_commit(txn);
}

static sekali_result finish(struct txn *txn, struct delivery *delivery)
{
    struct store *store = txn->store;
    const struct offer *offer = delivery->offer;
    struct head head = head_for(offer, delivery->sequence);
    delivery->leaves_debris = entry_remove_named(txn, offer->id);
    unsigned uses = index_earned_count(store, offer->id->locator);
    put_head(txn, delivery, &head, uses);
    put_pieces(txn, delivery, delivery->layout.pieces);
    if (delivery->is_upload)
        txn_delete(txn, debris_key(delivery->sequence), FAR);
    sekali_result result = txn_commit(txn);
    if (result != SEKALI_OK)
        return result;
    markers_settle(store, offer->id->digest, offer->ticket);
    index_put_up(store, offer->id->locator, head.stamp, uses);
    index_grow(store);
    return SEKALI_OK;
}

static bool is_superseded(const struct store *store, const struct delivery *delivery)
{
    const struct ticket *ticket = delivery->offer->ticket;
    return (ticket && !marker_is_mine(store, ticket)) ||
           (delivery->is_upload &&
            !key_equal(store->control->ledger.upload, debris_key(delivery->sequence)));
}

static sekali_result deliver(struct store *store, struct delivery *delivery, uint64_t batch_pieces)
{
    struct gate *gate = &store->control->write_gate;
    for (;;) {
        uint64_t left = delivery->layout.pieces - delivery->next_piece + 1;
        bool is_last = left <= batch_pieces;
        uint64_t pages = is_last ? left : batch_pieces;
        struct snapshot snapshot;
        sekali_result result = write_lock_with_room(store, &snapshot, pages + 1);
        if (result != SEKALI_OK)
            return result;
        if (is_superseded(store, delivery)) {
            gate_leave(gate);
            return SEKALI_SUPERSEDED;
        }
        if (!delivery->is_upload)
            delivery->sequence = new_sequence(&snapshot);
        struct txn txn = txn_begin(store, &snapshot, pages + PATH_PAGES, true);
        result = is_last ? finish(&txn, delivery) : upload_batch(&txn, delivery, batch_pieces);
        if (is_last || result != SEKALI_OK) {
            gate_leave(gate);
            return result;
        }
        gate_give_way(gate);
    }
}

sekali_result entries_clear_debris(struct store *store)
{
    for (bool found = true; found;) {
        struct snapshot snapshot;
        sekali_result result = write_lock(store, &snapshot);
        if (result != SEKALI_OK)
            return result;
        struct txn txn = txn_begin(store, &snapshot, memory_txn_pages(&snapshot), false);
        found = debris_clear(&txn);
        result = txn_commit(&txn);
        gate_give_way(&store->control->write_gate);
        if (result != SEKALI_OK)
            return result;
    }
    return SEKALI_OK;
}

/* A computation that failed to store removes only while it still owns the key. */
struct removal {
    const struct key_id *id;
    const struct ticket *only_if_owned;
    const uint64_t *only_at_txn;
};

static sekali_result remove_key(struct store *store, struct removal removal)
{
    struct snapshot snapshot;
    uint64_t sequence;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    if (!removal.only_if_owned && !removal.only_at_txn)
        markers_settle(store, removal.id->digest, NULL);
    bool applies = (!removal.only_if_owned || marker_is_mine(store, removal.only_if_owned)) &&
                   (!removal.only_at_txn || *removal.only_at_txn == snapshot.txn);
    /* With nothing to remove, it succeeds even where no transaction could. */
    sekali_result sought = entry_peek_name(&snapshot, prefix_of(removal.id), &sequence);
    bool present = sought == SEKALI_OK || index_find(store, removal.id->locator).slot;
    bool leaves_debris = false;
    if (sought == SEKALI_DAMAGED) {
        result = sought;
    } else if (present && applies) {
        struct txn txn = txn_begin(store, &snapshot, PATH_PAGES, false);
        leaves_debris = entry_remove_named(&txn, removal.id);
        result = txn_commit(&txn);
    }
    gate_leave(&store->control->write_gate);
    if (result == SEKALI_OK && leaves_debris)
        entries_clear_debris(store);
    return result;
}

sekali_result entry_delete(struct store *store, const struct key_id *id)
{
    return remove_key(store, (struct removal){.id = id});
}

sekali_result entry_drop_corrupt(struct store *store, const struct key_id *id, uint64_t txn)
{
    return remove_key(store, (struct removal){.id = id, .only_at_txn = &txn});
}

static sekali_result store_value(struct store *store, const struct offer *offer)
{
    struct gate *upload_gate = &store->control->upload_gate;
    struct delivery delivery = {offer, layout_of(store, offer->size), .next_piece = 1};
    uint64_t batch_pieces = memory_txn_pages(&(struct snapshot){.store = store}) / 2;
    bool uploads = delivery.layout.pieces > batch_pieces;
    sekali_result result = uploads ? gate_enter(store, upload_gate) : SEKALI_OK;
    if (result != SEKALI_OK)
        return result;
    result = deliver(store, &delivery, batch_pieces);
    if (uploads)
        gate_give_way(upload_gate);
    if (result == SEKALI_OK ? delivery.leaves_debris : delivery.is_upload && result != SEKALI_BUSY)
        entries_clear_debris(store);
    return result;
}

sekali_result entry_write(struct store *store, const struct offer *offer)
{
    bool too_large = offer->size > entry_largest_value(store);
    sekali_result result = too_large ? SEKALI_TOO_LARGE : store_value(store, offer);
    if (result == SEKALI_OK || result == SEKALI_SUPERSEDED || result == STORE_MOVED ||
        result == SEKALI_DAMAGED)
        return result;
    int error = errno;
    sekali_result deleted =
        remove_key(store, (struct removal){.id = offer->id, .only_if_owned = offer->ticket});
    if (deleted != SEKALI_OK)
        return deleted;
    errno = error;
    return result;
}
