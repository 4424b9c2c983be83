/* The terminal, and the signals that concern it. */
#ifndef TUI_TERMINAL_H
#define TUI_TERMINAL_H

#include "canvas.h"

#include <limits.h>

enum { TERMINAL_CLICK = INT_MIN };

/* False, with the terminal untouched, unless there is one that can show a screen. */
bool terminal_open(void);

/* Restores the terminal. If a signal asked for the end, the process then dies of it. */
void terminal_close(void);

/* A blank canvas of the terminal's size. */
struct canvas terminal_canvas(void);

/* Sends what has changed, or with `repaint` everything. */
void terminal_show(const struct canvas *canvas, bool repaint);

/* Until a key, a signal or the timeout. False: a signal or a hang-up has ended the session. */
bool terminal_wait(double seconds);

/* The next key that was pressed, as input.h codes it, or 0. The wheel gives arrow keys, and a click
 * TERMINAL_CLICK with its place. */
int terminal_key(int *x, int *y);

#endif
