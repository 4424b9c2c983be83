/* The sekali command: picks the subcommand. Nothing else happens before that starts, since the
 * start-up is most of a `sekali run` hit. */
#include <stdlib.h>
#include <string.h>

#include "complete.h"
#include "message.h"
#include "spelling.h"
#include "subcommand_table.h"

/* What other tools call the same jobs. */
static const struct {
    const char *word, *meant;
} synonyms[] = {
    {"exec", "run"}, {"set", "put"},        {"rm", "del"},      {"remove", "del"},
    {"list", "ls"},  {"status", "stats"},   {"info", "stats"},  {"monitor", "top"},
    {"gc", "prune"}, {"incr", "increment"}, {"clean", "prune"}, {"flush", "clear"},
};

static _Noreturn void reject_subcommand(const char *word)
{
    if (word[0] == '-')
        usage_error(NULL, "'%s' is not a subcommand; options come after the subcommand", word);
    spelling guess = {.typed = word, .typed_size = strlen(word)};
    for (const subcommand *const *command = subcommands; *command; command++)
        spelling_consider(&guess, (*command)->name);
    spelling_consider(&guess, "help");
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
        if (!strcasecmp(word, synonyms[i].word))
            guess.best = synonyms[i].meant;
    if (guess.best)
        usage_error(NULL, "unknown subcommand '%s'; did you mean '%s'?", word, guess.best);
    usage_error(NULL, "unknown subcommand '%s'", word);
}

static int start(int argc, char **argv)
{
    const subcommand *command = find_subcommand(argv[0]);
    if (!command)
        reject_subcommand(argv[0]);
    return command->main(argc, argv);
}

static void print_overview(void)
{
    fputs("Usage: sekali SUBCOMMAND [OPTIONS] [ARG...]\n\n"
          "A cache that the processes of one host share, with no server.\n\nSubcommands:\n",
          stdout);
    for (const subcommand *const *command = subcommands; *command; command++)
        print_wrapped((*command)->summary, printf("  %-12s", (*command)->name));
    fputs("\nFor example:\n  sekali run -v -- sort orders.csv\n\n"
          "'sekali help SUBCOMMAND' lists its options.\n",
          stdout);
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        say("no subcommand was given");
        print_overview();
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "__complete"))
        return complete_main(argc - 1, argv + 1);
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version"))
        print_version();
    else if (!asks_for_help(argv[1]))
        return start(argc - 1, argv + 1);
    else if (argc > 2 && !asks_for_help(argv[2]))
        return start(2, (char *[]){argv[2], "--help", NULL});
    else
        print_overview();
    return finish_output(EXIT_SUCCESS);
}
