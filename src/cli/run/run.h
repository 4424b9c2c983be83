/* Looks a command up, and replays or runs it. */
#ifndef SEKALI_RUN_RUN_H
#define SEKALI_RUN_RUN_H

#include "settings.h"

/* Returns the exit status, if it does not exit or become the command. */
int run_command(const run_settings *settings);

#endif
