/* The one way from users' bytes to characters that may be shown. */
#ifndef TUI_WIDE_H
#define TUI_WIDE_H

#include <stdbool.h>
#include <wchar.h>

bool locale_is_utf8(void);

/* Escaped as the command escapes it, and with a known width for each character. Free it. */
wchar_t *wide_from(const char *text);

#endif
