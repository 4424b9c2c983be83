/* Rounding never hides activity: only nothing is shown as 0, and only everything as 100%. */
#include "format.h"

#include <math.h>
#include <stdio.h>

static void format_count(double count, char text[SEKALI_UNIT_TEXT_SIZE])
{
    if (count < 9999.5) {
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%.0f", count);
        return;
    }
    const char *prefix = "kMGTPE";
    for (count /= 1000; count >= 999.5 && prefix[1]; count /= 1000)
        prefix++;
    int decimals = count < 9.995 ? 2 : count < 99.95 ? 1 : 0;
    snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%.*f%c", decimals, fmin(count, 999), *prefix);
}

static void format_rate(double rate, char text[SEKALI_UNIT_TEXT_SIZE])
{
    if (rate <= 0 || rate >= 9.95)
        format_count(rate, text);
    else if (rate < 0.05)
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "<0.1");
    else
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%.1f", rate);
}

static void format_share(double share, char text[SEKALI_UNIT_TEXT_SIZE])
{
    if (share <= 0 || share >= 1)
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%d%%", share >= 1 ? 100 : 0);
    else if (share < 0.0005)
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "<0.1%%");
    else
        snprintf(text, SEKALI_UNIT_TEXT_SIZE, "%.1f%%", fmin(share * 100, 99.9));
}

struct formatted format(enum style style, double number)
{
    struct formatted result = {"-"};
    if (isnan(number))
        return result;
    switch (style) {
    case STYLE_COUNT:
        format_count(number, result.text);
        break;
    case STYLE_RATE:
        format_rate(number, result.text);
        break;
    case STYLE_SHARE:
        format_share(number, result.text);
        break;
    case STYLE_BYTES:
        sekali_format_size(number < 0x1p64 ? (uint64_t)number : UINT64_MAX, result.text);
        break;
    case STYLE_SECONDS:
        sekali_format_duration(number, result.text);
        break;
    }
    return result;
}
