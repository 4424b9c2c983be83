/* The top of the screen. Each series has a labelled graph of its own, so that none is told by its
 * colour; they share one scale, so that their heights can be compared. */
#include "view.h"

#include "allocate.h"

#include <math.h>
#include <sys/param.h>

enum {
    LABEL_WIDTH = 8,
    NUMBER_WIDTH = 7,
    GRAPH_X = LABEL_WIDTH + 4 * NUMBER_WIDTH + 2,
    NARROWEST_GRAPH = 12,
    TALLEST_GRAPH = 4,
    LEADER_STEP = 4,
    LEVELS = 8,          /* of a graph, in one cell */
    LINES_BESIDES = 3,   /* the heading, the causes and the RAM */
    WIDEST_RAM_BAR = 40, /* in columns */
    NARROWEST_RAM_BAR = 4,
};

static const struct {
    const char *label;
    enum role role;
} series_looks[SERIES_COUNT] = {
    [SERIES_HITS] = {"Hits", ROLE_HIT},
    [SERIES_MISSES] = {"Misses", ROLE_MISS},
    [SERIES_UNIQUE] = {" unique", ROLE_UNIQUE},
};

struct graph {
    int width; /* 0: there is none */
    int height;
    double peak;
};

static double peak_rate(const struct model *model, const struct row *row, int intervals)
{
    double peak = 0;
    for (int age = 0; age < intervals; age++)
        for (enum series series = 0; series < SERIES_COUNT; series++)
            peak = fmax(peak, model_rate(model, row, series, (size_t)age));
    return peak;
}

/* One cell of a bar, `line` lines above the graph's base. The top level stays free, to keep the
 * graphs apart. Any activity is a bar, and zero is a dot. Where there is no data yet, a few dots
 * lead the eye from the label. */
static void draw_bar_cell(struct pen *pen, const struct graph *graph, enum role role, double rate,
                          int line)
{
    const wchar_t *bars = pen->canvas->unicode ? L" ▁▂▃▄▅▆▇█" : L" __--==##";
    int levels = rate > 0 ? (int)ceil(rate / graph->peak * (graph->height * LEVELS - 1)) : 0;
    bool leader = isnan(rate) && graph->height > 1 && pen->x % LEADER_STEP == 0;
    if (line == 0 && (rate == 0 || leader))
        pen_repeat(pen, ROLE_FAINT, L'.', 1);
    else
        pen_repeat(pen, role, bars[MAX(0, MIN(levels - line * LEVELS, LEVELS))], 1);
}

static void draw_titles(struct pen *pen)
{
    static const char *const titles[] = {"now/s", "share", "total", "share"};
    pen->x = LABEL_WIDTH;
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        pen_right(pen, ROLE_FAINT, titles[i], NUMBER_WIDTH);
}

static void draw_heading(struct pen *pen, const struct model *model, const struct graph *graph)
{
    /* The titles go right above the first numbers, which are at the foot of their graph. */
    struct pen titles = *pen;
    titles.y += graph->height - 1;
    draw_titles(&titles);
    if (graph->width && model->intervals) {
        double span = model_span_seconds(model, (size_t)graph->width);
        char scale[4 * SEKALI_UNIT_TEXT_SIZE];
        snprintf(scale, sizeof scale, "peak %s/s in the last %s",
                 format(STYLE_RATE, graph->peak).text,
                 format(STYLE_SECONDS, fmax(1, round(span))).text);
        pen->x = GRAPH_X;
        if (text_width(scale) <= graph->width)
            pen_right(pen, ROLE_FAINT, scale, graph->width);
    }
    pen_newline(pen);
}

static void draw_series(struct pen *pen, const struct model *model, const struct row *row,
                        enum series series, const struct graph *graph)
{
    enum role role = series_looks[series].role;
    double total = row_amount(row, series_counter(series));
    for (int line = graph->height - 1; line >= 0; line--) {
        if (line == 0) {
            const struct formatted numbers[] = {
                format(STYLE_RATE, model_rate(model, row, series, 0)),
                format(STYLE_SHARE, model_share_now(model, row, series)),
                format(STYLE_COUNT, total),
                format(STYLE_SHARE, ratio(total, row_amount(row, SEKALI_LOOKUPS))),
            };
            pen_left(pen, role, series_looks[series].label, LABEL_WIDTH);
            for (size_t i = 0; i < COUNT_OF(numbers); i++)
                pen_right(pen, i < 2 ? ROLE_STRONG : ROLE_PLAIN, numbers[i].text, NUMBER_WIDTH);
        }
        pen->x = GRAPH_X;
        for (int age = graph->width - 1; age >= 0; age--)
            draw_bar_cell(pen, graph, role, model_rate(model, row, series, (size_t)age), line);
        pen_newline(pen);
    }
}

static void draw_upstream(struct pen *pen, const struct row *row)
{
    double hits = row_amount(row, SEKALI_UPSTREAM_HITS);
    double asked = hits + row_amount(row, SEKALI_UPSTREAM_MISSES);
    double trouble = row_amount(row, SEKALI_UPSTREAM_TROUBLE);
    if (trouble > 0)
        pen_figure(pen, "Upstream trouble", ROLE_ALERT, format(STYLE_COUNT, trouble).text);
    if (asked > 0)
        pen_figure(pen, "Upstream hits", ROLE_STRONG, format(STYLE_SHARE, hits / asked).text);
}

static void draw_causes(struct pen *pen, const struct row *row)
{
    static const struct {
        const char *label;
        sekali_counter counter;
    } causes[] = {
        {"unique", SEKALI_MISSES_UNIQUE},
        {"expired", SEKALI_MISSES_EXPIRED},
        {"evicted", SEKALI_MISSES_EVICTED},
        {"other", SEKALI_MISSES_OTHER},
    };
    pen_left(pen, ROLE_LABEL, "Causes", LABEL_WIDTH);
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        double share = ratio(row_amount(row, causes[i].counter), row_amount(row, SEKALI_MISSES));
        pen_figure(pen, causes[i].label, share > 0 ? ROLE_STRONG : ROLE_PLAIN,
                   format(STYLE_SHARE, share).text);
    }
    double bypassed = row_amount(row, SEKALI_BYPASSED);
    if (bypassed > 0)
        pen_figure(pen, "Bypassed", ROLE_ALERT, format(STYLE_COUNT, bypassed).text);
    draw_upstream(pen, row);
    pen_newline(pen);
}

static void draw_ram_bar(struct pen *pen, const struct sample *sample, int width)
{
    double share = ratio((double)sample->size_bytes, (double)sample->max_size_bytes);
    int filled = (int)ceil(fmin(share, 1) * width);
    pen_text(pen, ROLE_STRONG, "[");
    pen_repeat(pen, ROLE_HIT, L'|', filled);
    pen_repeat(pen, ROLE_PLAIN, L' ', width - filled);
    pen_text(pen, ROLE_STRONG, "] ");
}

static void draw_ram(struct pen *pen, const struct sample *sample)
{
    static const char longest_rest[] = "[] 1023 MiB of 1023 MiB  Entries 1.00M  Saved 59m59s";
    pen_left(pen, ROLE_LABEL, "RAM", LABEL_WIDTH);
    int bar_width = MIN(pen_columns_left(pen) - (int)sizeof longest_rest, WIDEST_RAM_BAR);
    if (bar_width >= NARROWEST_RAM_BAR)
        draw_ram_bar(pen, sample, bar_width);
    pen_text(pen, ROLE_STRONG, format(STYLE_BYTES, (double)sample->size_bytes).text);
    pen_format(pen, ROLE_PLAIN, " of %s  ",
               format(STYLE_BYTES, (double)sample->max_size_bytes).text);
}

/* RAM is known for the whole store only; a namespace shows the size of its values. */
static void draw_contents(struct pen *pen, const struct model *model, const struct row *row)
{
    if (row == &model->total) {
        draw_ram(pen, &model->sample);
    } else {
        pen_left(pen, ROLE_LABEL, "Values", LABEL_WIDTH);
        pen_format(pen, ROLE_STRONG, "%s  ",
                   format(STYLE_BYTES, row_amount(row, SEKALI_VALUE_BYTES)).text);
    }
    pen_figure(pen, "Entries", ROLE_STRONG,
               format(STYLE_COUNT, row_amount(row, SEKALI_ENTRIES)).text);
    pen_figure(pen, "Saved", ROLE_STRONG,
               format(STYLE_SECONDS, row_amount(row, SEKALI_SECONDS_SAVED)).text);
    pen_newline(pen);
}

static void draw_one_line(struct pen *pen, const struct model *model, const struct row *row)
{
    pen_figure(pen, "Hit", ROLE_STRONG,
               format(STYLE_SHARE, column_value(COLUMN_RATIO, model, row)).text);
    pen_figure(pen, "Hits/s", ROLE_STRONG,
               format(STYLE_RATE, model_rate(model, row, SERIES_HITS, 0)).text);
    pen_figure(pen, "Misses/s", ROLE_STRONG,
               format(STYLE_RATE, model_rate(model, row, SERIES_MISSES, 0)).text);
    pen_figure(pen, "RAM", ROLE_STRONG, format(STYLE_BYTES, (double)model->sample.size_bytes).text);
    pen_newline(pen);
}

void view_meters(struct pen *pen, const struct model *model, const struct row *row, int room,
                 bool graphs)
{
    if (room < SERIES_COUNT + LINES_BESIDES || pen->canvas->width < GRAPH_X - 2) {
        if (room > 0)
            draw_one_line(pen, model, row);
        return;
    }
    struct graph graph = {.height = 1};
    if (graphs && pen->canvas->width - GRAPH_X >= NARROWEST_GRAPH) {
        graph.width = MIN(pen->canvas->width - GRAPH_X, HISTORY_LENGTH);
        graph.height = MIN((room - LINES_BESIDES) / SERIES_COUNT, TALLEST_GRAPH);
        graph.peak = peak_rate(model, row, graph.width);
    }
    draw_heading(pen, model, &graph);
    for (enum series series = 0; series < SERIES_COUNT; series++)
        draw_series(pen, model, row, series, &graph);
    draw_causes(pen, row);
    draw_contents(pen, model, row);
}
