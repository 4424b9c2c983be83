/* --all-stores: runs a subcommand's work on each named store. */
#ifndef SEKALI_CLI_ALL_STORES_H
#define SEKALI_CLI_ALL_STORES_H

#include "options.h"
#include "survey.h"

#define ALL_STORES_OPTION(settings)                                                                \
    {0,                                                                                            \
     "all-stores",                                                                                 \
     NULL,                                                                                         \
     OPTION_FLAG,                                                                                  \
     offsetof(settings, all_stores),                                                               \
     "do this for every store that 'sekali stores' lists"}

/* Exits if they cannot be listed, or if one store was chosen too. */
store_list list_all_stores(const subcommand *command, const arguments *given);

/* `work` prints for one store, as text or as a JSON object, and returns an exit status. */
int for_all_stores(const subcommand *command, const arguments *given, bool json,
                   int (*work)(const char *store, void *context), void *context);

#endif
