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

enum terminal_side { TERMINAL_IN_CHILD, TERMINAL_RETURNED };

/* Hands the terminal to a child process. The parent passes signals on, and stops and ends when the
 * child does. It returns only if the child calls terminal_return_to_parent(). */
enum terminal_side terminal_fork(void);
_Noreturn void terminal_return_to_parent(void);

/* For the child, after it has changed user: has it told to end if the parent is killed. */
void terminal_end_with_parent(void);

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
