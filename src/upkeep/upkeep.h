/* Pruning and resizing are phases of short steps, each of which leaves a valid store. A step gives
 * SEKALI_MISS while its phase has more to do. */
#ifndef SEKALI_UPKEEP_H
#define SEKALI_UPKEEP_H

#include "entries/read.h"
#include "handle.h"
#include "store/copy.h"

enum { UPKEEP_BATCH = 512, KEPT_BITS = 1 << 24 };

struct upkeep;

/* Runs with the write gate held. */
typedef sekali_result locked_step(struct store *store, struct snapshot *snapshot,
                                  struct upkeep *upkeep);

struct upkeep {
    sekali_prune_options options;
    sekali_prune_report report;
    unsigned space;     /* SPACES if the namespace has none */
    uint64_t new_limit; /* of a resize */

    uint64_t kept_entries;
    uint64_t kept_bytes;
    struct copy copy;

    /* The entries that were there at the start, and a bit for the sequence of each that stays. */
    uint64_t generation;
    struct log_span span;
    uint64_t oldest;
    uint64_t kept[KEPT_BITS / 64];

    /* Of the current phase; they start at zero. */
    struct phase_state {
        locked_step *step;
        struct tree_key hand;
        double done;
        uint64_t units;
        uint64_t horizon_txn;
    } phase;
    struct listed_entry batch[UPKEEP_BATCH];
};

/* choose.c: which entries go. */
handle_step upkeep_survey;
handle_step upkeep_remove_chosen;
handle_step upkeep_estimate_shrinking;
locked_step upkeep_fix_span;
locked_step upkeep_discard_everything;
locked_step upkeep_sweep;

/* shrink.c: making the files smaller. */
locked_step upkeep_set_limit;
locked_step upkeep_repack;
locked_step upkeep_evict_excess;
locked_step upkeep_renew_if_empty;
locked_step upkeep_compact;
locked_step upkeep_give_back;

#endif
