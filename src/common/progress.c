/* Draws the progress line. It stays out of logs, of dumb terminals and of background jobs. */
#include "progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "escape.h"

#define PREFIX "sekali: "
#define ERASE_REST "\033[K"

enum { REDRAW_MS = 100, DEFAULT_COLUMNS = 80, LINE_BYTES = 512 };

/* The terminal's width, or 0 if nothing should be drawn. */
static size_t usable_columns(void)
{
    struct winsize window;
    const char *terminal = getenv("TERM");
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 || (terminal && !strcmp(terminal, "dumb")))
        return 0;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return 0;
    return window.ws_col ? window.ws_col : DEFAULT_COLUMNS;
}

void progress_show(progress_line *line, const char *format, ...)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms < line->next_draw_ms)
        return;
    line->next_draw_ms = now_ms + REDRAW_MS;
    size_t columns = usable_columns();
    if (columns <= sizeof PREFIX)
        return;

    char text[LINE_BYTES], safe[LINE_BYTES];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    /* No character is wider than its bytes, so the line cannot wrap. */
    escape_text(text, KEEP_PRINTABLE, safe, MIN(sizeof safe, columns - strlen(PREFIX)));
    fprintf(stderr, "\r" PREFIX "%s" ERASE_REST, safe);
    line->visible = true;
}

void progress_clear(progress_line *line)
{
    if (line->visible)
        fputs("\r" ERASE_REST, stderr);
    *line = (progress_line){0};
}
