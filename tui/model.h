/* Turns successive samples into rates and their history. It knows no terminal and no clock.
 *
 * NAN stands for "no data", which is not zero: a rate before the second sample, or the hit ratio
 * of an interval without lookups. No rate is ever negative. */
#ifndef TUI_MODEL_H
#define TUI_MODEL_H

#include "sample.h"

#include <stdbool.h>

enum { HISTORY_LENGTH = 256 };

enum series {
    SERIES_HITS,
    SERIES_MISSES,
    SERIES_UNIQUE,
    SERIES_WRITES,
    SERIES_EVICTIONS,
    SERIES_COUNT
};

/* A namespace, or the sum of them all. */
struct row {
    char *name;
    uint64_t counters[SEKALI_COUNTER_COUNT];
    const struct finding *first_finding; /* or NULL */
    unsigned flight_count;
    float rates[HISTORY_LENGTH][SERIES_COUNT]; /* a ring, per second; see model_rate() */
};

struct model {
    struct sample sample;
    struct row total;
    struct row **rows; /* sorted by name */
    size_t row_count;
    bool has_store;
    size_t intervals; /* measured on this store */
    double interval_seconds[HISTORY_LENGTH];
    const char *notice; /* of a recent event, or NULL */
    double notice_time_seconds;
};

/* A model starts as all zeroes. It takes over the sample. */
void model_update(struct model *model, struct sample sample);
void model_free(struct model *model);

struct row *model_find(const struct model *model, const char *name);

sekali_counter series_counter(enum series series);

/* The rate `age` intervals ago; 0 is the latest. */
double model_rate(const struct model *model, const struct row *row, enum series series, size_t age);

/* The time that the latest `intervals` cover, as far as the history reaches. */
double model_span_seconds(const struct model *model, size_t intervals);

/* The same for all lookups, and a series' share of them. */
double model_lookup_rate(const struct model *model, const struct row *row, size_t age);
double model_share(const struct model *model, const struct row *row, enum series series,
                   size_t age);

double ratio(double part, double whole);
double row_mean_compute_seconds(const struct row *row);

/* NAN if all of its values were put, since their cost is not known. */
double row_saved_seconds(const struct row *row);

/* A counter in its natural unit: seconds, where the library counts microseconds. */
double row_amount(const struct row *row, sekali_counter counter);

#endif
