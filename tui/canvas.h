/* A grid of characters that the views draw on, to be copied to a terminal or printed as text.
 *
 * All text comes in through a pen, which escapes and clips it. So a cell never holds a control
 * character, and a view may draw at any position on a canvas of any size. */
#ifndef TUI_CANVAS_H
#define TUI_CANVAS_H

#include <stdbool.h>
#include <stdio.h>
#include <wchar.h>

/* What a text is, not how it looks. Colour only ever repeats what the characters say. */
enum role {
    ROLE_PLAIN,
    ROLE_STRONG,
    ROLE_FAINT,
    ROLE_LABEL,
    ROLE_HIT,
    ROLE_MISS,
    ROLE_UNIQUE,
    ROLE_ALERT,
    ROLE_HEADING,
    ROLE_SELECTED,
    ROLE_COUNT
};

enum {
    CELL_LENGTH = 4 /* a character, and its accents */
};

struct cell {
    wchar_t text[CELL_LENGTH + 1]; /* empty in the right half of a wide character */
    enum role role;
};

struct canvas {
    int width;
    int height;
    bool unicode; /* the locale has more than ASCII */
    struct cell *cells;
};

/* Draws at (x, y), but only on the lines from `top` to before `bottom`. */
struct pen {
    struct canvas *canvas;
    int x, y;
    int top, bottom;
};

struct canvas canvas_new(int width, int height);
void canvas_free(struct canvas *canvas);
struct cell *canvas_cell(const struct canvas *canvas, int x, int y);
void canvas_print(const struct canvas *canvas, FILE *file);

struct pen canvas_pen(struct canvas *canvas, int top, int bottom);

/* A pen with `lines` left that draws nothing. Its `y` tells how many lines something takes. */
struct pen pen_for_measuring(const struct pen *pen, int lines);

int pen_columns_left(const struct pen *pen);
int pen_lines_left(const struct pen *pen);
void pen_newline(struct pen *pen);

void pen_text(struct pen *pen, enum role role, const char *text);
void pen_format(struct pen *pen, enum role role, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void pen_repeat(struct pen *pen, enum role role, wchar_t character, int count);

/* In at most `width` columns. A longer text loses its middle, since names differ at the ends. */
void pen_fit(struct pen *pen, enum role role, const char *text, int width);

/* In exactly `width` columns. */
void pen_left(struct pen *pen, enum role role, const char *text, int width);
void pen_right(struct pen *pen, enum role role, const char *text, int width);

/* To the end of the line, or cut short there; then a new line. */
void pen_line(struct pen *pen, enum role role, const char *text);

/* Broken between words, with further lines from column `indent`; then a new line. */
void pen_paragraph(struct pen *pen, enum role role, const char *text, int indent);

/* A command whose words come from sekali_format_word(); then a new line. Lines are continued with
 * a backslash, so that they can be pasted together. */
void pen_command(struct pen *pen, enum role role, const char *command);

/* A labelled value, or nothing if it does not fit: half a number would be read as another. */
void pen_figure(struct pen *pen, const char *label, enum role role, const char *value);

/* Gives the pen's whole line one role. */
void pen_highlight(struct pen *pen, enum role role);

int text_width(const char *text);

#endif
