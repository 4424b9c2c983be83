/* Turns users' bytes into text that is safe to show. */
#ifndef SEKALI_COMMON_ESCAPE_H
#define SEKALI_COMMON_ESCAPE_H

#include <stddef.h>

/* What stays as it is. Every other byte becomes \xNN, and so does a backslash that would read as
 * the start of such an escape. So different inputs always give different outputs. */
typedef enum escape_keep {
    KEEP_ASCII,     /* printable ASCII */
    KEEP_PRINTABLE, /* UTF-8, but for controls, line separators, direction marks and the like */
    KEEP_LINES,     /* that, and newlines */
    KEEP_UNICODE,   /* all valid UTF-8, for formats that have escapes of their own */
} escape_keep;

/* Room for the escaped form of `size` bytes. */
#define ESCAPED_SIZE(size) (4 * (size) + 1)

/* Writes as many whole characters as fit, and a NUL. Returns `out`. */
char *escape_text(const char *text, escape_keep keep, char *out, size_t out_size);

/* The same in memory that the caller frees; NULL if there is none. */
char *escape_copy(const char *text, escape_keep keep);

#endif
