/* The tables: namespaces, recent misses, computations in flight, and stores. */
#include "view_parts.h"

#include "allocate.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    KIND_WIDTH = 15, /* of a finding's kind */
    PID_WIDTH = 10,
    FLIGHT_CELL_WIDTH = 9,
    WIDTH_FOR_MISS_AGE = 60,
    TIME_WIDTH = 7,
    STORE_CELL_WIDTH = 10,
    STORE_CELLS = 5,
    LINES_FOR_HEADING = 3,
};

struct layout {
    int name_width;
    bool shown[COLUMN_COUNT];
    bool shows_kind;
};

/* Scrolls the list so that its cursor is within the pen's remaining lines. */
static void reveal_cursor(const struct pen *pen, struct monitor *monitor, struct list *list)
{
    monitor->page_lines = MAX(pen_lines_left(pen), 1);
    size_t room = (size_t)monitor->page_lines;
    list->top = MIN(list->top, list->count > room ? list->count - room : 0);
    list->top = MIN(list->top, list->cursor);
    if (list->cursor >= list->top + room)
        list->top = list->cursor + 1 - room;
}

/* `list` is NULL where it has no cursor. */
static void end_row(struct pen *pen, struct monitor *monitor, const struct list *list, size_t item)
{
    pen->x = pen->canvas->width;
    if (list)
        view_target(pen, monitor, 0, TARGET_ITEM, (int)item);
    if (list && item == list->cursor) {
        pen->x = 0;
        pen_text(pen, ROLE_SELECTED, ">");
        pen_highlight(pen, ROLE_SELECTED);
    }
    pen_newline(pen);
}

static bool claim(int *room, int width)
{
    bool fits = *room >= width + 1;
    if (fits)
        *room -= width + 1;
    return fits;
}

/* Names get up to a third of the width, or all they need in a snapshot. Then comes the column
 * that is sorted by, then the others by rank, and long names get what is left. */
static struct layout lay_out(const struct monitor *monitor, int width, bool has_cursor)
{
    struct layout layout = {.shown[COLUMN_NAME] = true};
    int wanted = view_name_width(&monitor->model);
    int share = MAX(width / 3, table_columns[COLUMN_NAME].width);
    layout.name_width = has_cursor ? MIN(wanted, share) : wanted;
    int room = width - VIEW_MARGIN - layout.name_width - 1;
    if (monitor->sort_column != COLUMN_NAME)
        layout.shown[monitor->sort_column] =
            claim(&room, table_columns[monitor->sort_column].width);
    bool fits = true;
    for (int rank = 0; fits && rank < COLUMN_COUNT; rank++)
        for (enum column_id id = 0; id < COLUMN_COUNT; id++)
            if (table_columns[id].rank == rank && !layout.shown[id])
                fits = layout.shown[id] = claim(&room, table_columns[id].width);
    layout.shows_kind = fits && claim(&room, KIND_WIDTH);
    layout.name_width += fits ? MIN(room, wanted - layout.name_width) : room;
    return layout;
}

static void draw_table_heading(struct pen *pen, struct monitor *monitor,
                               const struct layout *layout)
{
    const wchar_t *arrows = pen->canvas->unicode ? L"▲▼" : L"^v";
    wchar_t arrow = arrows[monitor_sorts_descending(monitor)];
    pen_highlight(pen, ROLE_HEADING);
    pen->x = VIEW_MARGIN;
    for (enum column_id id = 0; id < COLUMN_COUNT; id++) {
        if (!layout->shown[id])
            continue;
        int left = pen->x;
        bool sorted = id == monitor->sort_column;
        enum role role = sorted ? ROLE_SELECTED : ROLE_HEADING;
        if (id == COLUMN_NAME)
            pen_text(pen, role, table_columns[id].title);
        else
            pen_right(pen, role, table_columns[id].title, table_columns[id].width);
        pen_repeat(pen, role, sorted ? arrow : L' ', 1);
        if (id == COLUMN_NAME)
            pen->x = VIEW_MARGIN + layout->name_width + 1;
        view_target(pen, monitor, left, TARGET_COLUMN, (int)id);
    }
    if (layout->shows_kind)
        pen_text(pen, ROLE_HEADING, " FINDING");
    pen_newline(pen);
}

static void draw_name(struct pen *pen, const struct row *row, int width)
{
    pen_right(pen, ROLE_ALERT, row->first_finding ? "!" : "", VIEW_MARGIN);
    pen_left(pen, row->first_finding ? ROLE_ALERT : ROLE_PLAIN, row->name, width);
}

static void draw_row(struct pen *pen, const struct model *model, const struct row *row,
                     const struct layout *layout)
{
    draw_name(pen, row, layout->name_width);
    for (enum column_id id = COLUMN_NAME + 1; id < COLUMN_COUNT; id++) {
        if (!layout->shown[id])
            continue;
        double value = column_value(id, model, row);
        bool notable = value > 0 || (value == 0 && table_columns[id].style == STYLE_SHARE);
        pen->x++;
        pen_right(pen, notable ? ROLE_PLAIN : ROLE_FAINT,
                  format(table_columns[id].style, value).text, table_columns[id].width);
    }
    if (layout->shows_kind && row->first_finding)
        pen_format(pen, ROLE_ALERT, "  %s", row->first_finding->kind);
}

/* With no line for a heading, the numbers carry their own labels. */
static void draw_labelled_row(struct pen *pen, const struct monitor *monitor, const struct row *row)
{
    enum column_id sorted = monitor->sort_column;
    draw_name(pen, row, MIN(view_name_width(&monitor->model), pen->canvas->width / 3));
    pen->x++;
    const enum column_id ids[] = {sorted, COLUMN_RATIO};
    for (size_t i = sorted == COLUMN_NAME || sorted == COLUMN_RATIO; i < COUNT_OF(ids); i++) {
        const struct column *column = &table_columns[ids[i]];
        pen_figure(pen, column->title, ROLE_PLAIN,
                   format(column->style, column_value(ids[i], &monitor->model, row)).text);
    }
}

void view_table(struct pen *pen, struct monitor *monitor, bool has_cursor)
{
    struct list *list = &monitor->lists[TAB_NAMESPACES];
    struct layout layout = lay_out(monitor, pen->canvas->width, has_cursor);
    bool has_heading = pen_lines_left(pen) != 1;
    if (has_heading)
        draw_table_heading(pen, monitor, &layout);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.row_count, "No lookups yet.");
    reveal_cursor(pen, monitor, list);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        if (has_heading)
            draw_row(pen, &monitor->model, list->items[i].subject, &layout);
        else
            draw_labelled_row(pen, monitor, list->items[i].subject);
        end_row(pen, monitor, has_cursor ? list : NULL, i);
    }
}

static void draw_flight_cells(struct pen *pen, enum role role, int name_width,
                              const char *const cells[4])
{
    pen->x = VIEW_MARGIN;
    pen_left(pen, role, cells[0], name_width);
    for (int i = 1; i < 4; i++)
        pen_right(pen, role, cells[i], i == 1 ? PID_WIDTH : FLIGHT_CELL_WIDTH);
}

void view_flights(struct pen *pen, struct monitor *monitor, bool has_cursor)
{
    struct list *list = &monitor->lists[TAB_FLIGHTS];
    int wanted = view_name_width(&monitor->model);
    int room = pen->canvas->width - VIEW_MARGIN - PID_WIDTH - 2 * FLIGHT_CELL_WIDTH;
    int name_width = MIN(wanted, MAX(room, table_columns[COLUMN_NAME].width));
    pen_highlight(pen, ROLE_HEADING);
    draw_flight_cells(pen, ROLE_HEADING, name_width,
                      (const char *[]){"NAMESPACE", "OWNER PID", "AGE", "WAITERS"});
    pen_newline(pen);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.sample.flight_count, "Nothing is being computed.");
    reveal_cursor(pen, monitor, list);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        const struct flight *flight = list->items[i].subject;
        struct formatted owner, age = format(STYLE_SECONDS, flight->age_seconds);
        struct formatted waiters = format(STYLE_COUNT, flight->waiters);
        snprintf(owner.text, sizeof owner.text, "%" PRId64, flight->owner_pid);
        draw_flight_cells(pen, flight->waiters ? ROLE_STRONG : ROLE_PLAIN, name_width,
                          (const char *[]){flight->name_space, owner.text, age.text, waiters.text});
        end_row(pen, monitor, has_cursor ? list : NULL, i);
    }
}

static void draw_miss_cells(struct pen *pen, enum role role, int name_width,
                            const char *const cells[4])
{
    pen->x = VIEW_MARGIN - 1;
    if (pen->canvas->width >= WIDTH_FOR_MISS_AGE)
        pen_right(pen, role, cells[0], TIME_WIDTH);
    pen_right(pen, role, cells[1], TIME_WIDTH + 1);
    pen->x += VIEW_MARGIN;
    pen_left(pen, role, cells[2], name_width);
    struct pen rest = *pen;
    rest.x++;
    pen_line(&rest, role, cells[3]);
}

void view_misses(struct pen *pen, struct monitor *monitor, bool has_cursor)
{
    struct list *list = &monitor->lists[TAB_MISSES];
    int name_width = MIN(view_name_width(&monitor->model),
                         MAX(pen->canvas->width / 5, (int)strlen("NAMESPACE")));
    pen_highlight(pen, ROLE_HEADING);
    draw_miss_cells(pen, ROLE_HEADING, name_width,
                    (const char *[]){"AGO", "TOOK", "NAMESPACE", "WHY IT MISSED"});
    pen_newline(pen);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.sample.miss_count, "No recent misses.");
    if (has_cursor)
        reveal_cursor(pen, monitor, list);
    for (size_t i = has_cursor ? list->top : 0; i < list->count && pen_lines_left(pen); i++) {
        const struct miss *miss = list->items[i].subject;
        struct formatted age = format(STYLE_SECONDS, floor(miss->age_seconds));
        struct formatted took = format(STYLE_SECONDS, miss->compute_seconds);
        enum role role = miss->compute_seconds >= 1 ? ROLE_STRONG : ROLE_PLAIN;
        draw_miss_cells(pen, miss->bypassed ? ROLE_ALERT : role, name_width,
                        (const char *[]){age.text, took.text, miss->name_space, miss->why});
        end_row(pen, monitor, has_cursor ? list : NULL, i);
    }
}

static void draw_store_cells(struct pen *pen, enum role role, const char *label, int label_width,
                             const struct formatted cells[STORE_CELLS])
{
    pen->x = VIEW_MARGIN;
    pen_left(pen, role, label, label_width);
    for (int i = 0; i < STORE_CELLS && pen_columns_left(pen) >= STORE_CELL_WIDTH; i++)
        pen_right(pen, role, cells[i].text, STORE_CELL_WIDTH);
}

void view_stores(struct pen *pen, struct monitor *monitor)
{
    static const struct formatted titles[STORE_CELLS] = {
        {"HIT%"}, {"FINDINGS"}, {"LOOKUPS"}, {"RAM"}, {"LIMIT"}};
    struct list *list = &monitor->store_list;
    int label_width = (int)sizeof "STORE";
    for (size_t i = 0; i < list->count; i++) {
        int width = MIN(text_width(monitor->stores.items[i].label), pen->canvas->width * 2 / 5);
        label_width = MAX(label_width, width);
    }
    if (pen_lines_left(pen) >= LINES_FOR_HEADING) {
        pen_highlight(pen, ROLE_HEADING);
        draw_store_cells(pen, ROLE_HEADING, "STORE", label_width, titles);
        pen_newline(pen);
    }
    reveal_cursor(pen, monitor, list);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        const struct store_summary *store = &monitor->stores.items[i];
        const struct formatted cells[STORE_CELLS] = {
            format(STYLE_SHARE, store->hit_ratio), format(STYLE_COUNT, store->findings),
            format(STYLE_COUNT, store->lookups), format(STYLE_BYTES, store->size_bytes),
            format(STYLE_BYTES, store->max_size_bytes)};
        draw_store_cells(pen, store->findings > 0 ? ROLE_ALERT : ROLE_PLAIN, store->label,
                         label_width, cells);
        end_row(pen, monitor, list, i);
    }
}
