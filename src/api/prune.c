/* The order of the phases of a prune and of a resize. */
#include "upkeep/upkeep.h"

#include "api/stores.h"
#include "cache/handle.h"
#include "entries/room.h"

#include <stdlib.h>

/* For one holder of the gate. While holders change, upkeep waits as long as it needs. */
#define UPKEEP_PATIENCE_NS (3 * NS_PER_SECOND)

struct phase {
    upkeep_step *step;
    bool needs_gate;
    double ends_at; /* share of the whole, for the progress callback */
};

static const struct phase dry_run[] = {
    {upkeep_survey, false, 0},
    {upkeep_remove_chosen, false, 1},
    {upkeep_estimate_shrinking, false, 1},
    {0},
};

static const struct phase pruning[] = {
    {upkeep_survey, false, 0},
    {upkeep_remove_chosen, false, 0.4},
    {upkeep_trim_namespace, false, 0.4},
    {upkeep_recount_entries, false, 0.5},
    {upkeep_compact, true, 0.8},
    {upkeep_evict_excess, true, 1},
    {upkeep_shrink_index, true, 1},
    {upkeep_recount_files, true, 1},
    {0},
};

static const struct phase resizing[] = {
    {upkeep_set_limit, true, 0},
    {upkeep_compact, true, 0.5},
    {upkeep_evict_excess, true, 1},
    {upkeep_recount_files, true, 1},
    {0},
};

struct run {
    const struct phase *phase;
    struct upkeep *upkeep;
};

static sekali_result take_step(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    const struct run *run = argument;
    struct phase_state *state = &run->upkeep->phase;
    struct writer writer = {.store = store, .patience_ns = UPKEEP_PATIENCE_NS};
    if (state->generation != store->generation)
        *state = (struct phase_state){.generation = store->generation};
    sekali_result result = run->phase->needs_gate ? room_lock(&writer) : SEKALI_OK;
    if (result == SEKALI_BUSY && !gate_is_stalled(store))
        return SEKALI_OK;
    if (result == SEKALI_OK) {
        result = run->phase->step(&writer, run->upkeep);
        state->has_begun = true;
    }
    gate_give_way(&writer);
    return result;
}

static sekali_result run_phases(sekali *cache, struct upkeep *upkeep, const struct phase *phase)
{
    const sekali_prune_options *options = &upkeep->options;
    double done = 0;
    for (double begins_at = 0; phase->step; begins_at = phase++->ends_at) {
        for (upkeep->phase = (struct phase_state){0}; !upkeep->phase.is_over;) {
            sekali_result result =
                handle_run_writer(cache, take_step, &(struct run){phase, upkeep});
            /* The entries are gone. Only their memory has to wait for the stalled writer. */
            if (result == SEKALI_BUSY && !upkeep->new_limit && options->to_size == UINT64_MAX)
                return SEKALI_OK;
            if (result != SEKALI_OK)
                return result;
            double share = upkeep->phase.is_over || upkeep->phase.done > 1 ? 1 : upkeep->phase.done;
            double reached = begins_at + share * (phase->ends_at - begins_at);
            done = reached > done ? reached : done;
            if (options->progress && options->progress(options->context, done) != 0)
                return SEKALI_INTERRUPTED;
        }
    }
    return SEKALI_OK;
}

static sekali_result run_upkeep(sekali *cache, const sekali_prune_options *options,
                                uint64_t new_limit, const struct phase *phases,
                                sekali_prune_report *report)
{
    struct upkeep *upkeep = calloc(1, sizeof *upkeep);
    if (!upkeep)
        return SEKALI_NO_MEMORY;
    upkeep->options = *options;
    upkeep->new_limit = new_limit;
    upkeep->report.struct_size = sizeof upkeep->report;
    sekali_result result = run_phases(cache, upkeep, phases);
    if (report)
        *report = upkeep->report;
    free(upkeep);
    return result;
}

static const sekali_prune_options default_options = SEKALI_PRUNE_OPTIONS_INIT;

sekali_result sekali_prune(sekali *cache, const sekali_prune_options *options,
                           sekali_prune_report *report)
{
    options = options ? options : &default_options;
    const struct phase *phases = options->flags & SEKALI_PRUNE_DRY_RUN ? dry_run : pruning;
    return stores_check_removal(cache, run_upkeep(cache, options, 0, phases, report));
}

sekali_result sekali_resize(sekali *cache, uint64_t max_size)
{
    if (max_size < store_least_size() || max_size > SEKALI_LARGEST_STORE)
        return SEKALI_INVALID;
    return run_upkeep(cache, &default_options, max_size, resizing, NULL);
}
