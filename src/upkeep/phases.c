/* The order of the phases of a prune and of a resize. */
#include "upkeep/upkeep.h"

#include "entries/write.h"
#include "store/gate.h"
#include "store/txn.h"

#include <stdlib.h>

static sekali_result run_locked(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct upkeep *upkeep = argument;
    struct snapshot snapshot;
    sekali_result result = write_lock(store, &snapshot);
    if (result != SEKALI_OK)
        return result;
    result = upkeep->phase.step(store, &snapshot, upkeep);
    gate_give_way(&store->control->write_gate);
    /* A step that moves the store has finished, and must not be run again. */
    return result == STORE_MOVED && store_has_moved(store) ? SEKALI_OK : result;
}

static sekali_result clear_debris(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    return entries_clear_debris(store);
}

struct phase {
    handle_step *step;
    locked_step *locked_step;
    double ends_at; /* share of the whole, for the progress callback */
};

static const struct phase dry_run[] = {
    {upkeep_survey, NULL, 0},
    {upkeep_remove_chosen, NULL, 1},
    {upkeep_estimate_shrinking, NULL, 1},
    {0},
};

static const struct phase emptying[] = {
    {upkeep_survey, NULL, 0},
    {run_locked, upkeep_discard_everything, 0},
    {run_locked, upkeep_give_back, 1},
    {0},
};

static const struct phase pruning[] = {
    {upkeep_survey, NULL, 0},
    {run_locked, upkeep_fix_span, 0},
    {upkeep_remove_chosen, NULL, 0.4},
    {clear_debris, NULL, 0.4},
    {run_locked, upkeep_renew_if_empty, 0.4},
    {run_locked, upkeep_sweep, 0.7},
    {clear_debris, NULL, 0.7},
    {run_locked, upkeep_repack, 0.8},
    {run_locked, upkeep_evict_excess, 0.85},
    {run_locked, upkeep_renew_if_empty, 0.85},
    {run_locked, upkeep_compact, 0.95},
    {run_locked, upkeep_give_back, 1},
    {0},
};

static const struct phase resizing[] = {
    {run_locked, upkeep_set_limit, 0},
    {run_locked, upkeep_evict_excess, 0.8},
    {run_locked, upkeep_compact, 0.9},
    {run_locked, upkeep_give_back, 1},
    {0},
};

static sekali_result run_phases(sekali *cache, struct upkeep *upkeep, const struct phase *phase)
{
    const sekali_prune_options *options = &upkeep->options;
    for (double begins_at = 0; phase->step; begins_at = phase++->ends_at) {
        upkeep->phase = (struct phase_state){.step = phase->locked_step};
        for (sekali_result result = SEKALI_MISS; result != SEKALI_OK;) {
            result = handle_run_writer(cache, phase->step, upkeep);
            if (result != SEKALI_OK && result != SEKALI_MISS)
                return result;
            double share = result == SEKALI_OK || upkeep->phase.done > 1 ? 1 : upkeep->phase.done;
            double done = begins_at + share * (phase->ends_at - begins_at);
            if (options->progress && options->progress(options->context, done) != 0)
                return SEKALI_INTERRUPTED;
        }
    }
    return SEKALI_OK;
}

static sekali_result give_up(struct store *store, struct snapshot *snapshot, struct upkeep *upkeep)
{
    (void)snapshot;
    if (store->control->ledger.copy_id == upkeep->copy.target.data_id)
        copy_cancel(store);
    if (upkeep->new_limit)
        store->control->ledger.old_limit = 0;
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
    if (result != SEKALI_OK && (upkeep->copy.target.data_id || new_limit)) {
        upkeep->phase.step = give_up;
        handle_run_writer(cache, run_locked, upkeep);
    }
    if (report)
        *report = upkeep->report;
    copy_release(&upkeep->copy);
    free(upkeep);
    return result;
}

static const sekali_prune_options default_options = SEKALI_PRUNE_OPTIONS_INIT;

sekali_result sekali_prune(sekali *cache, const sekali_prune_options *options,
                           sekali_prune_report *report)
{
    options = options ? options : &default_options;
    const struct phase *phases = pruning;
    if (options->flags & SEKALI_PRUNE_DRY_RUN)
        phases = dry_run;
    else if (options->flags & SEKALI_PRUNE_ALL && !options->name_space)
        phases = emptying;
    return run_upkeep(cache, options, 0, phases, report);
}

sekali_result sekali_resize(sekali *cache, uint64_t max_size)
{
    if (max_size < SEKALI_SMALLEST_STORE || max_size > SEKALI_LARGEST_STORE)
        return SEKALI_INVALID;
    return run_upkeep(cache, &default_options, max_size, resizing, NULL);
}
