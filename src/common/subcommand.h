/* How a subcommand is described. One table of options feeds both the parser and --help. */
#ifndef SEKALI_COMMON_SUBCOMMAND_H
#define SEKALI_COMMON_SUBCOMMAND_H

#include <stdbool.h>
#include <stddef.h>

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

#endif
