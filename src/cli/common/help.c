/* Lays out a subcommand's --help from its option table, within 80 columns. */
#include <ctype.h>
#include <string.h>

#include "message.h"
#include "options.h"

enum {
    HELP_COLUMN = 26
};

static void print_options(const option_spec *option)
{
    for (; option && option->name; option++) {
        int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        column += printf("--%s %s", option->name, option->argument ? option->argument : "");
        if (column >= HELP_COLUMN) {
            putchar('\n');
            column = 0;
        }
        printf("%*s", HELP_COLUMN - column, "");
        print_wrapped(option->help, HELP_COLUMN);
    }
}

void print_help(const subcommand *command)
{
    printf("Usage: sekali %s [OPTIONS]%s%s\n\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "");
    printf("%c%s.\n\nOptions:\n", toupper(command->summary[0]), command->summary + 1);
    print_options(command->options);
    print_options(common_options);
    if (command->details)
        printf("\n%s", command->details);
}
