#include "view_common.h"

#include <sys/param.h>

void view_target(const struct pen *pen, struct monitor *monitor, int left, enum target_kind kind,
                 int number)
{
    if (pen->y >= pen->top && pen->y < pen->bottom)
        monitor_add_target(monitor, (struct target){pen->y, left, pen->x, kind, number});
}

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
    pen->x = VIEW_MARGIN;
    bool filtered = unfiltered && monitor->filter[0];
    pen_paragraph(pen, ROLE_PLAIN, filtered ? "Nothing matches the filter." : text, VIEW_MARGIN);
}
