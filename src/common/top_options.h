/* The monitor's options: sekali-top parses them, and the command completes them. */
#ifndef SEKALI_COMMON_TOP_OPTIONS_H
#define SEKALI_COMMON_TOP_OPTIONS_H

#include "options.h"

#define TOP_SUMMARY "watch the store live"

typedef struct top_settings {
    int64_t interval_ms;
} top_settings;

extern const option_spec top_options[];

#endif
