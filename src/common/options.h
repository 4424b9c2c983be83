/* Command-line parsing. */
#ifndef SEKALI_COMMON_OPTIONS_H
#define SEKALI_COMMON_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "help.h"
#include "sekali.h"

/* What every subcommand takes. */
typedef struct arguments {
    const char *store;      /* or NULL */
    const char *name_space; /* or NULL */
    uint64_t max_size;      /* or 0 */
    bool help;
    bool version;
    int operand_count;
    char **operands; /* inside argv, and ended by NULL */
} arguments;

extern const option_spec common_options[];

/* Fills `settings` and reorders argv. Exits after --help and on wrong usage. */
arguments parse_arguments(const subcommand *command, int argc, char **argv, void *settings);

/* A size limit as typed, or a usage error that begins with `label`. */
uint64_t parse_store_size(const subcommand *command, const char *label, const char *text);

void add_tags(sekali_key *key, const text_list *tags);

#endif
