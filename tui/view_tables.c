/* The tables: namespaces, recent misses, computations in flight, and stores. */
#include "view.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    MARGIN = 2,      /* for the cursor and the mark of a finding */
    KIND_WIDTH = 15, /* of a finding's kind */
    FLIGHT_CELL_WIDTH = 11,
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

int view_name_width(const struct model *model)
{
    int widest = table_columns[COLUMN_NAME].width;
    for (size_t i = 0; i < model->row_count; i++) {
        int width = text_width(model->rows[i]->name);
        widest = MAX(widest, width);
    }
    return widest;
}

void view_empty(struct pen *pen, const struct monitor *monitor, size_t unfiltered, const char *text)
{
    pen->x = MARGIN;
    bool filtered = unfiltered && monitor->filter[0];
    pen_paragraph(pen, ROLE_PLAIN, filtered ? "Nothing matches the filter." : text, MARGIN);
}

static void reveal_cursor(struct list *list, int lines)
{
    size_t room = (size_t)MAX(lines, 1);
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
static struct layout lay_out(const struct monitor *monitor, int width, bool live)
{
    struct layout layout = {.shown[COLUMN_NAME] = true};
    int wanted = view_name_width(&monitor->model);
    int share = MAX(width / 3, table_columns[COLUMN_NAME].width);
    layout.name_width = live ? MIN(wanted, share) : wanted;
    int room = width - MARGIN - layout.name_width - 1;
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
    pen->x = MARGIN;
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
            pen->x = MARGIN + layout->name_width + 1;
        view_target(pen, monitor, left, TARGET_COLUMN, (int)id);
    }
    if (layout->shows_kind)
        pen_text(pen, ROLE_HEADING, " FINDING");
    pen_newline(pen);
}

static void draw_row(struct pen *pen, const struct model *model, const struct row *row,
                     const struct layout *layout)
{
    pen_right(pen, ROLE_ALERT, row->first_finding ? "!" : "", MARGIN);
    pen_left(pen, row->first_finding ? ROLE_ALERT : ROLE_PLAIN, row->name, layout->name_width);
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

void view_table(struct pen *pen, struct monitor *monitor, bool live)
{
    struct list *list = &monitor->lists[TAB_NAMESPACES];
    struct layout layout = lay_out(monitor, pen->canvas->width, live);
    if (pen_lines_left(pen) != 1)
        draw_table_heading(pen, monitor, &layout);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.row_count, "No lookups yet.");
    monitor->page_lines = MAX(pen_lines_left(pen), 1);
    reveal_cursor(list, monitor->page_lines);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        draw_row(pen, &monitor->model, list->items[i].subject, &layout);
        end_row(pen, monitor, live ? list : NULL, i);
    }
}

static void draw_flight_cells(struct pen *pen, enum role role, int name_width,
                              const char *const cells[4])
{
    pen->x = MARGIN;
    pen_left(pen, role, cells[0], name_width);
    for (int i = 1; i < 4; i++)
        pen_right(pen, role, cells[i], FLIGHT_CELL_WIDTH);
}

void view_flights(struct pen *pen, struct monitor *monitor, bool live)
{
    struct list *list = &monitor->lists[TAB_FLIGHTS];
    int wanted = view_name_width(&monitor->model);
    int room = pen->canvas->width - MARGIN - 3 * FLIGHT_CELL_WIDTH;
    int name_width = MIN(wanted, MAX(room, table_columns[COLUMN_NAME].width));
    pen_highlight(pen, ROLE_HEADING);
    draw_flight_cells(pen, ROLE_HEADING, name_width,
                      (const char *[]){"NAMESPACE", "OWNER PID", "AGE", "WAITERS"});
    pen_newline(pen);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.sample.flight_count, "Nothing is being computed.");
    monitor->page_lines = MAX(pen_lines_left(pen), 1);
    reveal_cursor(list, monitor->page_lines);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        const struct flight *flight = list->items[i].subject;
        struct formatted owner, age = format(STYLE_SECONDS, flight->age_seconds);
        struct formatted waiters = format(STYLE_COUNT, flight->waiters);
        snprintf(owner.text, sizeof owner.text, "%" PRId64, flight->owner_pid);
        draw_flight_cells(pen, flight->waiters ? ROLE_STRONG : ROLE_PLAIN, name_width,
                          (const char *[]){flight->name_space, owner.text, age.text, waiters.text});
        end_row(pen, monitor, live ? list : NULL, i);
    }
}

static void draw_miss_cells(struct pen *pen, enum role role, int name_width,
                            const char *const cells[4])
{
    pen->x = MARGIN - 1;
    pen_right(pen, role, cells[0], TIME_WIDTH);
    pen_right(pen, role, cells[1], TIME_WIDTH + 1);
    pen->x += MARGIN;
    pen_left(pen, role, cells[2], name_width);
    struct pen rest = *pen;
    rest.x++;
    pen_line(&rest, role, cells[3]);
}

void view_misses(struct pen *pen, struct monitor *monitor, bool live)
{
    struct list *list = &monitor->lists[TAB_MISSES];
    int name_width = MIN(view_name_width(&monitor->model), pen->canvas->width / 5);
    pen_highlight(pen, ROLE_HEADING);
    draw_miss_cells(pen, ROLE_HEADING, name_width,
                    (const char *[]){"AGO", "TOOK", "NAMESPACE", "WHY IT MISSED"});
    pen_newline(pen);
    if (!list->count)
        view_empty(pen, monitor, monitor->model.sample.miss_count, "No recent misses.");
    if (live) {
        monitor->page_lines = MAX(pen_lines_left(pen), 1);
        reveal_cursor(list, monitor->page_lines);
    }
    for (size_t i = live ? list->top : 0; i < list->count && pen_lines_left(pen); i++) {
        const struct miss *miss = list->items[i].subject;
        struct formatted age = format(STYLE_SECONDS, floor(miss->age_seconds));
        struct formatted took = format(STYLE_SECONDS, miss->compute_seconds);
        enum role role = miss->compute_seconds >= 1 ? ROLE_STRONG : ROLE_PLAIN;
        draw_miss_cells(pen, miss->bypassed ? ROLE_ALERT : role, name_width,
                        (const char *[]){age.text, took.text, miss->name_space, miss->why});
        end_row(pen, monitor, live ? list : NULL, i);
    }
}

static void draw_store_cells(struct pen *pen, enum role role, const char *label, int label_width,
                             const struct formatted cells[STORE_CELLS])
{
    pen->x = MARGIN;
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
    monitor->page_lines = MAX(pen_lines_left(pen), 1);
    reveal_cursor(list, monitor->page_lines);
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
