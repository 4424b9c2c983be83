/* Which environment variables are in a command's key. */
#ifndef SEKALI_RUN_ENVIRONMENT_H
#define SEKALI_RUN_ENVIRONMENT_H

#include "settings.h"

/* For a watched command. `variable` is NAME=VALUE. What --env names is keyed in any case. */
bool environment_counts(const run_settings *settings, const char *variable);

#endif
