/* Numbers as short text. NAN, which is "no data", becomes a dash in every style. */
#ifndef TUI_FORMAT_H
#define TUI_FORMAT_H

#include "sekali.h"

enum style {
    STYLE_COUNT, /* 9999, 12.3k, 1.23M: at most 5 characters */
    STYLE_RATE,  /* as a count, with a decimal below 10 */
    STYLE_SHARE, /* of 1, as a percentage: at most 5 characters */
    STYLE_BYTES,
    STYLE_SECONDS,
};

/* Returned by value, so that `format(...).text` can be an argument. */
struct formatted {
    char text[SEKALI_UNIT_TEXT_SIZE];
};

struct formatted format(enum style style, double number);

#endif
