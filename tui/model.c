/* Rates are taken for each namespace and then summed, so that resetting one namespace does not
 * disturb the others or the total. */
#include "model.h"

#include "allocate.h"

#include <math.h>
#include <string.h>

enum { NOTICE_SECONDS = 5 };

sekali_counter series_counter(enum series series)
{
    static const sekali_counter counters[SERIES_COUNT] = {
        [SERIES_HITS] = SEKALI_HITS,
        [SERIES_MISSES] = SEKALI_MISSES,
        [SERIES_UNIQUE] = SEKALI_MISSES_UNIQUE,
        [SERIES_WRITES] = SEKALI_STORED,
        [SERIES_EVICTIONS] = SEKALI_EVICTIONS,
    };
    return counters[series];
}

static size_t slot_of(const struct model *model, size_t age)
{
    return (model->intervals - 1 - age) % HISTORY_LENGTH;
}

static bool remembers(const struct model *model, size_t age)
{
    return age < model->intervals && age < HISTORY_LENGTH;
}

double model_rate(const struct model *model, const struct row *row, enum series series, size_t age)
{
    return remembers(model, age) ? row->rates[slot_of(model, age)][series] : NAN;
}

double model_span_seconds(const struct model *model, size_t intervals)
{
    double seconds = 0;
    for (size_t age = 0; age < intervals && remembers(model, age); age++)
        seconds += model->interval_seconds[slot_of(model, age)];
    return seconds;
}

double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

double model_lookup_rate(const struct model *model, const struct row *row, size_t age)
{
    return model_rate(model, row, SERIES_HITS, age) + model_rate(model, row, SERIES_MISSES, age);
}

double model_share(const struct model *model, const struct row *row, enum series series, size_t age)
{
    return ratio(model_rate(model, row, series, age), model_lookup_rate(model, row, age));
}

double row_amount(const struct row *row, sekali_counter counter)
{
    double amount = (double)row->counters[counter];
    return sekali_counter_describe(counter)->unit == SEKALI_UNIT_MICROSECONDS ? amount / 1e6
                                                                              : amount;
}

double row_mean_compute_seconds(const struct row *row)
{
    return ratio(row_amount(row, SEKALI_SECONDS_COMPUTING), row_amount(row, SEKALI_COMPUTED));
}

double row_saved_seconds(const struct row *row)
{
    bool is_timed = row->counters[SEKALI_COMPUTED] || row->counters[SEKALI_SECONDS_SAVED];
    return is_timed ? row_amount(row, SEKALI_SECONDS_SAVED) : NAN;
}

static int compare_name_to_row(const void *name, const void *row)
{
    return strcmp(name, (*(struct row *const *)row)->name);
}

static int compare_rows(const void *first, const void *second)
{
    return compare_name_to_row((*(struct row *const *)first)->name, second);
}

struct row *model_find(const struct model *model, const char *name)
{
    if (!model->row_count)
        return NULL;
    struct row **found =
        bsearch(name, model->rows, model->row_count, sizeof(struct row *), compare_name_to_row);
    return found ? *found : NULL;
}

static void free_rows(struct model *model)
{
    for (size_t i = 0; i < model->row_count; i++)
        free(model->rows[i]);
    free(model->rows);
    model->rows = NULL;
    model->row_count = 0;
}

static void give_notice(struct model *model, const char *notice)
{
    model->notice = notice;
    model->notice_time_seconds = model->sample.time_seconds;
}

static bool was_reset(const struct row *row, const uint64_t *counters)
{
    for (enum series series = 0; series < SERIES_COUNT; series++)
        if (counters[series_counter(series)] < row->counters[series_counter(series)])
            return true;
    return false;
}

static void measure(struct model *model, struct row *row, const uint64_t *counters)
{
    size_t slot = slot_of(model, 0);
    bool reset = was_reset(row, counters);
    if (reset)
        give_notice(model, "counters were reset");
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        sekali_counter counter = series_counter(series);
        uint64_t increase = counters[counter] - (reset ? 0 : row->counters[counter]);
        row->rates[slot][series] = (float)((double)increase / model->interval_seconds[slot]);
        model->total.rates[slot][series] += row->rates[slot][series];
    }
}

/* Rows are made anew from the sample, whose names they borrow, and inherit their history. */
static void update_rows(struct model *model, bool measuring)
{
    const struct sample *sample = &model->sample;
    struct row **rows = allocated(calloc(sample->namespace_count + 1, sizeof(struct row *)));
    for (size_t i = 0; i < sample->namespace_count; i++) {
        const struct sampled_namespace *sampled = &sample->namespaces[i];
        const struct row *earlier = model_find(model, sampled->name);
        struct row *row = rows[i] = allocated(malloc(sizeof *row));
        *row = earlier ? *earlier : (struct row){0};
        if (measuring)
            measure(model, row, sampled->counters);
        row->name = sampled->name;
        row->first_finding = NULL;
        row->flight_count = 0;
        memcpy(row->counters, sampled->counters, sizeof row->counters);
    }
    free_rows(model);
    qsort(rows, sample->namespace_count, sizeof(struct row *), compare_rows);
    model->rows = rows;
    model->row_count = sample->namespace_count;
    memcpy(model->total.counters, sample->totals, sizeof model->total.counters);
}

static void attach_findings_and_flights(struct model *model)
{
    const struct sample *sample = &model->sample;
    for (size_t i = 0; i < sample->finding_count; i++) {
        struct row *row = model_find(model, sample->findings[i].name_space);
        if (row && !row->first_finding)
            row->first_finding = &sample->findings[i];
    }
    for (size_t i = 0; i < sample->flight_count; i++) {
        struct row *row = model_find(model, sample->flights[i].name_space);
        if (row)
            row->flight_count++;
    }
}

static void begin_interval(struct model *model, double seconds)
{
    model->intervals++;
    size_t slot = slot_of(model, 0);
    model->interval_seconds[slot] = seconds;
    memset(model->total.rates[slot], 0, sizeof model->total.rates[slot]);
}

void model_update(struct model *model, struct sample sample)
{
    struct sample earlier = model->sample;
    bool had_store = model->has_store;
    model->sample = sample;
    model->has_store = sample.status == SEKALI_OK;
    if (sample.time_seconds - model->notice_time_seconds >= NOTICE_SECONDS)
        model->notice = NULL;

    bool same_store = had_store && model->has_store && earlier.store_id == sample.store_id;
    if (same_store) {
        begin_interval(model, fmax(sample.time_seconds - earlier.time_seconds, 1e-9));
    } else {
        if (had_store)
            give_notice(model, model->has_store ? "the store was replaced" : "the store is gone");
        else if (model->has_store)
            model->notice = NULL;
        model->intervals = 0;
        free_rows(model);
    }
    update_rows(model, same_store);
    attach_findings_and_flights(model);
    sample_free(&earlier);
}

void model_free(struct model *model)
{
    free_rows(model);
    sample_free(&model->sample);
}
