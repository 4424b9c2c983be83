/* What several parts of a screen need. */
#ifndef TUI_VIEW_COMMON_H
#define TUI_VIEW_COMMON_H

#include "canvas.h"
#include "monitor.h"

enum { VIEW_MARGIN = 2 }; /* for the cursor and the mark of a finding */

/* Lets what the pen has drawn from column `left` on be clicked. */
void view_target(const struct pen *pen, struct monitor *monitor, int left, enum target_kind kind,
                 int number);

/* Says that a list is empty: by `text`, unless the filter is the reason. */
void view_empty(struct pen *pen, const struct monitor *monitor, size_t unfiltered,
                const char *text);

/* The widest name in the model, in columns. */
int view_name_width(const struct model *model);

#endif
