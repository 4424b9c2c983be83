/* Writes text as one word of a shell command. The word is printable ASCII without "\x", so that
 * escaping it for display leaves it as it is. */
#include "sekali.h"

#include <stdio.h>
#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+:@-"

char *sekali_format_word(const char *word, char *text, size_t size)
{
    size_t used = (size_t)snprintf(text, size, "%s", *word ? "" : "''");
    for (const unsigned char *byte = (const unsigned char *)word; *byte && used < size; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '\\')
            used += (size_t)snprintf(text + used, size - used, "$'\\%03o'", *byte);
        else
            used += (size_t)snprintf(text + used, size - used, "%s%c",
                                     strchr(PLAIN, *byte) ? "" : "\\", *byte);
    }
    /* A part of a path would name something else. A shell refuses this. */
    if (used >= size)
        snprintf(text, size, "(PATH)");
    return text;
}
