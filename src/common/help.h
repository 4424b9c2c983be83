/* --help, --version and the messages for wrong usage. */
#ifndef SEKALI_COMMON_HELP_H
#define SEKALI_COMMON_HELP_H

#include "subcommand.h"

/* The exit status for wrong usage. `command` may be NULL. */
int usage_status(const subcommand *command);

/* Names the cause, points to --help, and exits. `command` may be NULL. The text is escaped. */
_Noreturn void usage_error(const subcommand *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

void print_help(const subcommand *command, const option_spec *common);
void print_version(void);

/* One row of a help: the term, and its description folded beside it. */
void print_help_row(const char *term, const char *description);

#endif
