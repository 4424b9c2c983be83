#include "entries/evict.h"

#include "entries/repack.h"
#include "store/counters.h"
#include "store/gate.h"
#include "store/memory.h"
#include "system/clock.h"

#include <math.h>

enum {
    PROBATION_DIVISOR = 10,
    /* Eviction starts this share of the budget early, so that most puts wait for one round. */
    HEADROOM_DIVISOR = 128,
    /* A round frees this share beyond the need, to spread its cost over several puts. */
    BATCH_DIVISOR = 1024,
    /* How many second chances one put grants: about 20 ms of work. */
    MOST_REQUEUED = 4000,
};

static const double PROVING_SECONDS = 0.5;
/* Any miss costs about this much, which also drowns the noise in short measurements. */
static const double LEAST_COST_SECONDS = 100e-6;
static const double WEIGHT_SCALE = 4096 / 1e-6;
static const double HEAVIEST = 0x1p36;

static uint64_t *floor_of(const struct store *store, enum region queue)
{
    return &store->control->ledger.queue_floor[queue == REGION_PROVEN];
}

void evict_enqueue(struct txn *txn, struct head *head, unsigned uses)
{
    const uint64_t top_rank = within_region(UINT64_MAX);
    enum region queue =
        uses > 0 || head->compute_seconds >= PROVING_SECONDS ? REGION_PROVEN : REGION_PROBATION;
    /* The root keeps a past favourite from outstaying what is in use now. */
    double weight = sqrt(uses ? uses : 1) * (LEAST_COST_SECONDS + head->compute_seconds) *
                    WEIGHT_SCALE / (double)head_footprint(head);
    uint64_t rank =
        *floor_of(txn->store, queue) + 1 + (uint64_t)(weight < HEAVIEST ? weight : HEAVIEST);

    head->queue_major = region_start(queue) | (rank < top_rank ? rank : top_rank);
    txn_put(txn, (struct tree_key){head->queue_major, head->sequence}, 0, FAR);
}

static void requeue(struct txn *txn, struct head *head, struct usage usage)
{
    unsigned char first_piece[LARGEST_PAGE_BYTES];
    struct tree_key key = piece_key(head->sequence, 0);
    struct record record;
    if (!txn_seek(txn, key, &record))
        return;
    memcpy(first_piece, record.data, record.size);
    if (region_of(head->queue_major) == REGION_PROBATION)
        txn_tally(txn, TALLY_PROBATION_BYTES, -(int64_t)head_footprint(head));
    evict_enqueue(txn, head, usage.count ? usage.count : 1);
    head->ever_hit = true;
    head->check = head_check(head);
    memcpy(first_piece, head, HEAD_BYTES);
    unsigned char *space = txn_put(txn, key, record.size, FAR);
    if (space)
        memcpy(space, first_piece, record.size);
    index_requeue(txn->store, head->id.locator, head->stamp);
}

struct round {
    struct txn txn;
    int64_t wanted_bytes;
    struct harvest *harvest;
    uint64_t last_sequence;
};

static bool is_over(const struct round *round)
{
    return round->wanted_bytes <= 0 || txn_is_spent(&round->txn);
}

static void reap(struct round *round, const struct head *head, enum region queue)
{
    enum fate fate = queue == REGION_EXPIRY ? FATE_EXPIRED : FATE_EVICTED;
    entry_remove(&round->txn, head, fate,
                 head->sequence == round->last_sequence + 1 ? NEARBY : FAR);
    entry_unlist(&round->txn, head, queue);
    round->last_sequence = head->sequence;
    count(round->txn.store, head->space,
          fate == FATE_EXPIRED ? SEKALI_EXPIRATIONS : SEKALI_EVICTIONS);
    round->wanted_bytes -= (int64_t)head_footprint(head);
    if (head->space != SPACE_INTERNAL) {
        round->harvest->entries++;
        round->harvest->value_bytes += head->size;
    }
}

static bool front_of(struct txn *txn, enum region queue, struct tree_key *key)
{
    struct record record;
    if (!txn_seek(txn, (struct tree_key){region_start(queue), 0}, &record))
        return false;
    *key = record.key;
    return region_of(key->major) == queue;
}

static void remove_expired(struct round *round)
{
    struct txn *txn = &round->txn;
    uint64_t now_ms = (uint64_t)clock_ms(CLOCK_REALTIME);
    struct tree_key front;

    struct head head;
    for (enum reach reach = FAR; !is_over(round) && front_of(txn, REGION_EXPIRY, &front) &&
                                 within_region(front.major) <= now_ms;
         reach = NEARBY) {
        txn_delete(txn, front, reach);
        if (entry_find(txn, front.minor, &head) == ENTRY_WHOLE)
            reap(round, &head, REGION_EXPIRY);
    }
}

static bool next_candidate(struct txn *txn, struct tree_key *key)
{
    uint64_t share = txn->snapshot->used_pages * txn->store->page_size / PROBATION_DIVISOR;
    bool crowded = txn_tally_now(txn, TALLY_PROBATION_BYTES) > share;
    return front_of(txn, crowded ? REGION_PROBATION : REGION_PROVEN, key) ||
           front_of(txn, crowded ? REGION_PROVEN : REGION_PROBATION, key);
}

/* Returns false if the queues are empty. */
static bool evict_least_valuable(struct round *round)
{
    struct txn *txn = &round->txn;
    struct tree_key front;
    struct head head;
    enum region last_queue = REGION_NAMES;
    while (!is_over(round)) {
        if (!next_candidate(txn, &front))
            return false;
        enum region queue = region_of(front.major);
        txn_delete(txn, front, queue == last_queue ? NEARBY : FAR);
        last_queue = queue;
        enum presence presence = entry_find(txn, front.minor, &head);
        if (presence == ENTRY_CORRUPT)
            entry_remove_corrupt(txn, front.minor);
        if (presence != ENTRY_WHOLE)
            continue;

        *floor_of(txn->store, queue) = within_region(front.major);
        struct usage usage = index_usage(txn->store, head.id.locator, head.stamp);
        if (usage.lately && round->harvest->requeued < MOST_REQUEUED) {
            requeue(txn, &head, usage);
            round->harvest->requeued++;
        } else {
            reap(round, &head, queue);
        }
    }
    return true;
}

sekali_result evict_round(struct store *store, struct snapshot *snapshot, uint64_t pages,
                          struct harvest *harvest)
{
    uint64_t used_before = snapshot->used_pages;
    sekali_result result =
        repack_step(store, snapshot, &store->control->ledger.repack_hand, REPACK_GLANCE);
    if (result != SEKALI_OK || snapshot->used_pages < used_before)
        return result;

    struct round round = {txn_begin(store, snapshot, memory_txn_pages(snapshot), false),
                          (int64_t)(pages * store->page_size), harvest, 0};
    if (!debris_clear(&round.txn)) {
        remove_expired(&round);
        harvest->exhausted = !evict_least_valuable(&round);
    }
    return txn_commit(&round.txn);
}

/* SEKALI_OK once there is room, SEKALI_MISS to go round again. While the store is over a limit
 * that was just lowered, it is enough not to add to it. */
static sekali_result make_room(struct store *store, struct snapshot *snapshot, uint64_t pages,
                               uint64_t used_at_first, struct harvest *harvest)
{
    uint64_t budget = memory_budget_pages(store);
    uint64_t early = budget - budget / HEADROOM_DIVISOR;
    if (snapshot->used_pages + pages <= early)
        return SEKALI_OK;

    uint64_t txn_before = snapshot->txn;
    uint64_t wanted = snapshot->used_pages + pages - early + budget / BATCH_DIVISOR;
    sekali_result result = evict_round(store, snapshot, wanted, harvest);
    if (result != SEKALI_OK ||
        snapshot->used_pages + pages <= (budget > used_at_first ? budget : used_at_first))
        return result;
    if (snapshot->txn != txn_before)
        return SEKALI_MISS;
    /* Empty queues in a full store mean records that nothing leads to. */
    return snapshot->used_pages > budget / 2 && !gate_is_held(store, &store->control->upload_gate)
               ? SEKALI_DAMAGED
               : SEKALI_NO_ROOM;
}

sekali_result write_lock_with_room(struct store *store, struct snapshot *snapshot, uint64_t pages)
{
    struct gate *gate = &store->control->write_gate;
    uint64_t used_at_first = 0;
    struct harvest harvest = {0};
    for (bool first = true;; first = false) {
        sekali_result result = write_lock(store, snapshot);
        if (result != SEKALI_OK)
            return result;
        used_at_first = first ? snapshot->used_pages : used_at_first;

        result = make_room(store, snapshot, pages, used_at_first, &harvest);
        if (result == SEKALI_OK)
            return result;
        gate_give_way(gate);
        if (result != SEKALI_MISS)
            return result;
    }
}
