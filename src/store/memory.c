#include "store/memory.h"

#include "store/copy.h"
#include "store/files.h"
#include "store/writer.h"

#include <errno.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    FEWEST_TXN_PAGES = 32,
    MOST_TXN_PAGES = 256,
    FREE_LIST_PAGES = 8, /* that a transaction touches beside its own */
    DELETE_MARGIN_PAGES = 48,
    GROWTH_PAGES = 16,
    /* The next data file has its meta pages before this one makes way, and a reader that is
       overtaken by a punch fills the hole that it reads. */
    STRAY_PAGES = 16,
    PUNCH_STEP_PAGES = 256,
    INDEX_STEP_BYTES = 32768,
    FIRST_INDEX_BYTES = FIRST_BUCKETS * sizeof(struct bucket),
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t less_or_zero(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static uint64_t txn_pages_for(uint64_t store_pages)
{
    return least(most(store_pages / 256, FEWEST_TXN_PAGES), MOST_TXN_PAGES);
}

static uint64_t limit_pages(const struct store *store)
{
    return store_max_size(store) >> __builtin_ctz(store->page_size);
}

uint64_t memory_txn_pages(const struct snapshot *snapshot)
{
    return txn_pages_for(most(limit_pages(snapshot->store), snapshot->used_pages));
}

uint64_t memory_history_bytes(const struct store *store)
{
    return most(store_max_size(store) / 64, FIRST_INDEX_BYTES) / INDEX_STEP_BYTES *
           INDEX_STEP_BYTES;
}

static uint64_t index_share(const struct store *store)
{
    return most(store->control->ledger.index_backed, memory_history_bytes(store));
}

/* The data file's share of a limit. */
static uint64_t share_pages(const struct store *store, uint64_t limit)
{
    /* On a disk, du also counts the directory and the files' extent trees. */
    uint64_t bookkeeping = store->on_disk ? 16384 + limit / 256 : 0;
    bookkeeping += STRAY_PAGES * store->page_size;
    return less_or_zero(limit, sizeof(struct control) + index_share(store) + bookkeeping) >>
           __builtin_ctz(store->page_size);
}

/* How many pages of the data file may take memory now. */
static uint64_t allowed_pages(const struct store *store)
{
    const struct ledger *ledger = &store->control->ledger;
    uint64_t limit =
        most(store_max_size(store), least(ledger->old_limit, unseal(store->sealed_map_size)));
    return share_pages(store, less_or_zero(limit, ledger->copy_bytes));
}

static uint64_t reserve_pages(const struct store *store)
{
    return 3 * (txn_pages_for(limit_pages(store)) + FREE_LIST_PAGES);
}

uint64_t memory_budget_pages(const struct store *store)
{
    uint64_t pages = least(allowed_pages(store), share_pages(store, store_max_size(store)));
    return less_or_zero(pages, reserve_pages(store));
}

uint64_t memory_copyable_pages(const struct store *store)
{
    /* A little under half, since the copy has free pages of its own. */
    uint64_t half = less_or_zero(allowed_pages(store), 2 * reserve_pages(store)) * 15 / 32;
    return least(half, memory_budget_pages(store));
}

bool memory_is_overgrown(const struct snapshot *snapshot)
{
    return snapshot->page_count > share_pages(snapshot->store, store_max_size(snapshot->store));
}

uint64_t memory_compact_size(const struct snapshot *snapshot)
{
    const struct store *store = snapshot->store;
    return sizeof(struct control) + most(store->control->ledger.index_backed, FIRST_INDEX_BYTES) +
           snapshot->used_pages * store->page_size;
}

static void punch_pages(const struct store *store, int fd, uint64_t first, uint64_t end)
{
    if (first < end)
        files_punch(fd, first * store->page_size, (end - first) * store->page_size);
}

static void punch_listed(const struct snapshot *snapshot, int fd, const unsigned char *numbers,
                         size_t count)
{
    enum { FIRST_DATA_PAGE = 2 };
    uint64_t first = 0;
    uint64_t end = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = read_u64(numbers + i * sizeof number);
        if (number < FIRST_DATA_PAGE || number >= snapshot->page_count)
            continue;
        if (number + 1 != first) {
            punch_pages(snapshot->store, fd, first, end);
            end = number + 1;
        }
        first = number;
    }
    punch_pages(snapshot->store, fd, first, end);
}

static void drain_discarded(const struct store *store)
{
    struct ledger *ledger = &store->control->ledger;
    if (ledger->discarded_id == store->data_id ||
        files_drain_data(store->location, ledger->discarded_id))
        ledger->discarded_id = 0;
}

static bool punch_free_pages(struct store *store, const struct snapshot *snapshot)
{
    struct ledger *ledger = &store->control->ledger;
    struct stat status;
    int fd = writer_descriptor(store, &status);
    if (fd < 0)
        return false;
    if (!ledger->has_holes) {
        ledger->has_holes = true;
        punch_pages(store, fd, snapshot->page_count, ledger->backed_pages);
        ledger->backed_pages = snapshot->page_count;
    }
    /* Reading a hole in tmpfs fills it. */
    store->control->identity.hint_epoch++;
    for (size_t punched = 0; punched < PUNCH_STEP_PAGES;) {
        uint64_t txn = ledger->punched_txn + 1;
        const unsigned char *numbers;
        size_t count;
        /* Readers may still trust what the last transaction freed. */
        if (pages_freed_since(snapshot, &txn, &numbers, &count) != SEKALI_OK ||
            txn >= snapshot->txn)
            return false;
        punch_listed(snapshot, fd, numbers, count);
        ledger->punched_txn = txn;
        punched += count + 1;
    }
    return true;
}

bool memory_give_back(struct store *store, const struct snapshot *snapshot)
{
    if (!store->control->ledger.discarded_id)
        return punch_free_pages(store, snapshot);
    uint64_t before = store_size(store);
    drain_discarded(store);
    return !store->control->ledger.discarded_id || store_size(store) != before;
}

static uint64_t resident_pages(const struct store *store, const struct stat *status)
{
    return file_resident_bytes(status) / store->page_size;
}

/* If holes are not enough for a transaction, a copy that shares the limit has to go. */
static void make_way_for(struct store *store, const struct snapshot *snapshot, uint64_t pages)
{
    struct stat status;
    punch_free_pages(store, snapshot);
    if (store->control->ledger.copy_id && writer_descriptor(store, &status) >= 0 &&
        resident_pages(store, &status) + pages > allowed_pages(store)) {
        copy_cancel(store);
        drain_discarded(store);
    }
}

/* Which pages LMDB will take is not known, so this asks the filesystem for room instead of
 * reserving it. If another program takes that room first, the fault guard steps in. */
static sekali_result prepare_with_holes(struct store *store, const struct snapshot *snapshot,
                                        uint64_t pages)
{
    struct ledger *ledger = &store->control->ledger;
    struct stat status;
    struct statfs filesystem;
    if (ledger->discarded_id)
        drain_discarded(store);
    int fd = writer_descriptor(store, &status);
    if (fd < 0 || fstatfs(fd, &filesystem) != 0)
        return result_of_errno(errno);
    uint64_t resident = resident_pages(store, &status);
    bool is_full = filesystem.f_blocks > 0 &&
                   filesystem.f_bavail * (uint64_t)filesystem.f_bsize < pages * store->page_size;
    if (resident >= snapshot->page_count && resident <= allowed_pages(store)) {
        ledger->backed_pages = snapshot->page_count;
        ledger->has_holes = false;
    } else if (is_full || resident + pages > allowed_pages(store)) {
        make_way_for(store, snapshot, pages);
    }
    return is_full ? SEKALI_NO_ROOM : SEKALI_OK;
}

static uint64_t reusable_pages(const struct snapshot *snapshot)
{
    uint64_t txn = snapshot->txn;
    const unsigned char *numbers;
    size_t just_freed = 0;
    pages_freed_since(snapshot, &txn, &numbers, &just_freed);
    return less_or_zero(snapshot->store->control->ledger.backed_pages,
                        snapshot->used_pages + just_freed);
}

static sekali_result prepare_whole(struct store *store, const struct snapshot *snapshot,
                                   uint64_t pages)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t allowed = allowed_pages(store);
    uint64_t backed = most(ledger->backed_pages, snapshot->page_count);
    if (backed > allowed) {
        make_way_for(store, snapshot, pages);
        return SEKALI_OK;
    }
    if (backed >= least(snapshot->page_count + pages, allowed))
        return SEKALI_OK;

    if (ledger->discarded_id)
        drain_discarded(store);
    struct stat status;
    uint64_t target = least(snapshot->page_count + pages + GROWTH_PAGES, allowed);
    int fd = writer_descriptor(store, &status);
    int error =
        fd < 0 ? errno
               : files_reserve(fd, backed * store->page_size, (target - backed) * store->page_size);
    if (!error)
        ledger->backed_pages = target;
    errno = error;
    return !error || reusable_pages(snapshot) >= pages ? SEKALI_OK : result_of_errno(error);
}

sekali_result memory_prepare(struct store *store, const struct snapshot *snapshot, uint64_t pages,
                             bool adds)
{
    pages += FREE_LIST_PAGES;
    if (store->control->ledger.has_holes)
        return prepare_with_holes(store, snapshot, pages);
    return prepare_whole(store, snapshot, pages + (adds ? DELETE_MARGIN_PAGES : 0));
}

static uint64_t whole_steps(uint64_t bytes)
{
    return (bytes + INDEX_STEP_BYTES - 1) / INDEX_STEP_BYTES * INDEX_STEP_BYTES;
}

static uint64_t taken_pages(struct store *store)
{
    struct stat status;
    const struct ledger *ledger = &store->control->ledger;
    return ledger->has_holes && writer_descriptor(store, &status) >= 0
               ? resident_pages(store, &status)
               : ledger->backed_pages;
}

sekali_result memory_make_way(struct store *store, const struct snapshot *snapshot)
{
    bool more = true;
    if (store->control->ledger.discarded_id || taken_pages(store) > allowed_pages(store))
        more = memory_give_back(store, snapshot);
    if (!store->control->ledger.discarded_id && taken_pages(store) <= allowed_pages(store))
        return SEKALI_OK;
    return more ? SEKALI_MISS : SEKALI_NO_ROOM;
}

bool memory_grow_index(struct store *store, uint64_t bytes)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t backed = most(ledger->index_backed, FIRST_INDEX_BYTES);
    if (bytes <= backed)
        return true;
    bytes = whole_steps(bytes);
    uint64_t extra_pages = less_or_zero(bytes, index_share(store)) / store->page_size;
    if (ledger->discarded_id || ledger->backed_pages + extra_pages > allowed_pages(store))
        return false;

    int fd = store_open_control(store);
    if (fd < 0)
        return false;
    if (files_reserve(fd, sizeof(struct control) + backed, bytes - backed) == 0)
        ledger->index_backed = bytes;
    close(fd);
    return ledger->index_backed == bytes;
}

void memory_shrink_index(struct store *store, uint64_t bytes)
{
    struct ledger *ledger = &store->control->ledger;
    uint64_t backed = ledger->index_backed;
    bytes = whole_steps(bytes);
    int fd = bytes < backed ? store_open_control(store) : -1;
    if (fd < 0)
        return;
    ledger->index_backed = bytes;
    files_punch(fd, sizeof(struct control) + bytes, backed - bytes);
    close(fd);
}
