/* One line on standard error that is redrawn in place, and only on a terminal. */
#ifndef SEKALI_COMMON_PROGRESS_H
#define SEKALI_COMMON_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

/* Start it zeroed. It makes no system call until it is first shown. */
typedef struct progress_line {
    int64_t next_draw_ms;
    bool visible;
} progress_line;

/* Draws "sekali: TEXT", escaped and cut to the terminal's width, at most ten times a second. */
void progress_show(progress_line *line, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Erases the line, if it was drawn. Call it before any other output. */
void progress_clear(progress_line *line);

#endif
