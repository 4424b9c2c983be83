/* Findings, in the library's own words, at the greatest length that there is room for. */
#include "view_parts.h"

#include <sys/param.h>

enum { INDENT = 2 };

enum length {
    LENGTH_FULL,  /* the kind, the message and the advice */
    LENGTH_BRIEF, /* the message's first line, and the advice */
    LENGTH_ADVICE,
    LENGTH_LINE, /* the message's first line, since advice that is cut short loses its condition */
};

static void draw_finding(struct pen *pen, const struct finding *finding, enum length length,
                         bool selected)
{
    pen_text(pen, ROLE_ALERT, selected ? ">!" : " !");
    pen_fit(pen, ROLE_ALERT, finding->name_space,
            pen->canvas->width / (length == LENGTH_FULL ? 2 : 4));
    pen_text(pen, ROLE_ALERT, ": ");
    if (length == LENGTH_LINE) {
        pen_line(pen, ROLE_PLAIN, finding->message);
        return;
    }
    if (length == LENGTH_FULL) {
        pen_text(pen, ROLE_ALERT, finding->kind);
        if (selected)
            pen_highlight(pen, ROLE_SELECTED);
        pen_newline(pen);
        pen->x = INDENT;
        pen_paragraph(pen, ROLE_PLAIN, finding->message, INDENT);
    } else if (length == LENGTH_BRIEF) {
        pen_line(pen, ROLE_PLAIN, finding->message);
    }
    pen->x = MAX(pen->x, INDENT);
    pen_paragraph(pen, ROLE_STRONG, finding->advice, INDENT);
    if (finding->command[0]) {
        pen->x = INDENT;
        pen_command(pen, ROLE_STRONG, finding->command);
    }
    pen->y += length == LENGTH_FULL;
}

void view_finding(struct pen *pen, const struct finding *finding)
{
    draw_finding(pen, finding, LENGTH_FULL, false);
}

/* How many findings fit in the pen's remaining lines, from `first` on by steps of `step`. */
static size_t count_fitting(const struct pen *pen, const struct list *list, enum length length,
                            size_t first, int step)
{
    struct pen ruler = pen_for_measuring(pen, 0);
    int room = pen_lines_left(pen) + (length == LENGTH_FULL); /* the last gap may be cut off */
    size_t count = 0;
    for (size_t i = first; i < list->count; i += (size_t)step, count++) {
        draw_finding(&ruler, list->items[i].subject, length, false);
        if (ruler.y > room)
            break;
    }
    return count;
}

/* The greatest length at which `wanted` findings fit, from `first` on. Failing that, advice comes
 * before a greater number of findings. */
static enum length length_for(const struct pen *pen, const struct list *list, size_t first,
                              size_t wanted)
{
    for (enum length length = LENGTH_FULL; length <= LENGTH_ADVICE; length++)
        if (count_fitting(pen, list, length, first, 1) >= wanted)
            return length;
    return count_fitting(pen, list, LENGTH_ADVICE, first, 1) ? LENGTH_ADVICE : LENGTH_LINE;
}

void view_finding_summary(struct pen *pen, const struct monitor *monitor)
{
    const struct list *list = &monitor->lists[TAB_FINDINGS];
    enum length length = length_for(pen, list, 0, list->count);
    size_t shown = count_fitting(pen, list, length, 0, 1);
    if (shown > 1 && shown < list->count) {
        struct pen above_count = *pen;
        above_count.bottom--;
        shown = count_fitting(&above_count, list, length, 0, 1);
    }
    for (size_t i = 0; i < shown; i++)
        draw_finding(pen, list->items[i].subject, length, false);
    if (shown < list->count && pen_lines_left(pen)) {
        size_t more = list->count - shown;
        pen_format(pen, ROLE_ALERT, " !%zu more finding%s: press Tab", more, more > 1 ? "s" : "");
        pen_newline(pen);
    }
}

void view_findings(struct pen *pen, struct monitor *monitor)
{
    struct list *list = &monitor->lists[TAB_FINDINGS];
    if (!list->count) {
        pen_newline(pen);
        view_empty(pen, monitor, monitor->model.sample.finding_count, "No findings.");
        return;
    }
    size_t fitting = count_fitting(pen, list, LENGTH_FULL, list->cursor, -1);
    size_t highest_top = list->cursor + 1 - MAX(fitting, 1);
    list->top = MAX(MIN(list->top, list->cursor), highest_top);
    fitting = count_fitting(pen, list, LENGTH_FULL, list->top, 1);
    monitor->page_lines = (int)MAX(fitting, 1);
    for (size_t i = list->top; i < list->count && pen_lines_left(pen); i++) {
        struct pen title = *pen;
        title.x = pen->canvas->width;
        view_target(&title, monitor, 0, TARGET_ITEM, (int)i);
        bool selected = i == list->cursor;
        draw_finding(pen, list->items[i].subject,
                     selected ? length_for(pen, list, i, 1) : LENGTH_FULL, selected);
    }
}
