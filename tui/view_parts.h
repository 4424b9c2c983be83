/* The parts of a screen. Each draws from the pen's line on, and leaves the pen below itself. */
#ifndef TUI_VIEW_PARTS_H
#define TUI_VIEW_PARTS_H

#include "view_common.h"

/* Rates, RAM and causes in at most `room` lines. */
void view_meters(struct pen *pen, const struct model *model, const struct row *row, int room);

/* The lookups and the hit ratio over time, in `lines` lines with their heading. */
void view_graphs(struct pen *pen, const struct model *model, const struct row *row, int lines);

/* The lists, in the pen's remaining lines. With `has_cursor`, they show their cursor. */
void view_table(struct pen *pen, struct monitor *monitor, bool has_cursor);
void view_flights(struct pen *pen, struct monitor *monitor, bool has_cursor);
void view_misses(struct pen *pen, struct monitor *monitor, bool has_cursor);
void view_stores(struct pen *pen, struct monitor *monitor);
void view_findings(struct pen *pen, struct monitor *monitor);

/* As much of the listed findings as fits in the pen's remaining lines. */
void view_finding_summary(struct pen *pen, const struct monitor *monitor);
void view_finding(struct pen *pen, const struct finding *finding);

/* The pages, whole. */
void view_namespace(struct pen *pen, const struct monitor *monitor);
void view_help(struct pen *pen, const struct monitor *monitor);

#endif
