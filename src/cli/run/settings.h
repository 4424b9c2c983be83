/* What the user asked of `sekali run`, checked. */
#ifndef SEKALI_RUN_SETTINGS_H
#define SEKALI_RUN_SETTINGS_H

#include <limits.h>

#include "options.h"

/* As env and timeout use them. */
enum {
    EXIT_OWN_FAILURE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128,
    EXIT_STATUS_COUNT = 256
};

typedef struct run_settings {
    arguments common; /* its operands are the command */
    text_list tags;
    text_list files, globs, variables, fields, ignored, ignored_variables;
    text_list outputs; /* sorted, without trailing slashes, none inside another */
    bool key_on_stdin, any_cwd, declared_only, force, verify, verbose, explain;
    bool has_ttl; /* it was given, even if as "forever" */
    int64_t ttl_ms, stale_ms, wait_ms;
    const char *cache_exit;              /* as typed, or NULL */
    bool kept_status[EXIT_STATUS_COUNT]; /* the same, parsed */
} run_settings;

#endif
