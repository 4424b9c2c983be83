/* The numbers at the top of the screen: the lookups, and beside or below them the store's state. */
#include "view_parts.h"

#include "allocate.h"

#include <math.h>
#include <sys/param.h>

enum {
    LABEL_WIDTH = 8,
    NUMBER_WIDTH = 7,
    LOOKUPS_WIDTH = LABEL_WIDTH + 4 * NUMBER_WIDTH,
    LOOKUPS_LINES = 4,
    STATE_X = LOOKUPS_WIDTH + 3,
    STATE_WIDTH = 41,
    WIDEST_RAM_BAR = 40, /* in columns */
    NARROWEST_RAM_BAR = 4,
};

static void draw_series(struct pen *pen, const struct model *model, const struct row *row,
                        enum series series, const char *label, enum role role)
{
    double total = row_amount(row, series_counter(series));
    const struct formatted numbers[] = {
        format(STYLE_RATE, model_rate(model, row, series, 0)),
        format(STYLE_SHARE, model_share(model, row, series, 0)),
        format(STYLE_COUNT, total),
        format(STYLE_SHARE, ratio(total, row_amount(row, SEKALI_LOOKUPS))),
    };
    pen_left(pen, role, label, LABEL_WIDTH);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        pen_right(pen, i < 2 ? ROLE_STRONG : ROLE_PLAIN, numbers[i].text, NUMBER_WIDTH);
    pen_newline(pen);
}

static void draw_lookups(struct pen *pen, const struct model *model, const struct row *row)
{
    static const char *const titles[] = {"now/s", "now%", "total", "total%"};
    pen->x = LABEL_WIDTH;
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        pen_right(pen, ROLE_FAINT, titles[i], NUMBER_WIDTH);
    pen_newline(pen);
    draw_series(pen, model, row, SERIES_HITS, "Hits", ROLE_HIT);
    draw_series(pen, model, row, SERIES_MISSES, "Misses", ROLE_MISS);
    draw_series(pen, model, row, SERIES_UNIQUE, " unique", ROLE_UNIQUE);
}

static void draw_figure(struct pen *pen, const char *label, enum style style, double number)
{
    pen_figure(pen, label, number > 0 ? ROLE_STRONG : ROLE_PLAIN, format(style, number).text);
}

/* RAM is known for the whole store only; a namespace shows the size of its values. */
static void draw_ram(struct pen *pen, const struct model *model, const struct row *row)
{
    static const char longest_rest[] = "[] 1023 MiB of 1023 MiB";
    double size = (double)model->sample.size_bytes, limit = (double)model->sample.max_size_bytes;
    if (row != &model->total) {
        draw_figure(pen, "Values", STYLE_BYTES, row_amount(row, SEKALI_VALUE_BYTES));
        return;
    }
    pen_text(pen, ROLE_LABEL, "RAM ");
    int width = MIN(pen_columns_left(pen) - (int)sizeof longest_rest, WIDEST_RAM_BAR);
    if (width >= NARROWEST_RAM_BAR) {
        int filled = (int)ceil(fmin(ratio(size, limit), 1) * width);
        pen_text(pen, ROLE_STRONG, "[");
        pen_repeat(pen, ROLE_HIT, L'|', filled);
        pen_repeat(pen, ROLE_PLAIN, L' ', width - filled);
        pen_text(pen, ROLE_STRONG, "] ");
    }
    pen_text(pen, ROLE_STRONG, format(STYLE_BYTES, size).text);
    pen_format(pen, ROLE_PLAIN, " of %s", format(STYLE_BYTES, limit).text);
}

static void draw_contents(struct pen *pen, const struct model *model, const struct row *row)
{
    double bypassed = row_amount(row, SEKALI_BYPASSED);
    draw_figure(pen, "Entries", STYLE_COUNT, row_amount(row, SEKALI_ENTRIES));
    if (row == &model->total)
        draw_figure(pen, "Expired", STYLE_BYTES, (double)model->sample.expired_bytes);
    if (bypassed > 0)
        pen_figure(pen, "Bypassed", ROLE_ALERT, format(STYLE_COUNT, bypassed).text);
}

static void draw_work(struct pen *pen, const struct model *model, const struct row *row)
{
    draw_figure(pen, "Writes/s", STYLE_RATE, model_rate(model, row, SERIES_WRITES, 0));
    draw_figure(pen, "Evicted/s", STYLE_RATE, model_rate(model, row, SERIES_EVICTIONS, 0));
    draw_figure(pen, "Saved", STYLE_SECONDS, row_saved_seconds(row));
}

/* What the upstream answered, and the causes that occur, since all four seldom fit. */
static void draw_causes(struct pen *pen, const struct model *model, const struct row *row)
{
    (void)model;
    static const char *const causes[] = {"unique", "expired", "evicted", "other"};
    double upstream_hits = row_amount(row, SEKALI_UPSTREAM_HITS);
    double asked = upstream_hits + row_amount(row, SEKALI_UPSTREAM_MISSES);
    double trouble = row_amount(row, SEKALI_UPSTREAM_TROUBLE);
    if (trouble > 0)
        pen_figure(pen, "Upstream trouble", ROLE_ALERT, format(STYLE_COUNT, trouble).text);
    if (asked > 0)
        draw_figure(pen, "Upstream hits", STYLE_SHARE, upstream_hits / asked);
    pen_text(pen, ROLE_LABEL, "Missed: ");
    if (!row->counters[SEKALI_MISSES])
        pen_text(pen, ROLE_PLAIN, "nothing");
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        double count = row_amount(row, SEKALI_MISSES_UNIQUE + i);
        if (count > 0)
            draw_figure(pen, causes[i], STYLE_SHARE, ratio(count, row_amount(row, SEKALI_MISSES)));
    }
}

static void draw_one_line(struct pen *pen, const struct model *model, const struct row *row)
{
    draw_figure(pen, "Hit", STYLE_SHARE, column_value(COLUMN_RATIO, model, row));
    draw_figure(pen, "RAM", STYLE_BYTES, (double)model->sample.size_bytes);
    draw_figure(pen, "Hits/s", STYLE_RATE, model_rate(model, row, SERIES_HITS, 0));
    draw_figure(pen, "Misses/s", STYLE_RATE, model_rate(model, row, SERIES_MISSES, 0));
    pen_newline(pen);
}

void view_meters(struct pen *pen, const struct model *model, const struct row *row, int room)
{
    static void (*const state_lines[])(struct pen *, const struct model *, const struct row *) = {
        draw_ram, draw_contents, draw_work, draw_causes};
    if (room <= LOOKUPS_LINES || pen->canvas->width < LOOKUPS_WIDTH) {
        if (room > 0)
            draw_one_line(pen, model, row);
        return;
    }
    struct pen state = *pen;
    bool is_beside = pen->canvas->width >= STATE_X + STATE_WIDTH;
    draw_lookups(pen, model, row);
    struct pen *at = is_beside ? &state : pen;
    for (int i = 0; i < (int)COUNT_OF(state_lines) && (is_beside || LOOKUPS_LINES + i < room);
         i++) {
        at->x = is_beside ? STATE_X : 0;
        state_lines[i](at, model, row);
        pen_newline(at);
    }
}
