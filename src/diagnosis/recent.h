/* The latest misses and bypasses of a store. */
#ifndef SEKALI_DIAGNOSIS_RECENT_H
#define SEKALI_DIAGNOSIS_RECENT_H

#include "diagnosis/block.h"

enum {
    RECENT_MOST = RECENT_RINGS * RECENT_RING_RECORDS,
    RECENT_TEXT_SIZE = 169,
};

struct recent_miss {
    uint32_t check;
    uint32_t generation; /* of its space */
    int64_t time_ns;     /* by the wall clock */
    float seconds;       /* of the computation; negative if there was none to time */
    uint8_t space;
    uint8_t is_bypass;
    uint8_t outcome_at; /* where the text says why nothing was stored; else its length */
    char text[RECENT_TEXT_SIZE];
};

/* The least time at which a miss is listed in any case. */
#define RECENT_CHEAP_SECONDS 0.001

/* Whether to explain and list the next miss. That takes longer than a cheap miss itself, so in a
 * flood it is done for a sample. */
bool recent_wants_miss(const struct diagnosis_subject *subject);

/* `outcome` says why nothing was stored, or is NULL. A bypass has only that, and a NULL `why`. */
void recent_add(const struct diagnosis_subject *subject, const char *why, const char *outcome,
                double seconds);

/* Those of all namespaces in the block, the newest first. Returns how many. */
size_t recent_list(struct block *block, struct recent_miss misses[RECENT_MOST]);

#endif
