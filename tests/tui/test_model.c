/* Rates, history and number formats. */
#include "samples.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

static struct model model;

static void free_model(void)
{
    model_free(&model);
}

TestSuite(model, .fini = free_model);

static void observe(double seconds, uint64_t hits, uint64_t misses)
{
    struct sample sample = sample_at(seconds);
    add_namespace(&sample, "pages", hits, misses);
    model_update(&model, sample);
}

static double total_rate(enum series series, size_t age)
{
    return model_rate(&model, &model.total, series, age);
}

Test(model, the_first_sample_gives_totals_but_no_rate)
{
    observe(10, 900, 100);
    cr_assert(isnan(total_rate(SERIES_HITS, 0)));
    cr_assert_eq(column_value(COLUMN_RATIO, &model, &model.total), 0.9);
}

Test(model, rates_use_the_time_that_really_passed)
{
    observe(10, 900, 100);
    observe(14, 1200, 200);
    cr_assert_eq(total_rate(SERIES_HITS, 0), 75);
    cr_assert_eq(total_rate(SERIES_UNIQUE, 0), 25);
    cr_assert_eq(model_share(&model, &model.total, SERIES_HITS, 0), 0.75);
    cr_assert_eq(model_span_seconds(&model, 50), 4);
}

Test(model, an_idle_interval_has_no_hit_ratio_but_one_of_misses_has)
{
    observe(1, 5, 5);
    observe(2, 5, 5);
    cr_assert(isnan(model_share(&model, &model.total, SERIES_HITS, 0)));
    cr_assert_eq(total_rate(SERIES_HITS, 0), 0);
    observe(3, 5, 6);
    cr_assert_eq(model_share(&model, &model.total, SERIES_HITS, 0), 0);
}

Test(model, resetting_one_namespace_leaves_the_others_rate_alone)
{
    for (int second = 0; second < 2; second++) {
        struct sample sample = sample_at(second);
        add_namespace(&sample, "reset", second ? 3 : 1000, 0);
        add_namespace(&sample, "kept", second ? 520 : 500, 0);
        model_update(&model, sample);
    }
    cr_assert_eq(model_rate(&model, model_find(&model, "reset"), SERIES_HITS, 0), 3);
    cr_assert_eq(total_rate(SERIES_HITS, 0), 23);
    cr_assert_str_eq(model.notice, "counters were reset");
    observe(60, 0, 0);
    cr_assert_null(model.notice);
}

Test(model, a_new_namespace_counts_from_zero)
{
    model_update(&model, sample_at(0));
    observe(2, 10, 0);
    cr_assert_eq(total_rate(SERIES_HITS, 0), 5);
}

Test(model, another_store_starts_a_new_history)
{
    observe(0, 0, 0);
    observe(1, 10, 0);
    struct sample replaced = sample_at(2);
    replaced.store_id++;
    add_namespace(&replaced, "pages", 5000, 0);
    model_update(&model, replaced);
    cr_assert(isnan(total_rate(SERIES_HITS, 0)));
    cr_assert_str_eq(model.notice, "the store was replaced");

    model_update(&model, (struct sample){.time_seconds = 3, .status = SEKALI_NO_STORE});
    cr_assert(!model.has_store && model.row_count == 0);
}

Test(model, the_history_keeps_the_latest_intervals)
{
    const int last = 3 * HISTORY_LENGTH + 7;
    uint64_t hits = 0;
    for (int second = 0; second <= last; second++)
        observe(second, hits += second, 0);
    for (int age = 0; age < HISTORY_LENGTH; age++) {
        cr_assert_eq(total_rate(SERIES_HITS, age), last - age);
        cr_assert_eq(model_rate(&model, model.rows[0], SERIES_HITS, age), last - age);
    }
    cr_assert(isnan(total_rate(SERIES_HITS, HISTORY_LENGTH)));
}

Test(format, rounding_hides_nothing)
{
    static const struct {
        enum style style;
        double number;
        const char *text;
    } cases[] = {
        {STYLE_COUNT, 9999, "9999"},    {STYLE_COUNT, 10000, "10.0k"},
        {STYLE_COUNT, 999999, "1.00M"}, {STYLE_COUNT, 0x1p64, "18.4E"},
        {STYLE_RATE, 0, "0"},           {STYLE_RATE, 0.01, "<0.1"},
        {STYLE_RATE, 2.5, "2.5"},       {STYLE_SHARE, 0, "0%"},
        {STYLE_SHARE, 1e-6, "<0.1%"},   {STYLE_SHARE, 0.99999, "99.9%"},
        {STYLE_SHARE, 1, "100%"},       {STYLE_SHARE, NAN, "-"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct formatted shown = format(cases[i].style, cases[i].number);
        cr_expect_str_eq(shown.text, cases[i].text);
    }
}

Test(format, counts_and_rates_fit_five_columns)
{
    double number = 0.001;
    while ((number *= 1.0007) < 0x1p64)
        if (strlen(format(STYLE_RATE, number).text) > 5)
            cr_assert_fail("%f is too wide", number);
}
