/* Pruning and resizing are phases of short steps, each of which leaves a valid store. */
#ifndef SEKALI_UPKEEP_H
#define SEKALI_UPKEEP_H

#include "entries/clean.h"
#include "entries/read.h"
#include "store/counters.h"

enum { UPKEEP_BATCH = 1024 };

struct upkeep {
    sekali_prune_options options;
    sekali_prune_report report;
    unsigned space;     /* SPACES if the namespace has none */
    uint64_t new_limit; /* of a resize */

    uint64_t kept_entries;
    uint64_t kept_bytes;
    uint64_t kept_footprint;

    /* Of the current phase; they start at zero. */
    struct phase_state {
        bool has_begun;
        bool is_over;
        double done;
        uint64_t generation;
        uint64_t cursor;
        uint64_t first;
        uint64_t end;
        struct cleaning cleaning;
    } phase;
    int64_t gauge_errors[SPACES][2];
    int64_t entries_error;
    int64_t live_bytes_error;
    int64_t pinned_bytes_error;
    struct listed_entry batch[UPKEEP_BATCH];
};

/* A step sets `phase.is_over` when its phase has no more to do. */
typedef sekali_result upkeep_step(struct writer *writer, struct upkeep *upkeep);

/* choose.c: which entries go. These need no gate. */
upkeep_step upkeep_survey;
upkeep_step upkeep_remove_chosen;
upkeep_step upkeep_trim_namespace;
upkeep_step upkeep_estimate_shrinking;
upkeep_step upkeep_recount_entries;

/* shrink.c: making the files smaller. These run with the write gate held. */
upkeep_step upkeep_set_limit;
upkeep_step upkeep_shrink_index;
upkeep_step upkeep_compact;
upkeep_step upkeep_evict_excess;
upkeep_step upkeep_recount_files;

#endif
