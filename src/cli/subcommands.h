/* The subcommands. Each is defined beside its code. */
#ifndef SEKALI_CLI_SUBCOMMANDS_H
#define SEKALI_CLI_SUBCOMMANDS_H

#include "options.h"

/* Weak until src/cli/run/ defines it. */
extern const subcommand run_subcommand __attribute__((weak));

#endif
