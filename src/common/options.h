/* Command-line parsing. One table for each subcommand feeds both the parser and --help. */
#ifndef SEKALI_CLI_OPTIONS_H
#define SEKALI_CLI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "sekali.h"

enum { EXIT_USAGE = 2 };

/* What an option sets. A member keeps the caller's default unless its option is given. */
typedef enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char *, never empty; the last one given counts */
    OPTION_LIST,     /* text_list, never of empty texts; may be repeated */
    OPTION_SIZE,     /* uint64_t, bytes */
    OPTION_DURATION, /* int64_t, milliseconds */
} option_kind;

/* Points into argv. The owner of the settings frees `items`. */
typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of the help
typedef struct option_spec {
    char letter;          /* or 0 */
    const char *name;     /* without the dashes; NULL ends a table */
    const char *argument; /* its name in the help, or NULL for a flag */
    option_kind kind;
    size_t offset; /* of the member in the subcommand's settings */
    const char *help;
} option_spec;

typedef struct subcommand {
    const char *name;
    const char *summary;         /* a phrase for the list of subcommands */
    const char *operands;        /* as the usage line shows them; NULL if it takes none */
    const char *details;         /* optional; follows the options in the help, as it is */
    void (*print_details)(void); /* optional; for details that come from a table */
    const option_spec *options;  /* optional; besides the common ones */
    bool wraps_command;          /* the first operand ends the options */
    int usage_status;            /* 0 means EXIT_USAGE */
    /* argv[0] is the subcommand's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
} subcommand;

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

/* Names the cause, points to --help, and exits. `command` may be NULL. The text is escaped. */
_Noreturn void usage_error(const subcommand *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A size limit as typed, or a usage error that begins with `label`. */
uint64_t parse_store_size(const subcommand *command, const char *label, const char *text);

void add_tags(sekali_key *key, const text_list *tags);

void print_help(const subcommand *command);
void print_version(void);

/* One row of a help: the term, and its description folded beside it. */
void print_help_row(const char *term, const char *description);

#endif
