/* Sizes and durations as people write them. Nothing here depends on the locale. */
#include "sekali.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { MINUTE_SECONDS = 60, HOUR_SECONDS = 3600, DAY_SECONDS = 86400 };

struct unit {
    const char *spellings; /* each followed by a space */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {" b byte bytes ", 1},
    {"k kb ki kib kilobyte kilobytes ", UINT64_C(1) << 10},
    {"m mb mi mib megabyte megabytes ", UINT64_C(1) << 20},
    {"g gb gi gib gigabyte gigabytes ", UINT64_C(1) << 30},
    {"t tb ti tib terabyte terabytes ", UINT64_C(1) << 40},
    {"p pb pi pib ", UINT64_C(1) << 50},
    {"e eb ei eib ", UINT64_C(1) << 60},
    {NULL, 0},
};

static const struct unit duration_units[] = {
    {"ms msec msecs millisecond milliseconds ", 1},
    {"s sec secs second seconds ", 1000},
    {"m min mins minute minutes ", UINT64_C(1000) * MINUTE_SECONDS},
    {"h hr hrs hour hours ", UINT64_C(1000) * HOUR_SECONDS},
    {"d day days ", UINT64_C(1000) * DAY_SECONDS},
    {"w wk week weeks ", UINT64_C(7000) * DAY_SECONDS},
    {"y yr year years ", UINT64_C(365000) * DAY_SECONDS},
    {NULL, 0},
};

static const struct unit forever_words[] = {{"forever inf infinity ", 1}, {NULL, 0}};

/* Digits, as in "12", "1.5" or ".5". */
struct decimal {
    uint64_t whole;
    const char *fraction;
    size_t fraction_digits;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char lower(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c;
}

/* Text pasted from a page may have a no-break space between number and unit. */
static const char *skip_spaces(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\r\n");
        if (strncmp(text, "\xc2\xa0", 2) != 0)
            return text;
        text += 2;
    }
}

static bool read_decimal(const char **text, struct decimal *number)
{
    const char *at = *text;
    *number = (struct decimal){0};
    for (; is_digit(*at); at++)
        if (__builtin_mul_overflow(number->whole, 10, &number->whole) ||
            __builtin_add_overflow(number->whole, *at - '0', &number->whole))
            return false;
    if (*at == '.' && is_digit(at[1])) {
        number->fraction = ++at;
        number->fraction_digits = strspn(at, "0123456789");
        at += number->fraction_digits;
    }
    bool found = at != *text;
    *text = skip_spaces(at);
    return found;
}

/* Reads a word, which may be empty, and gives its unit's factor; 0 if it is no unit. */
static uint64_t read_unit(const char **text, const struct unit *units)
{
    const char *word = *text;
    size_t size = 0;
    while (lower(word[size]) >= 'a' && lower(word[size]) <= 'z')
        size++;
    for (; units->spellings; units++) {
        for (const char *known = units->spellings; *known; known = strchr(known, ' ') + 1) {
            size_t same = 0;
            while (same < size && lower(word[same]) == known[same])
                same++;
            if (same == size && known[size] == ' ') {
                *text = skip_spaces(word + size);
                return units->factor;
            }
        }
    }
    return 0;
}

/* Adds number * factor, exactly and rounded up, so that "0.1ms" is not the special zero. */
static bool add_scaled(uint64_t *total, const struct decimal *number, uint64_t factor)
{
    uint64_t part = 0, whole;
    bool inexact = false;
    for (size_t digit = number->fraction_digits; digit-- > 0;) {
        part += (uint64_t)(number->fraction[digit] - '0') * factor;
        inexact |= part % 10 != 0;
        part /= 10;
    }
    return !__builtin_mul_overflow(number->whole, factor, &whole) &&
           !__builtin_add_overflow(*total, whole, total) &&
           !__builtin_add_overflow(*total, part + inexact, total);
}

sekali_result sekali_parse_size(const char *text, uint64_t *bytes)
{
    if (!text)
        return SEKALI_INVALID;
    text = skip_spaces(text);
    struct decimal number;
    if (!read_decimal(&text, &number))
        return SEKALI_INVALID;
    uint64_t factor = read_unit(&text, size_units), total = 0;
    /* "1.500" is more likely a thousands separator or a forgotten unit than a part of a byte. */
    if (factor == 0 || *text || (factor == 1 && number.fraction) ||
        !add_scaled(&total, &number, factor))
        return SEKALI_INVALID;
    *bytes = total;
    return SEKALI_OK;
}

/* Parts go from the largest unit down, and only a lone number may lack one: "1h30" is unclear. */
static bool sum_duration(const char *text, uint64_t *total)
{
    uint64_t previous = UINT64_MAX;
    do {
        struct decimal number;
        if (!read_decimal(&text, &number))
            return false;
        bool bare = previous == UINT64_MAX && !*text;
        uint64_t factor = bare ? 1000 : read_unit(&text, duration_units);
        if (factor == 0 || factor >= previous || !add_scaled(total, &number, factor))
            return false;
        previous = factor;
    } while (*text);
    return *total < SEKALI_FOREVER;
}

sekali_result sekali_parse_duration(const char *text, int64_t *milliseconds)
{
    if (!text)
        return SEKALI_INVALID;
    text = skip_spaces(text);
    const char *rest = text;
    uint64_t total = 0;
    if (read_unit(&rest, forever_words) && !*rest)
        total = SEKALI_FOREVER;
    else if (!sum_duration(text, &total))
        return SEKALI_INVALID;
    *milliseconds = (int64_t)total;
    return SEKALI_OK;
}

/* One decimal below 100, where it is not zero. Whole numbers keep the locale's comma out. */
static char *format_scaled(double amount, const char *unit, char text[SEKALI_UNIT_TEXT_SIZE])
{
    unsigned tenths = (unsigned)(amount * 10 + 0.5);
    if (tenths < 1000 && tenths % 10 != 0)
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%u.%u%s", tenths / 10, tenths % 10, unit);
    else
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%u%s", (unsigned)(amount + 0.5), unit);
    return text;
}

char *sekali_format_size(uint64_t bytes, char text[SEKALI_UNIT_TEXT_SIZE])
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1023.5; unit++)
        amount /= 1024;
    return format_scaled(amount, units[unit], text);
}

/* As in "2m05s": a count of the small unit, shown as two parts. */
static char *format_pair(double count, unsigned per_large, const char units[2],
                         char text[SEKALI_UNIT_TEXT_SIZE])
{
    uint64_t small = (uint64_t)(count + 0.5);
    unsigned large = (unsigned)(small / per_large), rest = (unsigned)(small % per_large);
    if (rest == 0)
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%u%c", large, units[0]);
    else
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%u%c%02u%c", large, units[0], rest, units[1]);
    return text;
}

char *sekali_format_duration(double seconds, char text[SEKALI_UNIT_TEXT_SIZE])
{
    if (!(seconds >= 0.05e-6))
        return format_scaled(0, "s", text);
    if (seconds < 999.5e-6)
        return format_scaled(seconds * 1e6, "us", text);
    if (seconds < 999.5e-3)
        return format_scaled(seconds * 1e3, "ms", text);
    if (seconds < MINUTE_SECONDS - 0.05)
        return format_scaled(seconds, "s", text);
    if (seconds < HOUR_SECONDS - 0.5)
        return format_pair(seconds, 60, "ms", text);
    if (seconds < DAY_SECONDS - 30)
        return format_pair(seconds / MINUTE_SECONDS, 60, "hm", text);
    if (seconds < (double)DAY_SECONDS * INT32_MAX)
        return format_pair(seconds / HOUR_SECONDS, 24, "dh", text);
    return memcpy(text, "forever", sizeof "forever");
}
