/* Escapes users' bytes. It decodes UTF-8 itself, since the result must not depend on the locale. */
#include "escape.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ESCAPE_SIZE = sizeof "\\xNN" - 1 };

/* Code points that act on a terminal, reorder text or hide in it. Joiners stay: scripts need them.
 */
static const struct {
    uint32_t first, last;
} unprintable[] = {
    {0x00, 0x1f},     {0x7f, 0x9f},     {0x061c, 0x061c}, {0x200b, 0x200b}, {0x200e, 0x200f},
    {0x2028, 0x202e}, {0x2060, 0x206f}, {0xfeff, 0xfeff}, {0xfff9, 0xfffb}, {0xe0000, 0xe007f},
};

/* The size of the character at `bytes`, or 0 if it is not valid UTF-8. */
static size_t decode(const unsigned char *bytes, uint32_t *point)
{
    static const uint32_t least_point[] = {0, 0, 0x80, 0x800, 0x10000};
    *point = bytes[0];
    if (*point < 0x80)
        return 1;
    if (*point < 0xc0 || *point > 0xf4)
        return 0;
    size_t size = *point < 0xe0 ? 2 : *point < 0xf0 ? 3 : 4;
    *point &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = *point >= 0xd800 && *point <= 0xdfff;
    return *point < least_point[size] || *point > 0x10ffff || is_surrogate ? 0 : size;
}

static bool is_printable(uint32_t point)
{
    for (size_t i = 0; i < sizeof unprintable / sizeof *unprintable; i++)
        if (point <= unprintable[i].last)
            return point < unprintable[i].first;
    return true;
}

/* The size of the character at `bytes` if it stays, else 0. */
static size_t kept_size(const unsigned char *bytes, escape_keep keep)
{
    if (bytes[0] == '\\' && bytes[1] == 'x' && isxdigit(bytes[2]) && isxdigit(bytes[3]))
        return 0;
    uint32_t point;
    size_t size = decode(bytes, &point);
    if (keep == KEEP_UNICODE || (keep == KEEP_LINES && point == '\n'))
        return size;
    return is_printable(point) && (keep != KEEP_ASCII || size == 1) ? size : 0;
}

char *escape_text(const char *text, escape_keep keep, char *out, size_t out_size)
{
    static const char hex[] = "0123456789abcdef";
    size_t used = 0;
    for (const unsigned char *bytes = (const unsigned char *)text; *bytes;) {
        size_t size = kept_size(bytes, keep);
        const char escape[ESCAPE_SIZE] = {'\\', 'x', hex[*bytes >> 4], hex[*bytes & 0xf]};
        size_t written = size ? size : ESCAPE_SIZE;
        if (used + written >= out_size)
            break;
        memcpy(out + used, size ? (const char *)bytes : escape, written);
        used += written;
        bytes += size ? size : 1;
    }
    out[used] = '\0';
    return out;
}

char *escape_copy(const char *text, escape_keep keep)
{
    size_t size = ESCAPED_SIZE(strlen(text));
    char *out = malloc(size);
    return out ? escape_text(text, keep, out, size) : NULL;
}
