/* Keys as they are typed for the subcommands that take one. */
#ifndef SEKALI_CLI_KEY_OPERANDS_H
#define SEKALI_CLI_KEY_OPERANDS_H

#include "options.h"
#include "sekali.h"

#define KEY_OPERANDS "NAME=VALUE..."
#define KEY_DETAILS                                                                                \
    "The key is the namespace and the fields, in any order. NAME=VALUE is a text\n"                \
    "field, and NAME:=42 an integer field. A single word without = is key=WORD.\n"

/* What the subcommands that store take. */
typedef struct store_settings {
    sekali_policy policy;
    text_list tags;
} store_settings;

#define TAG_OPTION(settings, member)                                                               \
    {0, "tag", "TAG", OPTION_LIST, offsetof(settings, member), "a tag for 'sekali invalidate'"}

/* Exits on wrong usage. */
sekali_key *parse_key(const subcommand *command, const arguments *given);

#endif
