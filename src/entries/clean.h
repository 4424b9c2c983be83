/* The cleaner takes entries from the start of the log. Dead, void and expired ones go, and each of
 * the others is evicted or appended again. A pinned one is always appended. All of it needs the
 * write gate. */
#ifndef SEKALI_CLEAN_H
#define SEKALI_CLEAN_H

#include "entries/head.h"

enum keep { KEEP_ALL, KEEP_WORTHY, KEEP_NONE };

/* One call's cleaning, over any number of batches. */
struct cleaning {
    enum keep keep;
    uint64_t allowance;   /* the memory that moving entries may take; without it they are evicted */
    uint64_t store_bytes; /* of entries, once there is room */
    bool is_for_large;    /* room is needed for a large share of the store */

    uint64_t work;     /* about the bytes that could have been copied in the time */
    bool has_searched; /* for expired entries, as far as that paid */
    uint64_t evicted_entries;
    uint64_t evicted_bytes;
    uint64_t oldest_version; /* of the large values that have had no hit */
    uint64_t spared_version;
    unsigned spared_level;
    unsigned spared_times;
};

/* The most that a batch appends. */
uint64_t clean_batch_bytes(const struct store *store);

sekali_result clean_batch(struct writer *writer, struct cleaning *cleaning);

/* Notes when an entry expires. */
void clean_expect_expiry(const struct store *store, const struct head *head);

/* Removes the expired and void ones among the next entries of the index, so that they count as dead
 * wherever in the log they are. It looks at more for more bytes written. */
sekali_result clean_expired(struct writer *writer, uint64_t written_bytes);

#endif
