/* Completion for all shells, from the option tables, so that their scripts list no options.
 *
 * `sekali __complete WORD... CURRENT` gets the words after "sekali", up to the one being typed.
 * Its first line says what belongs there:
 *   words      the lines that follow: a candidate, and maybe a tab and its description
 *   files      a file name
 *   variables  the name of an environment variable
 *   command N  the words from the Nth on, counting "sekali" as 0, are a command of their own
 * The shell picks the candidates that match.
 */
#include "complete.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "allocate.h"
#include "escape.h"
#include "message.h"
#include "owner.h"
#include "subcommand_table.h"

/* What the words before the current one have settled. */
typedef struct position {
    const option_spec *awaited; /* the option whose value comes next */
    const char *store;
    bool options_ended;
} position;

/* By name, or else by letter. */
static const option_spec *find_in_table(const option_spec *option, char letter, const char *name)
{
    for (; option && option->name; option++)
        if (name ? !strcmp(name, option->name) : letter == option->letter)
            return option;
    return NULL;
}

static const option_spec *find_option(const subcommand *command, char letter, const char *name)
{
    const option_spec *own = find_in_table(command->options, letter, name);
    return own ? own : find_in_table(common_options, letter, name);
}

/* The option in `word` that takes the next word as its value, if any. */
static const option_spec *awaiting_option(const subcommand *command, const char *word)
{
    if (word[1] == '-') {
        const option_spec *option = find_option(command, 0, word + 2);
        return option && option->argument ? option : NULL;
    }
    for (const char *letter = word + 1; *letter; letter++) {
        const option_spec *option = find_option(command, *letter, NULL);
        if (option && option->argument)
            return letter[1] ? NULL : option;
    }
    return NULL;
}

/* A name that cannot be shown as it is would break the lines, or act on the terminal. */
static void offer_name(const char *name)
{
    char *safe = allocated(escape_copy(name, KEEP_PRINTABLE));
    if (!strcmp(safe, name))
        puts(name);
    free(safe);
}

static int offer_store(void *unused, const sekali_store_info *store)
{
    (void)unused;
    char name[2 * (NAME_MAX + 1)];
    snprintf(name, sizeof name, "%s:%s", store->owner, store->name);
    offer_name(store->uid == geteuid() && !strchr(store->name, ':') ? store->name : name);
    return 0;
}

static void offer_namespaces(const char *store)
{
    sekali *cache = open_as_owner(store);
    sekali_stats *stats;
    if (sekali_stats_read(cache, NULL, &stats) == SEKALI_OK) {
        for (size_t i = 0; i < stats->namespace_count; i++)
            offer_name(stats->namespaces[i].name);
        sekali_stats_free(stats);
    }
    sekali_close(cache);
}

static void complete_value(const position *at, const char *current)
{
    const option_spec *option = at->awaited;
    bool is_store = !strcmp(option->name, "store");
    if (!strcmp(option->argument, "PATH") || !strcmp(option->argument, "PATTERN") ||
        (is_store && strchr(current, '/'))) {
        puts("files");
        return;
    }
    puts(!strcmp(option->name, "env") ? "variables" : "words");
    if (is_store)
        sekali_list_stores(offer_store, NULL);
    else if (!strcmp(option->name, "namespace"))
        offer_namespaces(at->store);
}

static void offer_options(const option_spec *option)
{
    for (; option && option->name; option++)
        printf("--%s\t%s\n", option->name, option->help);
}

static void complete_arguments(const subcommand *command, int current, char **words)
{
    position at = {0};
    for (int i = 2; i <= current; i++) {
        const char *word = words[i];
        bool is_option = !at.awaited && !at.options_ended && word[0] == '-';
        if (!at.awaited && !is_option && command->wraps_command) {
            printf("command %d\n", i);
            return;
        }
        if (i == current)
            break;
        if (at.awaited && !strcmp(at.awaited->name, "store"))
            at.store = word;
        else if (is_option && !strncmp(word, "--store=", strlen("--store=")))
            at.store = strchr(word, '=') + 1;
        at.options_ended |= is_option && !strcmp(word, "--");
        at.awaited = is_option ? awaiting_option(command, word) : NULL;
    }
    if (at.awaited) {
        complete_value(&at, words[current]);
        return;
    }
    puts("words");
    if (!at.options_ended && (words[current][0] == '-' || !command->operands)) {
        offer_options(command->options);
        offer_options(common_options);
    }
}

static void offer_subcommands(void)
{
    for (const subcommand *const *command = subcommands; *command; command++)
        printf("%s\t%s\n", (*command)->name, (*command)->summary);
}

int complete_main(int argc, char **argv)
{
    int current = argc - 1;
    const subcommand *command = current > 1 ? find_subcommand(argv[1]) : NULL;
    if (command)
        complete_arguments(command, current, argv);
    else
        puts("words");
    if (current == 1 && argv[1][0] == '-')
        puts("--help\n--version");
    else if (current == 1)
        puts("help\tlist the subcommands, or the options of one");
    if (current == 1 || (current == 2 && !strcmp(argv[1], "help")))
        offer_subcommands();
    return finish_output(EXIT_SUCCESS);
}
