/* Draws the monitor's state on a canvas. All that it changes is the scrolling and what can be
 * clicked. */
#ifndef TUI_VIEW_H
#define TUI_VIEW_H

#include "canvas.h"
#include "monitor.h"

void view_screen(struct canvas *canvas, struct monitor *monitor);

/* Every namespace, finding and flight, on a new canvas of the size that they need. */
struct canvas view_snapshot(struct monitor *monitor);

/* ---- The parts. Each draws from the pen's line on, and leaves the pen below itself. ---- */

/* Rates, RAM and causes in at most `room` lines. */
void view_meters(struct pen *pen, const struct model *model, const struct row *row, int room);

/* The lookups and the hit ratio over time, in `lines` lines with their heading. */
void view_graphs(struct pen *pen, const struct model *model, const struct row *row, int lines);

/* The lists, in the pen's remaining lines. With `live`, they show their cursor. */
void view_table(struct pen *pen, struct monitor *monitor, bool live);
void view_flights(struct pen *pen, struct monitor *monitor, bool live);
void view_misses(struct pen *pen, struct monitor *monitor, bool live);
void view_stores(struct pen *pen, struct monitor *monitor);
void view_findings(struct pen *pen, struct monitor *monitor);

/* As much of the listed findings as fits in the pen's remaining lines. */
void view_finding_summary(struct pen *pen, const struct monitor *monitor);
void view_finding(struct pen *pen, const struct finding *finding);

/* The pages, whole. */
void view_namespace(struct pen *pen, const struct monitor *monitor);
void view_help(struct pen *pen, const struct monitor *monitor);

/* Lets what the pen has drawn from column `left` on be clicked. */
void view_target(const struct pen *pen, struct monitor *monitor, int left, enum target_kind kind,
                 int number);

/* Says that a list is empty: by `text`, unless the filter is the reason. */
void view_empty(struct pen *pen, const struct monitor *monitor, size_t unfiltered,
                const char *text);

/* The widest name in the model, in columns. */
int view_name_width(const struct model *model);

#endif
