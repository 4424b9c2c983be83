/* The list of all subcommands. */
#ifndef SEKALI_CLI_SUBCOMMAND_TABLE_H
#define SEKALI_CLI_SUBCOMMAND_TABLE_H

#include "options.h"

/* In the order of the help, ended by NULL. */
extern const subcommand *const subcommands[];

/* NULL if there is none of that name. */
const subcommand *find_subcommand(const char *name);

#endif
