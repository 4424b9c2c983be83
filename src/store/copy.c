#include "store/copy.h"

#include "store/files.h"
#include "store/memory.h"
#include "store/session.h"
#include "store/txn.h"
#include "store/writer.h"
#include "system/clock.h"
#include "system/host.h"

#include <errno.h>

enum {
    STEP_NS = 1000000,
    JOURNAL_SHARE_DIVISOR = 16,
    /* That a transaction of the copy takes beyond its estimate. */
    SPARE_PAGES = 16,
};

void copy_cancel(const struct store *store)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t id = ledger->copy_id;
    if (id && id != store->data_id) {
        if (ledger->discarded_id)
            files_remove_data(store->location, id);
        else
            ledger->discarded_id = id;
    }
    ledger->copy_id = 0;
    ledger->copy_bytes = 0;
}

void copy_cancel_if_abandoned(const struct store *store)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t bytes =
        (ledger->journal_end - ledger->journal_start) * (NODE_OVERHEAD_BYTES + KEY_BYTES);
    if ((ledger->copy_id && bytes > store_max_size(store) / JOURNAL_SHARE_DIVISOR) ||
        !session_is_alive(store, (uint32_t)ledger->copy_session)) {
        copy_cancel(store);
        ledger->old_limit = 0;
    }
}

void copy_release(struct copy *copy)
{
    writer_close(&copy->target);
}

sekali_result copy_start(struct store *store, struct copy *copy)
{
    struct ledger *ledger = &store->control->ledger;
    char path[PATH_MAX];
    struct stat status;
    copy_cancel_if_abandoned(store);
    if (ledger->copy_id)
        return SEKALI_BUSY;
    uint64_t id = host_random();
    ledger->copy_hand = (struct tree_key){0};
    ledger->copy_session = store->session;
    ledger->journal_start = ledger->journal_end;
    ledger->copy_id = id;
    sekali_result result = writer_create(store, id);
    if (result == SEKALI_OK && stat(files_data_path(store->location, id, path), &status) != 0)
        result = result_of_errno(errno);
    if (result != SEKALI_OK) {
        copy_cancel(store);
        return result;
    }
    /* As much of an attachment as a writer needs. */
    copy->target = (struct store){
        .data_id = id,
        .sealed_map_size = store->sealed_map_size,
        .page_size = store->page_size,
        .on_disk = store->on_disk,
        .control_file = store->control_file,
        .data_file = file_id_of(&status),
        .location = store->location,
    };

    copy->replayed = journal_key(ledger->published_txn + 1, 0).minor;
    return SEKALI_OK;
}

/* SEKALI_MISS while the old file has yet to make way. */
static sekali_result reserve(struct store *store, const struct snapshot *snapshot,
                             struct copy *copy, uint64_t pages)
{
    struct stat status;
    uint64_t wanted = writer_page_count(&copy->target) + pages + SPARE_PAGES;
    if (wanted <= copy->backed_pages)
        return SEKALI_OK;
    uint64_t bytes = wanted * store->page_size;
    store->control->ledger.copy_bytes = bytes;
    sekali_result result = memory_make_way(store, snapshot);
    if (result != SEKALI_OK)
        return result;
    uint64_t backed = copy->backed_pages * store->page_size;
    int fd = writer_descriptor(&copy->target, &status);
    int error = fd < 0 ? errno : files_reserve(fd, backed, bytes - backed);
    copy->backed_pages = wanted;
    return error ? result_of_errno(error) : SEKALI_OK;
}

static sekali_result put(struct copy *copy, const struct record *record)
{
    void *space;
    sekali_result result = writer_reserve(&copy->target, record->key, record->size, true, &space);
    if (result == SEKALI_OK)
        memcpy(space, record->data, record->size);
    return result;
}

/* SEKALI_MISS at the end of the journal. */
static sekali_result replay(const struct snapshot *snapshot, struct copy *copy, uint64_t pages)
{
    struct cursor journal;
    struct record note;
    sekali_result result =
        pages_seek(snapshot, &journal, (struct tree_key){JOURNAL_START, copy->replayed}, &note);
    for (uint64_t spent = 0; result == SEKALI_OK && spent < pages; spent += snapshot->depth + 2) {
        struct cursor cursor;
        struct record record;
        size_t size;
        if (note.key.major != JOURNAL_START)
            return SEKALI_MISS;
        if (note.size != KEY_BYTES)
            return SEKALI_DAMAGED;
        struct tree_key key = key_decode(note.data);
        result = pages_seek(snapshot, &cursor, key, &record);
        if (result == SEKALI_OK && key_equal(record.key, key))
            result = put(copy, &record);
        else if (result == SEKALI_OK || result == SEKALI_MISS)
            result = writer_delete(&copy->target, key, &size);
        if (result != SEKALI_OK && result != SEKALI_MISS)
            return result;
        copy->replayed = note.key.minor + 1;
        result = pages_next(snapshot, &journal, &note);
    }
    return result;
}

/* SEKALI_MISS at the end of the tree. */
static sekali_result advance(const struct snapshot *snapshot, struct copy *copy, uint64_t pages)
{
    const struct store *store = snapshot->store;
    struct tree_key *hand = &copy->hand;
    struct cursor cursor;
    struct record record;
    sekali_result result = pages_seek(snapshot, &cursor, *hand, &record);
    for (uint64_t bytes = 0; result == SEKALI_OK;) {
        if (record.key.major == JOURNAL_START) {
            result =
                pages_seek(snapshot, &cursor, (struct tree_key){JOURNAL_START + 1, 0}, &record);
            continue;
        }
        *hand = record.key;
        bytes += record_cost_bytes(store, record.size);
        if (bytes > pages * store->page_size)
            return SEKALI_OK;
        result = put(copy, &record);
        if (result == SEKALI_OK)
            result = pages_next(snapshot, &cursor, &record);
    }

    return result == SEKALI_OK ? SEKALI_MISS : result;
}

/* One transaction of the copy. SEKALI_OK once the copy is complete. */
static sekali_result copy_more(struct store *store, const struct snapshot *snapshot,
                               struct copy *copy, uint64_t *last_txn)
{
    uint64_t pages = memory_txn_pages(snapshot) / 2;
    sekali_result result = writer_open(&copy->target, last_txn);
    if (result == SEKALI_OK)
        result = reserve(store, snapshot, copy, 2 * pages);
    if (result == SEKALI_OK)
        result = writer_begin(&copy->target);
    if (result != SEKALI_OK)
        return result;
    sekali_result progress = replay(snapshot, copy, pages);
    if (progress == SEKALI_MISS)
        progress = advance(snapshot, copy, pages);
    if (progress != SEKALI_OK && progress != SEKALI_MISS) {
        writer_abort(&copy->target);
        return progress;
    }
    result = writer_commit(&copy->target, last_txn);
    return result == SEKALI_OK && progress == SEKALI_OK ? SEKALI_MISS : result;
}

sekali_result copy_step(struct store *store, const struct snapshot *snapshot, struct copy *copy)
{
    if (store->control->ledger.copy_id != copy->target.data_id)
        return SEKALI_SUPERSEDED;
    uint64_t last_txn = 0;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + STEP_NS;
    struct tree_key *shown_hand = &store->control->ledger.copy_hand;
    /* Writers who saw a damaged hand have not noted all of their changes. */
    bool is_intact = store->sealed_map_size == copy->target.sealed_map_size &&
                     key_equal(*shown_hand, copy->hand);
    sekali_result result = is_intact ? SEKALI_MISS : SEKALI_SUPERSEDED;
    while (result == SEKALI_MISS && clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        result = copy_more(store, snapshot, copy, &last_txn);
    *shown_hand = copy->hand;
    if (result == SEKALI_OK)
        write_swap_data(store, copy->target.data_id, last_txn, copy->backed_pages);
    else if (result != SEKALI_MISS)
        copy_cancel(store);
    return result;
}
