/* Names are taken to be UTF-8. Under any other locale, only their ASCII is shown as it is. */
#include "wide.h"

#include "allocate.h"
#include "escape.h"

#include <langinfo.h>
#include <string.h>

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
    /* A character that is newer than the C library has no width to lay it out by. */
    for (wchar_t *character = wide; *character; character++)
        if (wcwidth(*character) < 0)
            *character = L'\uFFFD';
    return wide;
}
