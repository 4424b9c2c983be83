/* The pages that scroll by lines: one namespace, and the help. */
#include "view_parts.h"

#include "allocate.h"
#include "input.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    GAP = 2,
    DISTINCT_WIDTH = 10,
    VERDICT_WIDTH = 11,
    COUNTER_NAME_WIDTH = 26,
    COUNTER_VALUE_WIDTH = 13,
    NARROWEST_HELP = 24, /* of the counters' descriptions */
    KEY_WIDTH = 15,
};

static const struct {
    const char *name;
    const char *meaning;
    enum role role;
} verdicts[] = {
    [SEKALI_FIELD_UNDECIDED] = {"undecided", "no evidence either way", ROLE_PLAIN},
    [SEKALI_FIELD_CONSTANT] = {"constant", "one value so far", ROLE_PLAIN},
    [SEKALI_FIELD_MATTERS] = {"matters", "changes the result", ROLE_HIT},
    [SEKALI_FIELD_NEEDLESS] = {"needless", "changes, and the result does not", ROLE_ALERT},
    [SEKALI_FIELD_UNIQUE] = {"unique", "almost never repeats", ROLE_ALERT},
};

static void begin_heading(struct pen *pen, const char *title, int width)
{
    pen_highlight(pen, ROLE_HEADING);
    pen->x = VIEW_MARGIN;
    pen_left(pen, ROLE_HEADING, title, width);
}

static void draw_field(struct pen *pen, const struct field *field, int name_width)
{
    size_t verdict = field->verdict < COUNT_OF(verdicts) ? field->verdict : SEKALI_FIELD_UNDECIDED;
    bool blamed = verdicts[verdict].role == ROLE_ALERT;
    pen_right(pen, ROLE_ALERT, blamed ? "!" : "", VIEW_MARGIN);
    pen_left(pen, blamed ? ROLE_ALERT : ROLE_PLAIN, field->name, name_width);
    pen_right(pen, ROLE_PLAIN, format(STYLE_COUNT, (double)field->distinct_values).text,
              DISTINCT_WIDTH);
    pen->x += GAP;
    pen_left(pen, verdicts[verdict].role, verdicts[verdict].name, VERDICT_WIDTH);
    pen_line(pen, ROLE_FAINT, verdicts[verdict].meaning);
}

static void draw_fields(struct pen *pen, const struct field_sample *sample)
{
    int name_width = (int)sizeof "FIELD";
    for (size_t i = 0; i < sample->count; i++) {
        int width = text_width(sample->fields[i].name);
        name_width = MAX(name_width, MIN(width, pen->canvas->width * 2 / 5));
    }
    begin_heading(pen, "FIELD", name_width);
    pen_right(pen, ROLE_HEADING, "DISTINCT", DISTINCT_WIDTH);
    pen->x += GAP;
    pen_line(pen, ROLE_HEADING, "VERDICT");
    for (size_t i = 0; i < sample->count; i++)
        draw_field(pen, &sample->fields[i], name_width);
    if (!sample->count) {
        pen->x = VIEW_MARGIN;
        pen_paragraph(pen, ROLE_PLAIN, "No recent miss had any fields.", VIEW_MARGIN);
    }
}

static void draw_compute_times(struct pen *pen, const struct row *row)
{
    bool any = row->counters[SEKALI_COMPUTED] > 0;
    const struct {
        const char *label;
        struct formatted value;
    } figures[] = {
        {"Computed", format(STYLE_COUNT, row_amount(row, SEKALI_COMPUTED))},
        {"mean", format(STYLE_SECONDS, row_mean_compute_seconds(row))},
        {"slowest", format(STYLE_SECONDS, any ? row_amount(row, SEKALI_SLOWEST_SECONDS) : NAN)},
        {"in all", format(STYLE_SECONDS, row_amount(row, SEKALI_SECONDS_COMPUTING))},
        {"in flight", format(STYLE_COUNT, row->flight_count)},
    };
    pen->x = VIEW_MARGIN;
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        pen_figure(pen, figures[i].label, ROLE_STRONG, figures[i].value.text);
    pen_newline(pen);
}

/* The name gives way, so that no number is cut short. */
static int counter_name_width(const struct pen *pen)
{
    return MIN(COUNTER_NAME_WIDTH, pen->canvas->width - VIEW_MARGIN - COUNTER_VALUE_WIDTH);
}

static void draw_counter(struct pen *pen, const struct row *row, sekali_counter counter)
{
    const sekali_counter_info *info = sekali_counter_describe(counter);
    struct formatted value = format(info->unit == SEKALI_UNIT_BYTES ? STYLE_BYTES : STYLE_SECONDS,
                                    row_amount(row, counter));
    if (info->unit == SEKALI_UNIT_COUNT)
        snprintf(value.text, sizeof value.text, "%" PRIu64, row->counters[counter]);

    pen->x = VIEW_MARGIN;
    for (int up = info->parent; up >= 0; up = sekali_counter_describe(up)->parent)
        pen->x++;
    pen_left(pen, ROLE_LABEL, info->name, VIEW_MARGIN + counter_name_width(pen) - pen->x);
    pen_right(pen, row->counters[counter] ? ROLE_STRONG : ROLE_FAINT, value.text,
              COUNTER_VALUE_WIDTH);
    pen->x += GAP;
    pen_paragraph(pen, ROLE_FAINT, pen_columns_left(pen) >= NARROWEST_HELP ? info->help : "",
                  pen->x);
}

void view_namespace(struct pen *pen, const struct monitor *monitor)
{
    const struct sample *sample = &monitor->model.sample;
    const struct row *row = model_find(&monitor->model, monitor->opened);
    if (!row) {
        view_empty(pen, monitor, 0, "The store has no such namespace now.");
        return;
    }
    draw_compute_times(pen, row);
    draw_fields(pen, &monitor->fields);
    pen_newline(pen);
    for (size_t i = 0; i < sample->finding_count; i++)
        if (strcmp(sample->findings[i].name_space, row->name) == 0)
            view_finding(pen, &sample->findings[i]);
    begin_heading(pen, "COUNTER", counter_name_width(pen));
    pen_right(pen, ROLE_HEADING, "VALUE", COUNTER_VALUE_WIDTH);
    pen_newline(pen);
    for (sekali_counter counter = 0; counter < SEKALI_COUNTER_COUNT; counter++)
        draw_counter(pen, row, counter);
}

static void draw_definition(struct pen *pen, const char *term, const char *meaning)
{
    pen->x = VIEW_MARGIN;
    pen_left(pen, ROLE_LABEL, term, KEY_WIDTH);
    pen_paragraph(pen, ROLE_PLAIN, meaning, pen->x);
}

void view_help(struct pen *pen, const struct monitor *monitor)
{
    (void)monitor;
    begin_heading(pen, "KEYS", KEY_WIDTH);
    pen_newline(pen);
    for (size_t i = 0; i < binding_count; i++)
        draw_definition(pen, bindings[i].label, bindings[i].help);
    draw_definition(pen, "Mouse", "Click a list, a column, a line or a key below; the wheel moves");
    pen_newline(pen);
    begin_heading(pen, "COLUMNS", KEY_WIDTH);
    pen_newline(pen);
    for (enum column_id id = 0; id < COLUMN_COUNT; id++)
        draw_definition(pen, table_columns[id].title, column_help(id));
}
