/* Reading and writing one entry, as steps for handle_run(). */
#ifndef SEKALI_CACHE_STEPS_H
#define SEKALI_CACHE_STEPS_H

#include "entries/read.h"
#include "entries/write.h"

static inline sekali_result step_read(struct store *store, void *query, unsigned stripe)
{
    (void)stripe;
    return entry_read(store, query);
}

static inline sekali_result step_write(struct store *store, void *new_entry, unsigned stripe)
{
    (void)stripe;
    return entry_write(store, new_entry);
}

#endif
