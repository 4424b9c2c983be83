/* The frame: title, tabs and footer, and how a screen's lines are shared among the parts. As the
 * screen shrinks, the graphs give way first and the list last. */
#include "view.h"

#include "allocate.h"
#include "input.h"
#include "view_parts.h"

#include <limits.h>
#include <sys/param.h>

enum {
    LINES_FOR_TITLE = 3, /* the least height at which each part appears */
    LINES_FOR_FOOTER = 5,
    LINES_FOR_TABS = 7,
    LINES_FOR_METERS = 12,
    LINES_FOR_GAPS = 30,
    LEAST_METER_LINES = 5,
    FULL_METER_LINES = 8,
    LEAST_GRAPH_LINES = 4,
    MOST_GRAPH_LINES = 17,
    LINES_BELOW_GRAPHS = 12,
    LEAST_MISS_LINES = 4,
    WIDTH_FOR_GRAPHS = 37,
    WIDTH_FOR_AGE = 70,
    SUMMARY_LINES = 5,     /* that findings may take from a table that needs them too */
    SNAPSHOT_WIDTH = 100,  /* or more, so as to hold the longest name */
    SNAPSHOT_NUMBERS = 80, /* the columns beside that name */
};

static void draw_title(struct pen *pen, const struct monitor *monitor)
{
    char state[SEKALI_TEXT_SIZE];
    if (monitor->paused)
        snprintf(state, sizeof state, " PAUSED");
    else if (monitor->model.notice)
        snprintf(state, sizeof state, " %s", monitor->model.notice);
    else if (monitor->model.has_store && !monitor->stores.count &&
             pen->canvas->width >= WIDTH_FOR_AGE)
        snprintf(state, sizeof state, " totals of %s, every %s",
                 format(STYLE_SECONDS, monitor->model.sample.counted_seconds).text,
                 format(STYLE_SECONDS, (double)monitor->interval_ms / 1000).text);
    else
        snprintf(state, sizeof state, " every %s",
                 format(STYLE_SECONDS, (double)monitor->interval_ms / 1000).text);

    pen_text(pen, ROLE_STRONG, "sekali top  ");
    int room = pen_columns_left(pen) - text_width(state);
    const char *scope = monitor->opened ? monitor->opened : monitor->only_namespace;
    if (scope && room > 0) {
        pen_fit(pen, ROLE_SELECTED, scope, room / 2);
        pen_text(pen, ROLE_PLAIN, " in ");
        room = pen_columns_left(pen) - text_width(state);
    }
    pen_left(pen, ROLE_PLAIN, monitor->stores.count ? "Choose a store" : monitor->path, room);
    pen_line(pen, monitor->paused || monitor->model.notice ? ROLE_ALERT : ROLE_FAINT, state);
}

static void draw_filter(struct pen *pen, const struct monitor *monitor)
{
    pen_text(pen, ROLE_LABEL, "Filter: ");
    pen_format(pen, ROLE_STRONG, "%ls", monitor->filter);
    pen_text(pen, ROLE_STRONG, monitor->typing_filter ? "_  " : "  ");
}

static void draw_footer(struct pen *pen, struct monitor *monitor)
{
    unsigned context = input_context(monitor);
    if (monitor->typing_filter || (monitor->filter[0] && (context & ON_LIST)))
        draw_filter(pen, monitor);
    for (const struct binding *binding = bindings; binding < bindings + binding_count; binding++) {
        int left = pen->x;
        if (!(binding->hinted_on & context))
            continue;
        pen_figure(pen, binding->hint_key, ROLE_PLAIN, binding->hint);
        view_target(pen, monitor, left, TARGET_KEY, binding->keys[0]);
    }
}

/* "3/200" or "1-15/46", at the right end of the pen's line. */
static void draw_position(struct pen *pen, long first, long last, long count)
{
    char text[3 * SEKALI_UNIT_TEXT_SIZE];
    int width = first < last ? snprintf(text, sizeof text, "%ld-%ld/%ld", first, last, count)
                             : snprintf(text, sizeof text, "%ld/%ld", first, count);
    if (width <= pen_columns_left(pen))
        pen_right(pen, ROLE_FAINT, text, pen_columns_left(pen));
}

static void draw_tabs(struct pen *pen, struct monitor *monitor)
{
    static const char *const titles[TAB_COUNT] = {"Namespaces", "Findings", "Recent misses",
                                                  "In flight"};
    static const char all_tabs[] =
        "[Namespaces 200] [Findings 10] [Recent misses 80] [In flight 10]";
    for (enum tab tab = 0; tab < TAB_COUNT; tab++) {
        size_t count = monitor->lists[tab].count;
        int left = pen->x;
        bool alarming = tab == TAB_FINDINGS && count;
        if (tab == monitor->tab)
            pen_format(pen, alarming ? ROLE_ALERT : ROLE_STRONG, "[%s %zu] ", titles[tab], count);
        else if (pen->canvas->width >= (int)sizeof all_tabs)
            pen_format(pen, alarming ? ROLE_ALERT : ROLE_PLAIN, " %s %zu  ", titles[tab], count);
        view_target(pen, monitor, left, TARGET_TAB, (int)tab);
    }
    const struct list *list = &monitor->lists[monitor->tab];
    long position = (long)list->cursor + 1;
    if (list->count > 1)
        draw_position(pen, position, position, (long)list->count);
    pen_newline(pen);
}

/* Findings go below the table, so that it stays put when one appears. Recent misses take what
 * room is left. */
static void draw_overview(struct pen *pen, struct monitor *monitor)
{
    int room = pen_lines_left(pen);
    int gap = pen->canvas->height >= LINES_FOR_GAPS;
    int table_lines = 1 + (int)MAX(monitor->lists[TAB_NAMESPACES].count, 1);
    int reserved = MIN(MAX(SUMMARY_LINES, room / 4), MAX(room - 1, 0));

    struct pen summary = pen_for_measuring(pen, MAX(room - table_lines - gap, reserved));
    view_finding_summary(&summary, monitor);
    int summary_lines = MIN(summary.y, summary.bottom);

    int bottom = pen->bottom;
    pen->bottom -= summary_lines ? summary_lines + gap : 0;
    view_table(pen, monitor, true);
    pen->y += gap;
    pen->bottom = bottom;
    view_finding_summary(pen, monitor);
    pen->y += !gap && !summary_lines;
    if (pen_lines_left(pen) >= LEAST_MISS_LINES && monitor->lists[TAB_MISSES].count)
        view_misses(pen, monitor, false);
}

static void draw_page(struct pen *pen, struct monitor *monitor, long *scroll, struct pen *footer,
                      void (*page)(struct pen *, const struct monitor *))
{
    struct pen ruler = pen_for_measuring(pen, 0);
    page(&ruler, monitor);
    int room = pen_lines_left(pen);
    monitor->page_lines = MAX(room - 1, 1);
    *scroll = MAX(0, MIN(*scroll, ruler.y - room));
    if (ruler.y > room)
        draw_position(footer, *scroll + 1, *scroll + room, ruler.y);
    pen->top = pen->y;
    pen->y -= (int)*scroll;
    page(pen, monitor);
}

static void draw_waiting(struct pen *pen, const struct sample *sample)
{
    bool missing = sample->status == SEKALI_NO_STORE;
    pen->y += pen->canvas->height >= LINES_FOR_TABS;
    pen_paragraph(pen, missing ? ROLE_STRONG : ROLE_ALERT,
                  missing ? "Waiting for the store to appear." : "Waiting for a usable store.", 0);
    pen_paragraph(pen, ROLE_PLAIN,
                  missing
                      ? "The first program that caches a value makes it. To watch another, press o."
                      : sample->trouble,
                  0);
}

static void draw_meters(struct pen *pen, const struct monitor *monitor)
{
    const struct model *model = &monitor->model;
    const struct row *opened = monitor->opened ? model_find(model, monitor->opened) : NULL;
    int height = pen->canvas->height;
    int room = height >= LINES_FOR_METERS ? MAX(height - LINES_FOR_METERS, LEAST_METER_LINES)
                                          : height >= LINES_FOR_FOOTER;
    if (monitor->opened && !opened)
        return;
    const struct row *row = opened ? opened : &model->total;
    view_meters(pen, model, row, room);
    pen->y += height >= LINES_FOR_GAPS;
    /* An odd number, so that the scale's middle falls on a line. */
    int lines = MIN((height / 4) | 1, MOST_GRAPH_LINES);
    lines = MIN(lines, pen_lines_left(pen) - LINES_BELOW_GRAPHS + 1);
    if (lines >= LEAST_GRAPH_LINES && pen->canvas->width >= WIDTH_FOR_GRAPHS)
        view_graphs(pen, model, row, lines);
    pen->y += height >= LINES_FOR_GAPS;
}

static void draw_list(struct pen *pen, struct monitor *monitor)
{
    if (pen->canvas->height >= LINES_FOR_TABS)
        draw_tabs(pen, monitor);
    if (monitor->tab == TAB_NAMESPACES)
        draw_overview(pen, monitor);
    else if (monitor->tab == TAB_FINDINGS)
        view_findings(pen, monitor);
    else if (monitor->tab == TAB_MISSES)
        view_misses(pen, monitor, true);
    else
        view_flights(pen, monitor, true);
}

void view_screen(struct canvas *canvas, struct monitor *monitor)
{
    int footer_y = canvas->height - (canvas->height >= LINES_FOR_FOOTER || monitor->typing_filter);
    struct pen footer = canvas_pen(canvas, footer_y, canvas->height);
    struct pen pen = canvas_pen(canvas, 0, footer_y);
    monitor->target_count = 0;
    draw_footer(&footer, monitor);
    if (canvas->height >= LINES_FOR_TITLE)
        draw_title(&pen, monitor);

    if (monitor->helping) {
        draw_page(&pen, monitor, &monitor->help_scroll, &footer, view_help);
    } else if (monitor->stores.count) {
        view_stores(&pen, monitor);
    } else if (!monitor->model.has_store) {
        draw_waiting(&pen, &monitor->model.sample);
    } else {
        draw_meters(&pen, monitor);
        if (monitor->opened)
            draw_page(&pen, monitor, &monitor->namespace_scroll, &footer, view_namespace);
        else
            draw_list(&pen, monitor);
    }
}

static int draw_snapshot(struct canvas *canvas, struct monitor *monitor)
{
    struct pen pen = canvas_pen(canvas, 0, INT_MAX / 2);
    pen_text(&pen, ROLE_PLAIN, "sekali top  ");
    pen_paragraph(&pen, ROLE_PLAIN, monitor->path, pen.x);
    view_meters(&pen, &monitor->model, &monitor->model.total, FULL_METER_LINES);
    pen_newline(&pen);
    view_table(&pen, monitor, false);
    if (monitor->lists[TAB_FLIGHTS].count) {
        pen_newline(&pen);
        view_flights(&pen, monitor, false);
    }
    int lines = pen.y;
    pen_newline(&pen);
    for (size_t i = 0; i < monitor->model.sample.finding_count; i++) {
        view_finding(&pen, &monitor->model.sample.findings[i]);
        lines = pen.y - 1;
    }
    return lines;
}

struct canvas view_snapshot(struct monitor *monitor)
{
    int needed = view_name_width(&monitor->model) + SNAPSHOT_NUMBERS;
    struct canvas ruler = canvas_new(MAX(needed, SNAPSHOT_WIDTH), 0);
    struct canvas canvas = canvas_new(ruler.width, draw_snapshot(&ruler, monitor));
    canvas_free(&ruler);
    draw_snapshot(&canvas, monitor);
    return canvas;
}
