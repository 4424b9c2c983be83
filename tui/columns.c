/* Where each column's number comes from. */
#include "columns.h"

static double rate(const struct model *model, const struct row *row, int series)
{
    return model_rate(model, row, series, 0);
}

static double share_now(const struct model *model, const struct row *row, int series)
{
    return model_share(model, row, series, 0);
}

static double amount(const struct model *model, const struct row *row, int counter)
{
    (void)model;
    return row_amount(row, counter);
}

static double share(const struct model *model, const struct row *row, int counter)
{
    return ratio(amount(model, row, counter), amount(model, row, SEKALI_LOOKUPS));
}

static double mean_compute(const struct model *model, const struct row *row, int unused)
{
    (void)model, (void)unused;
    return row_mean_compute_seconds(row);
}

static double saved(const struct model *model, const struct row *row, int unused)
{
    (void)model, (void)unused;
    return row_saved_seconds(row);
}

static double flights(const struct model *model, const struct row *row, int unused)
{
    (void)model, (void)unused;
    return row->flight_count;
}

const struct column table_columns[COLUMN_COUNT] = {
    [COLUMN_NAME] = {"NAMESPACE", 10, 0, STYLE_COUNT, 0, NULL,
                     "What is computed; \"!\" marks one with a finding"},
    [COLUMN_HIT_RATE] = {"HITS/s", 7, 3, STYLE_RATE, SERIES_HITS, rate,
                         "Hits a second, in the last interval"},
    [COLUMN_MISS_RATE] = {"MISS/s", 7, 4, STYLE_RATE, SERIES_MISSES, rate,
                          "Misses a second, in the last interval"},
    [COLUMN_UNIQUE_RATE] = {"UNIQ/s", 7, 9, STYLE_RATE, SERIES_UNIQUE, rate,
                            "Misses a second of keys not seen before"},
    [COLUMN_WRITE_RATE] = {"WRITE/s", 8, 10, STYLE_RATE, SERIES_WRITES, rate,
                           "Values stored a second"},
    [COLUMN_RATIO_NOW] = {"NOW%", 6, 5, STYLE_SHARE, SERIES_HITS, share_now,
                          "Hit ratio of the last interval; a dash when idle"},
    [COLUMN_RATIO] = {"HIT%", 6, 1, STYLE_SHARE, SEKALI_HITS, share,
                      "Hit ratio since the counters began"},
    [COLUMN_LOOKUPS] = {"LOOKUPS", 8, 2, STYLE_COUNT, SEKALI_LOOKUPS, amount, NULL},
    [COLUMN_UNIQUE] = {"UNIQUE", 7, 12, STYLE_COUNT, SEKALI_MISSES_UNIQUE, amount, NULL},
    [COLUMN_EXPIRED] = {"EXPIRED", 8, 13, STYLE_COUNT, SEKALI_MISSES_EXPIRED, amount, NULL},
    [COLUMN_EVICTED] = {"EVICTED", 8, 14, STYLE_COUNT, SEKALI_MISSES_EVICTED, amount, NULL},
    [COLUMN_BYPASSED] = {"BYPASSED", 9, 15, STYLE_COUNT, SEKALI_BYPASSED, amount, NULL},
    [COLUMN_ENTRIES] = {"ENTRIES", 8, 7, STYLE_COUNT, SEKALI_ENTRIES, amount, NULL},
    [COLUMN_SIZE] = {"SIZE", 10, 8, STYLE_BYTES, SEKALI_VALUE_BYTES, amount, NULL},
    [COLUMN_COMPUTE] = {"COMPUTE", 8, 10, STYLE_SECONDS, 0, mean_compute,
                        "Mean time of one computation"},
    [COLUMN_SAVED] = {"SAVED", 7, 6, STYLE_SECONDS, 0, saved,
                      "Compute time that hits did not spend; a dash for values that were put, "
                      "whose cost is not known"},
    [COLUMN_FLIGHTS] = {"FLIGHTS", 8, 11, STYLE_COUNT, 0, flights, "Computations going on now"},
};

double column_value(enum column_id id, const struct model *model, const struct row *row)
{
    return table_columns[id].value(model, row, table_columns[id].argument);
}

const char *column_help(enum column_id id)
{
    const struct column *column = &table_columns[id];
    return column->help ? column->help : sekali_counter_describe(column->argument)->help;
}
