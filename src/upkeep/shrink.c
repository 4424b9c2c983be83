/* Memory goes back by closing the open log file and running the cleaner over the closed ones. */
#include "upkeep/upkeep.h"

#include "entries/room.h"
#include "store/log.h"
#include "store/log_files.h"

enum {
    /* A log is not copied for less waste than this share of it. */
    WASTE_DIVISOR = 32,
    LEAST_WASTE_PAGES = 64,
    /* Writers may add as fast as a prune evicts. */
    MOST_LAPS = 64,
};

sekali_result upkeep_set_limit(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    struct control *control = store->control;
    control->ledger.old_limit = max_u64(control->ledger.old_limit, store->max_size);
    control->identity.limit = with_check(2 * upkeep->new_limit + 1);
    upkeep->phase.is_over = true;
    return store_sync(store);
}

sekali_result upkeep_shrink_index(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    if (store->control->ledger.entries <= 0)
        store->control->ledger.keys_seen = 0;
    upkeep->phase.is_over = !room_shrink_index(writer);
    return SEKALI_OK;
}

static sekali_result clean(struct writer *writer, struct upkeep *upkeep, enum keep keep,
                           uint64_t size)
{
    struct cleaning *cleaning = &upkeep->phase.cleaning;
    cleaning->keep = keep;
    cleaning->evicted_entries = cleaning->evicted_bytes = 0;
    sekali_result result = room_clean(writer, cleaning, size);
    upkeep->report.entries += cleaning->evicted_entries;
    upkeep->report.value_bytes += cleaning->evicted_bytes;
    return result;
}

static bool is_worth_compacting(const struct store *store, const struct upkeep *upkeep)
{
    if (upkeep->new_limit && room_used_with_reserve(store) <= store->max_size)
        return false;
    uint64_t length = log_length(store);
    uint64_t dead = room_dead_bytes(store);
    uint64_t waste = dead + minus_or_zero(log_size(store), length + length / WASTE_DIVISOR);
    return dead == length ||
           waste > max_u64(length / WASTE_DIVISOR, LEAST_WASTE_PAGES * store->page_size);
}

sekali_result upkeep_compact(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    struct phase_state *phase = &upkeep->phase;
    if (!phase->has_begun) {
        phase->first = log_start(store);
        phase->end = is_worth_compacting(store, upkeep) ? log_end(store) : 0;
        phase->cursor = phase->end ? store->end_serial : 0;
    }
    phase->is_over = store->end_serial - store->file_count >= phase->cursor;
    if (phase->is_over)
        return SEKALI_OK;
    /* With no file to spare, entries would have nowhere to go. */
    if (store->end_serial == phase->cursor && store->file_count < LOG_FILES - 1)
        log_close_file(writer);
    phase->done =
        (double)(log_start(store) - phase->first) / (double)(phase->end - phase->first + 1);
    return clean(writer, upkeep, KEEP_ALL, 0);
}

sekali_result upkeep_evict_excess(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    struct phase_state *phase = &upkeep->phase;
    uint64_t goal = upkeep->options.name_space ? UINT64_MAX : upkeep->options.to_size;
    goal = upkeep->new_limit ? store->max_size : goal;
    uint64_t size = upkeep->new_limit ? room_used_with_reserve(store) : room_used(store);
    uint64_t excess = minus_or_zero(size, goal);
    if (excess > 0 && room_shrink_index(writer))
        return SEKALI_OK;
    phase->end = phase->end ? phase->end : size;
    uint64_t held = log_length(store) + store->control->ledger.value_file_bytes;
    bool has_only_pinned = held > 0 && held <= room_pinned_bytes(store);
    phase->is_over = excess == 0 || has_only_pinned || store->file_count == 0 ||
                     phase->cleaning.work > MOST_LAPS * phase->end;
    if (upkeep->new_limit)
        room_end_old_limit(store);
    if (phase->is_over)
        return SEKALI_OK;
    phase->first = max_u64(phase->first, excess);
    phase->done = 1 - (double)excess / (double)phase->first;
    if (store->file_count == 1 && log_has_open_file(store)) {
        log_close_file(writer);
        return SEKALI_OK;
    }
    return clean(writer, upkeep, KEEP_WORTHY, goal);
}

sekali_result upkeep_recount_files(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    room_recount(writer);
    room_end_old_limit(store);
    upkeep->report.size_after = store_size(store);
    upkeep->phase.is_over = true;
    /* Pinned entries, or values that are still being written, are in the way of the new limit. */
    if (upkeep->new_limit && store->control->ledger.old_limit > store->max_size)
        return room_pinned_bytes(store) > store->max_size / 2 ? SEKALI_PINNED_FULL : SEKALI_BUSY;
    return store_sync(store);
}
