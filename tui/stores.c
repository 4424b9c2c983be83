#include "stores.h"

#include "allocate.h"
#include "model.h"

#include <math.h>
#include <stdio.h>

static void summarize(const named_store *store, store_reading *reading,
                      struct store_summary *summary)
{
    read_store_in_child(store->path, NULL, reading);
    bool is_read = reading->status == SEKALI_OK;
    snprintf(summary->path, sizeof summary->path, "%s", store->path);
    snprintf(summary->label, sizeof summary->label, "%s:%s", store->owner, store->name);
    summary->size_bytes = is_read ? (double)reading->size_bytes : NAN;
    summary->max_size_bytes = is_read ? (double)reading->max_size_bytes : NAN;
    summary->lookups = is_read ? (double)reading->totals[SEKALI_LOOKUPS] : NAN;
    summary->findings = is_read ? (double)reading->findings : NAN;
    summary->hit_ratio = ratio((double)reading->totals[SEKALI_HITS], summary->lookups);
}

struct store_summaries stores_summarize(void)
{
    store_list stores;
    list_stores(&stores);
    store_reading *reading = allocated(malloc(sizeof *reading));
    struct store_summaries summaries = {
        allocated(calloc(stores.count + 1, sizeof *summaries.items)), stores.count};
    for (size_t i = 0; i < stores.count; i++)
        summarize(&stores.items[i], reading, &summaries.items[i]);
    free(reading);
    free(stores.items);
    return summaries;
}
