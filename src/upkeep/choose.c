/* Entries are chosen and removed by walking the index. */
#include "upkeep/upkeep.h"

#include "entries/namespaces.h"
#include "entries/remove.h"
#include "entries/worth.h"
#include "store/log.h"
#include "store/markers.h"

static bool is_dry(const struct upkeep *upkeep)
{
    return upkeep->options.flags & SEKALI_PRUNE_DRY_RUN;
}

static bool is_selected(const struct upkeep *upkeep, const struct head *head)
{
    return !upkeep->options.name_space || head->space == upkeep->space;
}

sekali_result upkeep_survey(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    const char *name_space = upkeep->options.name_space;
    upkeep->space = name_space ? namespace_find(store, name_space) : 0;
    /* Pooled namespaces cannot be told apart, so it must not claim to have pruned one. */
    char pooled[SPACE_NAME_SIZE];
    if (upkeep->space == SPACES && namespace_name(store, SPACE_POOLED, pooled))
        return SEKALI_INVALID;
    upkeep->report.size_before = upkeep->report.size_after = store_size(store);
    upkeep->report.markers += markers_reap(store, is_dry(upkeep));
    upkeep->phase.is_over = true;
    if (is_dry(upkeep) || !(upkeep->options.flags & SEKALI_PRUNE_ALL) || upkeep->space == SPACES)
        return SEKALI_OK;
    return namespace_clear(writer->store, namespace_hash_of_shown(writer->store, name_space));
}

/* Fills the batch, and gives the bucket to go on from once it is dealt with. */
static sekali_result list_batch(const struct store *store, struct upkeep *upkeep, uint64_t *bucket,
                                size_t *count)
{
    *bucket = upkeep->phase.cursor;
    return entries_list(store, bucket, upkeep->batch, UPKEEP_BATCH, count);
}

static void move_on(const struct store *store, struct upkeep *upkeep, uint64_t bucket)
{
    uint64_t buckets = index_shape(store).count;
    upkeep->phase.cursor = bucket;
    upkeep->phase.done = (double)bucket / (double)buckets;
    upkeep->phase.is_over = bucket >= buckets;
}

/* GHOST_NONE for one that stays. */
static enum ghost verdict_on(const struct store *store, const struct upkeep *upkeep,
                             const struct entry *entry)
{
    const struct head *head = &entry->head;
    const sekali_prune_options *options = &upkeep->options;
    bool by_age = options->older_than_ms != SEKALI_FOREVER;
    bool by_use = options->flags & SEKALI_PRUNE_NEVER_HIT;
    if (!is_selected(upkeep, head))
        return GHOST_NONE;
    if (entry_is_void(store, entry) || (options->flags & SEKALI_PRUNE_ALL && is_dry(upkeep)))
        return GHOST_OTHER;
    int64_t age_ms = by_age || head->ttl_ms != TTL_NONE ? head_age_ms(head, CLOCK_REALTIME) : 0;
    if (age_ms >= head_lifetime_ms(head))
        return GHOST_EXPIRED;
    bool is_chosen = (by_age || by_use) && (!by_age || age_ms >= options->older_than_ms) &&
                     (!by_use || !entry_was_hit(entry));
    return is_chosen ? GHOST_OTHER : GHOST_NONE;
}

static sekali_result remove_entry(struct writer *writer, struct upkeep *upkeep,
                                  const struct head *head, enum ghost ghost)
{
    writer->skips_syncs = true;
    writer->patience_ns = USUAL_PATIENCE_NS;
    sekali_result result = is_dry(upkeep) ? SEKALI_OK : entry_remove_version(writer, head, ghost);
    if (result != SEKALI_OK)
        return result == SEKALI_MISS ? SEKALI_OK : result;
    if (!is_dry(upkeep) && ghost == GHOST_EXPIRED)
        count(writer->store, head->space, SEKALI_EXPIRATIONS);
    if (head->space != SPACE_INTERNAL) {
        upkeep->report.entries++;
        upkeep->report.value_bytes += head->size;
    }
    return SEKALI_OK;
}

static void note_kept(struct upkeep *upkeep, const struct head *head)
{
    upkeep->kept_footprint += head_footprint(head);
    if (is_selected(upkeep, head) && head->space != SPACE_INTERNAL) {
        upkeep->kept_entries++;
        upkeep->kept_bytes += head->size;
    }
}

sekali_result upkeep_remove_chosen(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    uint64_t bucket;
    size_t count;
    sekali_result result = list_batch(store, upkeep, &bucket, &count);
    for (size_t i = 0; result == SEKALI_OK && i < count; i++) {
        const struct entry *entry = &upkeep->batch[i].entry;
        if (upkeep->batch[i].is_corrupt) {
            if (!is_dry(upkeep))
                slot_take_down(store, entry->slot, GHOST_OTHER, 0);
            continue;
        }
        enum ghost ghost = verdict_on(store, upkeep, entry);
        if (ghost == GHOST_NONE)
            note_kept(upkeep, &entry->head);
        else
            result = remove_entry(writer, upkeep, &entry->head, ghost);
    }
    if (result != SEKALI_OK)
        return result;
    move_on(store, upkeep, bucket);
    return upkeep->phase.is_over && !is_dry(upkeep) ? store_sync(store) : SEKALI_OK;
}

static bool is_over_its_size(const struct store *store, const struct upkeep *upkeep)
{
    return upkeep->options.name_space && upkeep->space < SPACES &&
           gauge_read(store, upkeep->space, SEKALI_VALUE_BYTES) > upkeep->options.to_size;
}

/* Each pass over the index takes entries of twice the worth of the last, and at least one. */
sekali_result upkeep_trim_namespace(struct writer *writer, struct upkeep *upkeep)
{
    enum { LEVELS_A_PASS = 4 };
    const struct store *store = writer->store;
    struct phase_state *phase = &upkeep->phase;
    uint64_t bucket;
    size_t count;
    sekali_result result = list_batch(store, upkeep, &bucket, &count);
    for (size_t i = 0; result == SEKALI_OK && i < count && is_over_its_size(store, upkeep); i++) {
        struct head *head = &upkeep->batch[i].entry.head;
        if (upkeep->batch[i].is_corrupt || head->space != upkeep->space || head->is_pinned)
            continue;
        head->uses = entry_uses(&upkeep->batch[i].entry);
        unsigned level = worth_level(head);
        if (level <= phase->first)
            result = remove_entry(writer, upkeep, head, GHOST_EVICTED);
        else if (phase->end == 0 || level < phase->end)
            phase->end = level;
    }
    if (result != SEKALI_OK)
        return result;
    move_on(store, upkeep, bucket);
    if (phase->is_over && phase->end > 0)
        *phase = (struct phase_state){.generation = phase->generation,
                                      .first = phase->end + LEVELS_A_PASS - 1};
    phase->done = 0;
    phase->is_over |= !is_over_its_size(store, upkeep);
    return phase->is_over && upkeep->options.name_space ? store_sync(store) : SEKALI_OK;
}

/* Takes the entries that stay to be alike. */
sekali_result upkeep_estimate_shrinking(struct writer *writer, struct upkeep *upkeep)
{
    (void)writer;
    bool is_whole_store = !upkeep->options.name_space;
    double size = (double)(is_whole_store ? upkeep->kept_footprint : upkeep->kept_bytes);
    double goal =
        (double)minus_or_zero(upkeep->options.to_size, is_whole_store ? CONTROL_FIXED_BYTES : 0);
    double share = goal == 0 ? 1 : size > goal ? 1 - goal / size : 0;
    upkeep->report.entries += (uint64_t)(share * (double)upkeep->kept_entries);
    upkeep->report.value_bytes += (uint64_t)(share * (double)upkeep->kept_bytes);
    upkeep->phase.is_over = true;
    return SEKALI_OK;
}

static void start_count(const struct store *store, struct upkeep *upkeep)
{
    upkeep->phase.end = log_end(store);
    upkeep->phase.first = (uint64_t)store->control->ledger.entries;
    upkeep->entries_error = store->control->ledger.entries;
    upkeep->live_bytes_error = store->control->ledger.live_bytes;
    upkeep->pinned_bytes_error = store->control->ledger.pinned_bytes;
    for (unsigned space = 0; space < SPACES; space++) {
        upkeep->gauge_errors[space][0] = (int64_t)store->control->counters[space][SEKALI_ENTRIES];
        upkeep->gauge_errors[space][1] =
            (int64_t)store->control->counters[space][SEKALI_VALUE_BYTES];
    }
}

static void correct_gauges(const struct store *store, const struct upkeep *upkeep)
{
    struct ledger *ledger = &store->control->ledger;
    for (unsigned space = 0; space < SPACES; space++) {
        count_by(store, space, SEKALI_ENTRIES, (uint64_t)-upkeep->gauge_errors[space][0]);
        count_by(store, space, SEKALI_VALUE_BYTES, (uint64_t)-upkeep->gauge_errors[space][1]);
    }
    ledger->entries -= upkeep->entries_error;
    ledger->pinned_bytes -= upkeep->pinned_bytes_error;
    ledger->live_bytes -= upkeep->live_bytes_error;
}

/* Kills and damage can leave the gauges off. They are corrected if nothing was stored or removed
 * during the count. */
sekali_result upkeep_recount_entries(struct writer *writer, struct upkeep *upkeep)
{
    const struct store *store = writer->store;
    uint64_t bucket;
    size_t count;
    if (!upkeep->phase.has_begun)
        start_count(store, upkeep);
    sekali_result result = list_batch(store, upkeep, &bucket, &count);
    if (result != SEKALI_OK)
        return result;
    for (size_t i = 0; i < count; i++) {
        const struct head *head = &upkeep->batch[i].entry.head;
        if (upkeep->batch[i].is_corrupt)
            continue;
        upkeep->entries_error--;
        upkeep->live_bytes_error -= (int64_t)head_log_bytes(head);
        upkeep->pinned_bytes_error -= head->is_pinned ? (int64_t)head_footprint(head) : 0;
        if (head_is_cleared(store, head))
            continue;
        upkeep->gauge_errors[head->space][0]--;
        upkeep->gauge_errors[head->space][1] -= (int64_t)head->size;
    }
    move_on(store, upkeep, bucket);
    if (log_end(store) != upkeep->phase.end || gate_is_stalled(store) ||
        (uint64_t)store->control->ledger.entries != upkeep->phase.first)
        upkeep->phase.is_over = true;
    else if (upkeep->phase.is_over)
        correct_gauges(store, upkeep);
    return SEKALI_OK;
}
