#include "entries/room.h"

#include "entries/read.h"
#include "entries/value_files.h"
#include "store/environment.h"
#include "store/log.h"
#include "store/log_files.h"

#include <errno.h>
#include <unistd.h>

enum {
    /* A reader that is overtaken by a punch fills the hole that it reads, and LMDB's margin is an
     * estimate. */
    STRAY_PAGES = 12,
    HEADROOM_DIVISOR = 256,
    CHECK_INTERVAL_MS = 100,

    /* A store is left as it is while it is smaller than this, or than a quarter of its limit. */
    SMALL_STORE_BYTES = 4 << 20,
    /* The free pages that an open log file may have beyond its needs. */
    IDLE_BYTES = 1 << 20,
    /* Nothing is evicted while this share of the limit is dead. */
    DEAD_DIVISOR = 8,
    LARGE_DIVISOR = 8,
    EXCESS_DIVISOR = 8,
    PINNED_DIVISOR = 8,
    DRAFTS_DIVISOR = 8,
    CROWD = 8,

    /* Before it evicts, a writer looks for expired entries while a search finds this many. */
    SEARCH_BYTES = 16384,
    SEARCH_FINDS = 3,

    /* Of cleaning, in one put: unasked, before others get a turn, and before worth is ignored. */
    TURN_WORK = 128 << 10,
    GIVE_WAY_WORK = 512 << 10,
    MOST_WORK = 32 << 20,
    WORK_A_BYTE = 8,
    MOST_LAPS = 16,

    /* With this many entries a bucket, hardly one key in a billion finds both of its own full. */
    GOOD_LOAD = 4,
    FULL_STORE_LOAD = 5,
    HISTORY_DIVISOR = 128,
    HISTORY_OF_ENTRIES_DIVISOR = 8,
};

uint64_t room_used(const struct store *store)
{
    const struct identity *identity = &store->control->identity;
    /* On a disk, du also counts the directory and the files' extent trees. */
    uint64_t bookkeeping = store->on_disk ? 16384 + store->max_size / 256 : 0;
    return CONTROL_FIXED_BYTES + (identity->has_extra_markers ? EXTRA_MARKER_BYTES : 0) +
           (identity->import == IMPORT_PENDING ? WRITTEN_FILTER_BYTES : 0) +
           tag_table_bytes(store) + index_shape(store).count * sizeof(struct bucket) +
           log_size(store) + store->control->ledger.value_file_bytes +
           STRAY_PAGES * store->page_size + bookkeeping;
}

static uint64_t used_with(const struct store *store, struct need need)
{
    return room_used(store) + need.other_bytes +
           log_growth_for(store, need.log_bytes + clean_batch_bytes(store));
}

uint64_t room_used_with_reserve(const struct store *store)
{
    return used_with(store, (struct need){0});
}

static uint64_t soft_limit(const struct store *store)
{
    return min_u64(store->max_size, store->control->ledger.filesystem_limit);
}

static uint64_t hard_limit(const struct store *store)
{
    const struct ledger *ledger = &store->control->ledger;
    return min_u64(max_u64(store->max_size, ledger->old_limit), ledger->filesystem_limit);
}

uint64_t room_left(const struct store *store)
{
    return minus_or_zero(hard_limit(store), room_used(store));
}

/* A removal can be counted before the write that it undoes. */
static uint64_t read_tally(const _Atomic int64_t *tally)
{
    int64_t number = load_relaxed(tally);
    return number > 0 ? (uint64_t)number : 0;
}

static uint64_t live_bytes(const struct store *store)
{
    return read_tally(&store->control->ledger.live_bytes);
}

uint64_t room_dead_bytes(const struct store *store)
{
    return minus_or_zero(log_length(store), live_bytes(store));
}

uint64_t room_pinned_bytes(const struct store *store)
{
    return read_tally(&store->control->ledger.pinned_bytes);
}

bool room_has_pinned_share(const struct store *store, const struct head *head)
{
    return room_pinned_bytes(store) + head_footprint(head) <= store->max_size / PINNED_DIVISOR;
}

static uint64_t entry_bytes(const struct store *store)
{
    return log_length(store) + store->control->ledger.value_file_bytes;
}

static uint64_t entry_count(const struct store *store)
{
    return read_tally(&store->control->ledger.entries);
}

/* A power of two, since buckets that are not split yet carry twice the load. Beyond the entries,
 * it has some room for ghosts. */
static uint64_t buckets_for(const struct store *store, uint64_t for_entries)
{
    uint64_t history_bytes =
        min_u64(store->max_size / HISTORY_DIVISOR, entry_bytes(store) / HISTORY_OF_ENTRIES_DIVISOR);
    uint64_t for_history = min_u64(store->control->ledger.keys_seen / GOOD_LOAD,
                                   history_bytes / 2 / sizeof(struct bucket));
    uint64_t most = store->max_size / INDEX_SHARE_DIVISOR / sizeof(struct bucket);
    uint64_t wanted = max_u64(max_u64(for_entries, for_history + 1), STEP_BUCKETS);
    return min_u64(UINT64_C(2) << (63 - __builtin_clzll(wanted - 1)),
                   UINT64_C(1) << (63 - __builtin_clzll(most)));
}

/* In a store that is nearly full, the buckets' memory keeps more entries than the buckets would. */
uint64_t room_wanted_buckets(const struct store *store)
{
    bool is_nearly_full = room_used(store) / GOOD_LOAD > store->max_size / FULL_STORE_LOAD;
    return buckets_for(store, is_nearly_full ? entry_count(store) / FULL_STORE_LOAD
                                             : entry_count(store) / GOOD_LOAD);
}

bool room_shrink_index(const struct writer *writer)
{
    const struct store *store = writer->store;
    return index_shape(store).count > buckets_for(store, 2 * entry_count(store) / GOOD_LOAD) &&
           index_shrink(writer);
}

struct count {
    const struct store *store;
    uint64_t value_file_bytes;
};

static void count_or_remove(void *context, const struct file_name *name)
{
    struct count *count = context;
    const struct store *store = count->store;
    char path[PATH_MAX];
    files_path(store->location, name, path);
    if (name->generation != store->generation) {
        /* It may be the successor's, if this store was replaced a moment ago. */
        if (store_is_in_place(store))
            unlink(path);
    } else if (name->kind != FILE_VALUE) {
        if (store->end_serial - 1 - name->number >= store->file_count)
            files_empty_and_remove(path);
    } else if (entry_is_live(store, name->locator, name->number)) {
        count->value_file_bytes += value_file_bytes(name->size);
    } else if (!draft_exists(store, name->number)) {
        unlink(path);
    }
}

void room_recount(struct writer *writer)
{
    struct ledger *ledger = &writer->store->control->ledger;
    drafts_reap(writer, true);
    struct count count = {writer->store, drafts_bytes(writer->store)};
    ledger->file_changes = 1;
    if (!files_list(writer->store->location, count_or_remove, &count))
        return;
    log_recount(writer->store);
    ledger->value_file_bytes = count.value_file_bytes;
    ledger->file_changes = 0;
}

static void measure_filesystem(const struct store *store)
{
    store->control->ledger.filesystem_limit =
        location_largest_size(store->location, room_used(store));
}

void room_end_old_limit(const struct store *store)
{
    if (room_used_with_reserve(store) <= store->max_size)
        store->control->ledger.old_limit = 0;
}

static void run_periodic_checks(struct writer *writer)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    drafts_reap(writer, true);
    measure_filesystem(store);
    ledger->checked_ms = clock_ms(CLOCK_MONOTONIC_COARSE);
    room_end_old_limit(store);
}

sekali_result room_lock(struct writer *writer)
{
    struct ledger *ledger = &writer->store->control->ledger;
    if (log_has_open_file(writer->store))
        environment_prepare(writer->store);
    sekali_result result = gate_enter(writer);
    if (result != SEKALI_OK)
        return result;
    const struct store *store = writer->store;
    uint64_t most_bytes = LOG_FILES * max_u64(ledger->old_limit, store->max_size);
    if (log_start(store) > log_end(store) || log_end(store) - log_start(store) > most_bytes ||
        log_end(store) % POSITION_ALIGNMENT != 0)
        return SEKALI_DAMAGED;
    if (ledger->file_changes || ledger->value_file_bytes > most_bytes)
        room_recount(writer);
    if ((uint64_t)(clock_ms(CLOCK_MONOTONIC_COARSE) - ledger->checked_ms) >= CHECK_INTERVAL_MS)
        run_periodic_checks(writer);
    return SEKALI_OK;
}

sekali_result room_clean(struct writer *writer, struct cleaning *cleaning, uint64_t size)
{
    const struct store *store = writer->store;
    uint64_t stored = minus_or_zero(entry_bytes(store), room_pinned_bytes(store));
    uint64_t overhead = minus_or_zero(room_used(store), stored);
    cleaning->store_bytes = min_u64(minus_or_zero(size, overhead), stored);
    cleaning->allowance = room_left(store);
    return clean_batch(writer, cleaning);
}

static bool is_small(const struct store *store)
{
    return entry_bytes(store) < min_u64(SMALL_STORE_BYTES, store->max_size / 4);
}

/* Closed files are drained before there are too many for another. */
static bool is_untidy(const struct store *store)
{
    return store->file_count > 2 ||
           (room_dead_bytes(store) > live_bytes(store) &&
            room_dead_bytes(store) > entry_bytes(store) / DEAD_DIVISOR && !is_small(store));
}

/* Pages that an open file frees are of use only to that file. */
static void close_file_if_in_the_way(struct writer *writer, struct need need)
{
    const struct store *store = writer->store;
    uint64_t usual_idle =
        log_least_size(store, clean_batch_bytes(store) + store->max_size / HEADROOM_DIVISOR);
    bool is_wanted = room_used(store) + need.other_bytes > soft_limit(store);
    if (store->file_count == 1 &&
        log_idle_bytes(store) > usual_idle + (is_wanted ? 0 : usual_idle + IDLE_BYTES))
        log_close_file(writer);
}

enum shortage {
    SHORTAGE_NONE,
    SHORTAGE_UNTIDY,
    SHORTAGE_COMING,
    SHORTAGE_NOW,
};

static enum shortage shortage_for(const struct store *store, struct need need)
{
    struct need ample = need;
    ample.log_bytes += store->max_size / HEADROOM_DIVISOR;
    if (used_with(store, ample) <= soft_limit(store))
        return is_untidy(store) ? SHORTAGE_UNTIDY : SHORTAGE_NONE;
    return used_with(store, need) > hard_limit(store) ? SHORTAGE_NOW : SHORTAGE_COMING;
}

/* Whether the need would fit if every entry that is not pinned were gone. */
static bool could_fit(const struct store *store, struct need need, uint64_t draft_bytes)
{
    uint64_t least = room_used(store) - log_size(store) - store->control->ledger.value_file_bytes +
                     log_least_size(store, need.log_bytes + clean_batch_bytes(store));
    least += min_u64(room_pinned_bytes(store), entry_bytes(store));
    return least + draft_bytes + need.other_bytes <= hard_limit(store);
}

static sekali_result wait_for_drafts(struct writer *writer)
{
    gate_leave(writer);
    if (writer->patience_ns <= 0)
        return SEKALI_BUSY;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    writer->patience_ns -= clock_ns(CLOCK_MONOTONIC) - began_ns;
    return room_lock(writer);
}

/* The log is empty, so what is in the way is its files, or a count that has gone wrong. */
static sekali_result remove_empty_files(struct writer *writer, struct need need)
{
    const struct store *store = writer->store;
    if (store->file_count > 0) {
        log_close_file(writer);
        return log_trim(writer, log_end(store));
    }
    room_recount(writer);
    errno = ENOSPC;
    return shortage_for(store, need) == SHORTAGE_NOW ? SEKALI_NO_ROOM : SEKALI_OK;
}

static enum keep keep_for(const struct store *store, enum shortage shortage, bool is_late)
{
    if (shortage == SHORTAGE_NOW && is_late)
        return KEEP_NONE;
    return shortage == SHORTAGE_UNTIDY || room_dead_bytes(store) > soft_limit(store) / DEAD_DIVISOR
               ? KEEP_ALL
               : KEEP_WORTHY;
}

/* Returns whether the search for expired entries is worth going on with. */
static bool finds_expired(struct writer *writer, struct cleaning *cleaning)
{
    const struct ledger *ledger = &writer->store->control->ledger;
    int64_t before = ledger->entries;
    cleaning->has_searched =
        clean_expired(writer, SEARCH_BYTES) != SEKALI_OK || before - ledger->entries < SEARCH_FINDS;
    cleaning->work += cleaning->has_searched ? 0 : SEARCH_BYTES;
    return !cleaning->has_searched;
}

static sekali_result clean_once(struct writer *writer, struct need need, struct cleaning *cleaning,
                                enum shortage shortage)
{
    const struct store *store = writer->store;
    uint64_t bytes = need.log_bytes + need.other_bytes;
    uint64_t turns = cleaning->work / GIVE_WAY_WORK;
    sekali_result result = SEKALI_OK;
    close_file_if_in_the_way(writer, need);
    cleaning->keep = keep_for(store, shortage,
                              need.is_urgent || cleaning->work > MOST_WORK + WORK_A_BYTE * bytes);
    cleaning->is_for_large = bytes > store->max_size / LARGE_DIVISOR;
    if (cleaning->keep != KEEP_WORTHY || cleaning->has_searched || !finds_expired(writer, cleaning))
        result = room_clean(writer, cleaning, minus_or_zero(soft_limit(store), bytes));
    if (result != SEKALI_OK ||
        (cleaning->work / GIVE_WAY_WORK == turns && writer->unlinked_fd <= 0))
        return result;
    gate_give_way(writer);
    return room_lock(writer);
}

/* Nothing more can be evicted, or it would not be enough. */
static sekali_result relieve_without_evicting(struct writer *writer, struct need need)
{
    const struct store *store = writer->store;
    /* Only damage, or a limit that was just lowered, gives such a count. */
    if (room_used(store) / LOG_FILES > store->max_size)
        room_recount(writer);
    run_periodic_checks(writer);
    errno = ENOSPC;
    if (!could_fit(store, need, 0))
        return shortage_for(store, need) == SHORTAGE_NOW ? SEKALI_NO_ROOM : SEKALI_OK;
    if (!could_fit(store, need, drafts_bytes(store)))
        return wait_for_drafts(writer);
    return log_length(store) == 0 ? remove_empty_files(writer, need) : SEKALI_OK;
}

static bool fits_with_excess(const struct store *store, struct need need)
{
    uint64_t *old_limit = &store->control->ledger.old_limit;
    *old_limit = max_u64(*old_limit, store->max_size + store->max_size / EXCESS_DIVISOR);
    return used_with(store, need) <= hard_limit(store);
}

sekali_result room_make(struct writer *writer, struct need need)
{
    const struct store *store = writer->store;
    uint64_t bytes = need.log_bytes + need.other_bytes;
    struct cleaning cleaning = {0};
    if (need.log_bytes > 0 && environment_is_foreign(store))
        return SEKALI_UNUSABLE;
    if (need.may_exceed && fits_with_excess(store, need))
        return SEKALI_OK;
    sekali_result result = is_small(store) ? SEKALI_OK : clean_expired(writer, bytes);
    if (need.other_bytes > 0)
        measure_filesystem(store);
    for (enum shortage shortage; result == SEKALI_OK && (shortage = shortage_for(store, need));) {
        /* A damaged count of pinned entries could keep it cleaning for ever. */
        if (cleaning.work > MOST_WORK + MOST_LAPS * store->max_size)
            return SEKALI_BUSY;
        uint64_t drafts = shortage == SHORTAGE_NOW ? drafts_bytes(store) : 0;
        bool is_hopeless = log_length(store) == 0 || !could_fit(store, need, drafts);
        if (shortage != SHORTAGE_NOW &&
            (is_hopeless || cleaning.work >= TURN_WORK + WORK_A_BYTE * need.log_bytes))
            break;
        /* A crowd must not push out everything for large values that are not there yet. */
        bool is_crowded = need.other_bytes > LARGEST_IN_LOG && drafts > CROWD * need.other_bytes &&
                          drafts > store->max_size / DRAFTS_DIVISOR;
        if (is_hopeless)
            result = relieve_without_evicting(writer, need);
        else
            result = is_crowded ? wait_for_drafts(writer)
                                : clean_once(writer, need, &cleaning, shortage);
    }
    return result;
}

bool room_yield(struct writer *writer, struct need need)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    uint64_t limit = ledger->filesystem_limit;
    ledger->filesystem_limit =
        minus_or_zero(room_used(store), 2 * log_least_size(store, need.log_bytes));
    if (!could_fit(store, need, drafts_bytes(store))) {
        ledger->filesystem_limit = limit;
        ledger->checked_ms = 0;
        return false;
    }
    ledger->checked_ms = clock_ms(CLOCK_MONOTONIC_COARSE);
    log_close_file(writer);
    return true;
}
