/* Names are taken to be UTF-8. Under any other locale, only their ASCII is shown as it is. */
#include "wide.h"

#include "allocate.h"
#include "escape.h"

#include <langinfo.h>
#include <string.h>

enum { JOINER = 0x200d, EMOJI_SELECTOR = 0xfe0f };

bool locale_is_utf8(void)
{
    return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

wchar_t *wide_from(const char *text)
{
    char *safe = allocated(escape_copy(text, locale_is_utf8() ? KEEP_PRINTABLE : KEEP_ASCII));
    size_t size = strlen(safe);
    wchar_t *wide = allocated(calloc(size + 1, sizeof *wide));
    mbstowcs(wide, safe, size);
    free(safe);
    wchar_t *end = wide;
    for (const wchar_t *character = wide; *character; character++) {
        /* Terminals disagree on the width of an emoji that these two modify. */
        if (*character == EMOJI_SELECTOR || (*character == JOINER && wcwidth(character[1]) == 2))
            continue;
        /* A character that is newer than the C library has no width to lay it out by. */
        *end++ = wcwidth(*character) < 0 ? L'\uFFFD' : *character;
    }
    *end = 0;
    return wide;
}
