/* Lays text out in cells, by the widths that the locale gives its characters. */
#include "canvas.h"

#include "allocate.h"
#include "wide.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

static const struct cell blank = {L" ", ROLE_PLAIN};

struct canvas canvas_new(int width, int height)
{
    size_t count = (size_t)width * (size_t)height;
    struct canvas canvas = {width, height, locale_is_utf8(),
                            allocated(calloc(count + 1, sizeof(struct cell)))};
    for (size_t i = 0; i < count; i++)
        canvas.cells[i] = blank;
    return canvas;
}

void canvas_free(struct canvas *canvas)
{
    free(canvas->cells);
}

struct cell *canvas_cell(const struct canvas *canvas, int x, int y)
{
    return &canvas->cells[(size_t)y * (size_t)canvas->width + (size_t)x];
}

void canvas_print(const struct canvas *canvas, FILE *file)
{
    for (int y = 0; y < canvas->height; y++) {
        int end = canvas->width;
        while (end > 0 && wcscmp(canvas_cell(canvas, end - 1, y)->text, blank.text) == 0)
            end--;
        for (int x = 0; x < end; x++)
            fprintf(file, "%ls", canvas_cell(canvas, x, y)->text);
        fputc('\n', file);
    }
}

struct pen canvas_pen(struct canvas *canvas, int top, int bottom)
{
    return (struct pen){canvas, 0, top, top, bottom};
}

struct pen pen_for_measuring(const struct pen *pen, int lines)
{
    return (struct pen){pen->canvas, 0, 0, lines, lines};
}

int pen_columns_left(const struct pen *pen)
{
    return MAX(pen->canvas->width - pen->x, 0);
}

int pen_lines_left(const struct pen *pen)
{
    return MAX(pen->bottom - pen->y, 0);
}

void pen_newline(struct pen *pen)
{
    pen->x = 0;
    pen->y++;
}

static bool is_visible(const struct pen *pen, int x, int width)
{
    return pen->y >= MAX(pen->top, 0) && pen->y < MIN(pen->bottom, pen->canvas->height) && x >= 0 &&
           x + width <= pen->canvas->width;
}

static void put_accent(struct pen *pen, wchar_t accent)
{
    if (!is_visible(pen, pen->x - 1, 1))
        return;
    struct cell *cell = canvas_cell(pen->canvas, pen->x - 1, pen->y);
    if (!cell->text[0])
        cell--;
    size_t length = wcslen(cell->text);
    if (length < CELL_LENGTH)
        cell->text[length] = accent;
}

static void put(struct pen *pen, enum role role, wchar_t character)
{
    int width = wcwidth(character);
    if (width <= 0) {
        put_accent(pen, character);
        return;
    }
    if (is_visible(pen, pen->x, width)) {
        struct cell *cell = canvas_cell(pen->canvas, pen->x, pen->y);
        cell[0] = (struct cell){{character}, role};
        if (width > 1)
            cell[1] = (struct cell){{0}, role};
    }
    pen->x += width;
}

static void put_run(struct pen *pen, enum role role, const wchar_t *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        put(pen, role, text[i]);
}

static int width_of(const wchar_t *text)
{
    return wcswidth(text, wcslen(text));
}

int text_width(const char *text)
{
    wchar_t *wide = wide_from(text);
    int width = width_of(wide);
    free(wide);
    return width;
}

/* How many characters from the start of the text fit in `width` columns. */
static size_t length_fitting(const wchar_t *text, int width)
{
    size_t length = 0;
    while (text[length] && (width -= wcwidth(text[length])) >= 0)
        length++;
    return length;
}

/* Up to `tail_width` of the `width` columns show the end of a text that is too long. */
static void put_shortened(struct pen *pen, enum role role, const char *text, int width,
                          int tail_width)
{
    wchar_t *wide = wide_from(text);
    const wchar_t *tail = wide;
    int rest_width = width_of(wide);
    if (rest_width > width) {
        const wchar_t *ellipsis = pen->canvas->unicode ? L"…" : L"~";
        while (*tail && (rest_width > tail_width || wcwidth(*tail) == 0))
            rest_width -= wcwidth(*tail++);
        put_run(pen, role, wide, length_fitting(wide, width - 1 - rest_width));
        put_run(pen, role, ellipsis, width > 0);
    }
    put_run(pen, role, tail, wcslen(tail));
    free(wide);
}

void pen_text(struct pen *pen, enum role role, const char *text)
{
    wchar_t *wide = wide_from(text);
    put_run(pen, role, wide, wcslen(wide));
    free(wide);
}

void pen_format(struct pen *pen, enum role role, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text;
    text = allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    va_end(arguments);
    pen_text(pen, role, text);
    free(text);
}

void pen_repeat(struct pen *pen, enum role role, wchar_t character, int count)
{
    while (count-- > 0)
        put(pen, role, character);
}

void pen_fit(struct pen *pen, enum role role, const char *text, int width)
{
    put_shortened(pen, role, text, width, (width - 1) / 2);
}

void pen_left(struct pen *pen, enum role role, const char *text, int width)
{
    int end = pen->x + width;
    pen_fit(pen, role, text, width);
    pen_repeat(pen, role, L' ', end - pen->x);
}

void pen_right(struct pen *pen, enum role role, const char *text, int width)
{
    int end = pen->x + width;
    pen_repeat(pen, role, L' ', width - text_width(text));
    pen_left(pen, role, text, end - pen->x);
}

void pen_line(struct pen *pen, enum role role, const char *text)
{
    put_shortened(pen, role, text, pen_columns_left(pen), 0);
    pen_newline(pen);
}

/* The characters of a paragraph's next line: at least one, unless the line has begun. */
static size_t line_length(const struct pen *pen, const wchar_t *text, int indent)
{
    size_t length = length_fitting(text, pen_columns_left(pen));
    size_t words = length;
    while (text[length] && words > 0 && text[words] != L' ')
        words--;
    return words || pen->x > indent ? words : MAX(length, 1);
}

void pen_paragraph(struct pen *pen, enum role role, const char *text, int indent)
{
    wchar_t *wide = wide_from(text);
    indent = MIN(indent, pen->canvas->width * 3 / 4);
    for (const wchar_t *rest = wide; *rest;) {
        size_t length = line_length(pen, rest, indent);
        put_run(pen, role, rest, length);
        rest += length + wcsspn(rest + length, L" ");
        if (*rest) {
            pen_newline(pen);
            pen->x = indent;
        }
    }
    pen_newline(pen);
    free(wide);
}

/* The length of the character or escape that `command` starts with. */
static int escape_length(const char *command)
{
    const size_t length = command[0] == '$' ? strlen("$'\\000'") : command[0] == '\\' ? 2 : 1;
    return (int)strnlen(command, length);
}

void pen_command(struct pen *pen, enum role role, const char *command)
{
    while (*command) {
        const int length = escape_length(command);
        const int needed = length + (command[length] != '\0');
        if (pen->x > 0 && needed > pen_columns_left(pen)) {
            pen_text(pen, role, "\\");
            pen_newline(pen);
        }
        pen_format(pen, role, "%.*s", length, command);
        command += length;
    }
    pen_newline(pen);
}

void pen_figure(struct pen *pen, const char *label, enum role role, const char *value)
{
    if (text_width(label) + 1 + text_width(value) <= pen_columns_left(pen)) {
        pen_format(pen, ROLE_LABEL, "%s ", label);
        pen_format(pen, role, "%s  ", value);
    }
}

void pen_highlight(struct pen *pen, enum role role)
{
    for (int x = 0; is_visible(pen, x, 1); x++)
        canvas_cell(pen->canvas, x, pen->y)->role = role;
}
