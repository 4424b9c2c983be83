/* The list of stores to choose from. */
#ifndef TUI_STORES_H
#define TUI_STORES_H

#include "survey.h"

struct store_summary {
    char path[sizeof((named_store){0}).path];
    char label[2 * SURVEY_NAME_SIZE];                                /* USER:NAME */
    double size_bytes, max_size_bytes, lookups, hit_ratio, findings; /* NAN if it is unreadable */
};

/* The caller frees `items`. */
struct store_summaries {
    struct store_summary *items;
    size_t count;
};

struct store_summaries stores_summarize(void);

#endif
