#include "entries/repack.h"

#include "entries/format.h"
#include "store/memory.h"
#include "store/txn.h"

enum {
    RUN_LEAVES = 8,
    THIN_LOG_PERCENT = 70,
    /* Records are added all over the other regions, so fuller leaves would soon split again. */
    THIN_PERCENT = 55,
};

struct run {
    struct tree_key first;
    uint64_t leaves;
    uint64_t records;
    uint64_t bytes;
};

/* Measures the leaves from the hand on, and moves it to the next. */
static sekali_result measure(const struct snapshot *snapshot, struct tree_key *hand,
                             struct run *run)
{
    struct cursor cursor;
    struct record record;
    sekali_result result = pages_seek(snapshot, &cursor, *hand, &record);
    *run = (struct run){.first = *hand};
    for (; result == SEKALI_OK && run->leaves < RUN_LEAVES; run->leaves++) {
        run->records += cursor.count - cursor.position;
        run->bytes += pages_leaf_bytes(snapshot->store, &cursor);
        result = pages_next_leaf(snapshot, &cursor, &record);
    }
    *hand = result == SEKALI_OK ? record.key : (struct tree_key){0};
    return result == SEKALI_MISS ? SEKALI_OK : result;
}

static bool is_thin(const struct store *store, const struct run *run)
{
    unsigned percent = region_of(run->first.major) == REGION_LOG ? THIN_LOG_PERCENT : THIN_PERCENT;
    if (run->leaves < 2 || run->bytes * 100 > run->leaves * store->page_size * percent)
        return false;
    /* A leaf that is filled in order ends one record short of full. */
    uint64_t record_bytes = run->bytes / run->records + 1;
    uint64_t per_leaf = store->page_size / record_bytes;
    return per_leaf > 1 && run->records / (per_leaf - 1) + 1 < run->leaves;
}

enum pass { COUNT_OVERFLOWS, DELETE, ADD };

/* The snapshot's pages stay intact during the transaction, so the records are copied from there. */
static uint64_t pass_over(const struct snapshot *snapshot, const struct run *run, enum pass pass,
                          struct txn *txn)
{
    struct cursor cursor;
    struct record record;
    uint64_t overflows = 0;
    sekali_result result = pages_seek(snapshot, &cursor, run->first, &record);
    for (uint64_t i = 0; i < run->records && result == SEKALI_OK; i++) {
        overflows += record_overflows(snapshot->store, record.size);
        if (pass == DELETE)
            txn_delete(txn, record.key, NEARBY);
        unsigned char *space = pass == ADD ? txn_put(txn, record.key, record.size, NEARBY) : NULL;
        if (space)
            memcpy(space, record.data, record.size);
        result = pages_next(snapshot, &cursor, &record);
    }
    return overflows;
}

sekali_result repack_step(struct store *store, struct snapshot *snapshot, struct tree_key *hand,
                          unsigned runs)
{
    uint64_t txn_pages = memory_txn_pages(snapshot);
    uint64_t run_pages = RUN_LEAVES + 2 * (uint64_t)snapshot->depth;
    uint64_t spare_pages = txn_pages;
    struct txn txn = {0};
    sekali_result result = SEKALI_OK;
    for (unsigned i = 0; i < runs && spare_pages >= run_pages; i++) {
        struct run run;
        result = measure(snapshot, hand, &run);
        if (result != SEKALI_OK)
            break;
        uint64_t pages = is_thin(store, &run)
                             ? run_pages + pass_over(snapshot, &run, COUNT_OVERFLOWS, NULL)
                             : UINT64_MAX;
        if (pages <= spare_pages) {
            spare_pages -= pages;
            if (!txn.store)
                txn = txn_begin(store, snapshot, txn_pages, false);
            pass_over(snapshot, &run, DELETE, &txn);
            pass_over(snapshot, &run, ADD, &txn);
        }
        if (key_equal(*hand, (struct tree_key){0}))
            break;
    }
    sekali_result committed = txn.store ? txn_commit(&txn) : SEKALI_OK;
    return result != SEKALI_OK ? result : committed;
}
