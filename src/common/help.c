/* Lays out a subcommand's --help from its option table, within 80 columns. */
#include "help.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "message.h"
#include "sekali.h"

enum { HELP_COLUMN = 29, TERM_BYTES = 64 };

int usage_status(const subcommand *command)
{
    return command && command->usage_status ? command->usage_status : EXIT_USAGE;
}

void print_help_row(const char *term, const char *description)
{
    int column = printf("  %s ", term);
    if (column >= HELP_COLUMN) {
        putchar('\n');
        column = 0;
    }
    printf("%*s", HELP_COLUMN - column, "");
    print_wrapped(description, HELP_COLUMN);
}

static void print_options(const char *heading, const option_spec *option)
{
    if (option)
        printf("\n%s:\n", heading);
    for (; option && option->name; option++) {
        const char letter[] = {'-', option->letter, ',', '\0'};
        char term[TERM_BYTES];
        snprintf(term, sizeof term, "%-3s --%s%s%s", option->letter ? letter : "", option->name,
                 option->argument ? " " : "", option->argument ? option->argument : "");
        print_help_row(term, option->help);
    }
}

void print_help(const subcommand *command, const option_spec *common)
{
    printf("Usage: sekali %s [OPTIONS]%s%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "");
    printf("%c%s.\n", toupper(command->summary[0]), command->summary + 1);
    print_options("Options", command->options);
    print_options("Common options", common);
    if (command->details)
        printf("\n%s", command->details);
    if (command->print_details)
        command->print_details();
}

void usage_error(const subcommand *command, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsay(format, values);
    va_end(values);
    fprintf(stderr, "Try 'sekali %s%s--help'.\n", command ? command->name : "", command ? " " : "");
    exit(usage_status(command));
}

void print_version(void)
{
    printf("sekali %s\n", sekali_version());
}
