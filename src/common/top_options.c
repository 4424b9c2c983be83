/* The monitor's option table. */
#include "top_options.h"

const option_spec top_options[] = {
    {'i', "interval", "DURATION", OPTION_DURATION, offsetof(top_settings, interval_ms),
     "the time between samples, from 100ms to 1m (default: 1s)"},
    {0},
};
