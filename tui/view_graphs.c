/* Lookups as one stacked graph, and the hit ratio beside it. A column is an interval, the latest on
 * the right. Each layer has a shade of its own, so that none is told by its colour alone. */
#include "view_parts.h"

#include "allocate.h"

#include <math.h>
#include <sys/param.h>

enum {
    LEVELS = 8, /* of a bar, in one cell */
    SCALE_WIDTH = 5,
    GAP = 2,
    WIDTH_FOR_RATIO = 60,
    LINES_FOR_MIDDLE_MARK = 6,
    LAYERS = 3,
};

/* From the bottom. */
static const struct {
    const char *label;
    enum role role;
    wchar_t shade, ascii_shade;
} layers[LAYERS] = {
    {"hit", ROLE_HIT, L'█', L'#'},
    {"other miss", ROLE_MISS, L'▓', L'x'},
    {"unique", ROLE_UNIQUE, L'▒', L':'},
};

struct graph {
    const struct model *model;
    const struct row *row;
    int columns, lines;
    double top; /* of the scale */
    enum style style;
    void (*draw_cell)(struct pen *pen, const struct graph *graph, size_t age, int line);
};

/* The least number of the kind 1, 2, 3, 4, 5, 6, 8 times a power of ten. */
static double round_scale(double peak)
{
    static const double steps[] = {1, 2, 3, 4, 5, 6, 8};
    double power = pow(10, floor(log10(fmax(peak, 1))));
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i] * power >= peak)
            return steps[i] * power;
    return 10 * power;
}

static wchar_t shade_of(const struct pen *pen, int layer)
{
    return pen->canvas->unicode ? layers[layer].shade : layers[layer].ascii_shade;
}

/* Any activity is a bar, and an idle interval is a dot. */
static void draw_bar_cell(struct pen *pen, int layer, double height, int line, bool is_idle)
{
    const wchar_t *bars = pen->canvas->unicode ? L" ▁▂▃▄▅▆▇" : L" ___--==";
    int levels = height > 0 ? (int)ceil(height * LEVELS) - line * LEVELS : 0;
    if (is_idle && line == 0)
        pen_repeat(pen, ROLE_FAINT, L'.', 1);
    else if (levels <= 0)
        pen->x++;
    else
        pen_repeat(pen, layers[layer].role, levels < LEVELS ? bars[levels] : shade_of(pen, layer),
                   1);
}

/* A cell belongs to the layer that is at the middle of its filled part. */
static void draw_lookups_cell(struct pen *pen, const struct graph *graph, size_t age, int line)
{
    double scale = graph->lines / graph->top;
    double all = model_lookup_rate(graph->model, graph->row, age) * scale;
    double hits = model_rate(graph->model, graph->row, SERIES_HITS, age) * scale;
    double unique = model_rate(graph->model, graph->row, SERIES_UNIQUE, age) * scale;
    double middle = (line + fmin(all, line + 1)) / 2;
    draw_bar_cell(pen, middle <= hits ? 0 : middle <= all - unique ? 1 : 2, all, line, all == 0);
}

/* 0% is a line in the colour of misses, to tell it from an idle interval. */
static void draw_ratio_cell(struct pen *pen, const struct graph *graph, size_t age, int line)
{
    double share = model_share(graph->model, graph->row, SERIES_HITS, age);
    if (share == 0 && line == 0)
        pen_repeat(pen, ROLE_MISS, L'_', 1);
    else
        draw_bar_cell(pen, 0, share * graph->lines, line,
                      model_lookup_rate(graph->model, graph->row, age) == 0);
}

static void draw_graph(struct pen pen, const struct graph *graph)
{
    const wchar_t *axis = pen.canvas->unicode ? L"│┤" : L"|+";
    int left = pen.x;
    for (int line = graph->lines - 1; line >= 0; line--) {
        bool is_marked = line == graph->lines - 1 || line == 0 ||
                         (graph->lines >= LINES_FOR_MIDDLE_MARK && 2 * (line + 1) == graph->lines);
        double mark = line ? graph->top * (line + 1) / graph->lines : 0;
        pen.x = left;
        pen.y++;
        pen_right(&pen, ROLE_FAINT, is_marked ? format(graph->style, mark).text : "", SCALE_WIDTH);
        pen_repeat(&pen, ROLE_FAINT, axis[is_marked], 1);
        for (int age = graph->columns - 1; age >= 0; age--)
            graph->draw_cell(&pen, graph, (size_t)age, line);
    }
}

/* The title, the legend of `layer_count` layers and the time covered, as far as they fit. */
static void draw_heading(struct pen pen, const struct graph *graph, const char *title,
                         int layer_count)
{
    int right = pen.x + SCALE_WIDTH + 1 + graph->columns;
    pen_text(&pen, ROLE_LABEL, title);
    for (int layer = 0; layer < layer_count; layer++)
        pen_format(&pen, layers[layer].role, " %lc %s", (wint_t)shade_of(&pen, layer),
                   layers[layer].label);
    char span[2 * SEKALI_UNIT_TEXT_SIZE];
    double seconds = fmax(1, round(model_span_seconds(graph->model, (size_t)graph->columns)));
    int width = snprintf(span, sizeof span, "last %s", format(STYLE_SECONDS, seconds).text);
    if (graph->model->intervals && width < right - pen.x)
        pen_right(&pen, ROLE_FAINT, span, right - pen.x);
}

void view_graphs(struct pen *pen, const struct model *model, const struct row *row, int lines)
{
    int width = pen->canvas->width;
    int ratio_width = width >= WIDTH_FOR_RATIO ? width / 3 : 0;
    int lookups_width = ratio_width ? width - ratio_width - GAP : width;
    struct graph graph = {model,
                          row,
                          MIN(lookups_width - SCALE_WIDTH - 1, HISTORY_LENGTH),
                          lines - 1,
                          0,
                          STYLE_RATE,
                          draw_lookups_cell};
    for (int age = 0; age < graph.columns; age++)
        graph.top = fmax(graph.top, model_lookup_rate(model, row, (size_t)age));
    graph.top = round_scale(graph.top);
    draw_heading(*pen, &graph, "Lookups/s", LAYERS);
    draw_graph(*pen, &graph);
    if (ratio_width) {
        graph =
            (struct graph){model,          row, MIN(ratio_width - SCALE_WIDTH - 1, HISTORY_LENGTH),
                           lines - 1,      1,   STYLE_SHARE,
                           draw_ratio_cell};
        pen->x = lookups_width + GAP;
        draw_heading(*pen, &graph, "Hit ratio", 0);
        draw_graph(*pen, &graph);
    }
    pen->x = 0;
    pen->y += lines;
}
