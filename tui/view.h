/* Draws the monitor's state on a canvas. All that it changes is the scrolling and what can be
 * clicked. */
#ifndef TUI_VIEW_H
#define TUI_VIEW_H

#include "canvas.h"
#include "monitor.h"

void view_screen(struct canvas *canvas, struct monitor *monitor);

/* Every namespace, finding and flight, on a new canvas of the size that they need. */
struct canvas view_snapshot(struct monitor *monitor);

#endif
