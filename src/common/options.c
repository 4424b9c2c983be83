/* Parses arguments against the option tables. Long options are never abbreviated, so a new option
 * cannot break a script. */
#include "options.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "message.h"
#include "sekali.h"
#include "spelling.h"
#include "store_name.h"

const option_spec common_options[] = {
    {'s', "store", "STORE", OPTION_TEXT, offsetof(arguments, store),
     "the store's name, USER:NAME, or its path if it has a \"/\" (default: $SEKALI_STORE, else "
     "\"default\")"},
    {0, "max-size", "SIZE", OPTION_SIZE, offsetof(arguments, max_size),
     "the size limit of a new store; a smaller store grows to it (default: $SEKALI_MAX_SIZE, else "
     "up to 1G)"},
    {'n', "namespace", "NAME", OPTION_TEXT, offsetof(arguments, name_space),
     "the namespace (default: the program or script for run, \"default\" for single values, "
     "else all)"},
    {'h', "help", NULL, OPTION_FLAG, offsetof(arguments, help), "show the help and exit"},
    {0, "version", NULL, OPTION_FLAG, offsetof(arguments, version), "show the release and exit"},
    {0},
};

typedef struct parser {
    const subcommand *command;
    void *settings;
    arguments parsed;
    char **unread;
} parser;

/* An option, and the struct that its offset refers to. */
typedef struct match {
    const option_spec *option;
    char *owner;
} match;

static uint64_t parse_size(const subcommand *command, const char *label, const char *text)
{
    uint64_t bytes;
    if (sekali_parse_size(text, &bytes) != SEKALI_OK)
        usage_error(command, "%s: '%s' is not a size such as 512K, 16M or 1.5G", label, text);
    return bytes;
}

uint64_t parse_store_size(const subcommand *command, const char *label, const char *text)
{
    uint64_t bytes = parse_size(command, label, text);
    char size[SEKALI_UNIT_TEXT_SIZE], least[SEKALI_UNIT_TEXT_SIZE], most[SEKALI_UNIT_TEXT_SIZE];
    if (bytes < SEKALI_SMALLEST_STORE || bytes > SEKALI_LARGEST_STORE)
        usage_error(command, "%s: '%s' is %s, but a store's limit is from %s to %s", label, text,
                    sekali_format_size(bytes, size),
                    sekali_format_size(SEKALI_SMALLEST_STORE, least),
                    sekali_format_size(SEKALI_LARGEST_STORE, most));
    return bytes;
}

static void append_text(const subcommand *command, text_list *list, const char *text)
{
    const char **items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items) {
        say("out of memory");
        exit(usage_status(command));
    }
    items[list->count++] = text;
    list->items = items;
}

/* `attached` is the value in the option's own word, or NULL. */
static void apply(parser *state, match found, const char *attached)
{
    const option_spec *option = found.option;
    void *member = found.owner + option->offset;
    if (option->kind == OPTION_FLAG) {
        if (attached)
            usage_error(state->command, "--%s takes no value", option->name);
        *(bool *)member = true;
        return;
    }

    const char *value = attached ? attached : *state->unread++;
    char label[32] = "--";
    strncat(label, option->name, sizeof label - sizeof "--");
    if (!value || !*value)
        usage_error(state->command, "%s needs a value (%s)%s", label, option->argument,
                    value ? ", and was given an empty one" : "");
    /* An unset variable in "-n $NAME --dry-run" must not swallow the next option. */
    if (!attached && !strncmp(value, "--", 2))
        usage_error(state->command, "%s needs a value (%s) before '%s'; if that is it, write %s=%s",
                    label, option->argument, value, label, value);
    if (option->kind == OPTION_TEXT)
        *(const char **)member = value;
    else if (option->kind == OPTION_LIST)
        append_text(state->command, member, value);
    else if (member == &state->parsed.max_size)
        state->parsed.max_size = parse_store_size(state->command, label, value);
    else if (option->kind == OPTION_SIZE)
        *(uint64_t *)member = parse_size(state->command, label, value);
    else if (sekali_parse_duration(value, member) != SEKALI_OK)
        usage_error(state->command, "%s: '%s' is not a duration such as 250ms, 90s, 1h30m or 7d",
                    label, value);
}

/* Steps through the subcommand's options, then the common ones. Start from a zeroed match. */
static bool next_option(parser *state, match *at)
{
    if (at->option)
        at->option++;
    else
        *at = (match){state->command->options, state->settings};
    if ((!at->option || !at->option->name) && at->owner != (char *)&state->parsed)
        *at = (match){common_options, (char *)&state->parsed};
    return at->option && at->option->name;
}

static _Noreturn void reject_option(parser *state, const char *word)
{
    const char *name = word + strspn(word, "-");
    spelling guess = {.typed = name, .typed_size = strcspn(name, "=")};
    for (match at = {0}; next_option(state, &at);)
        spelling_consider(&guess, at.option->name);
    int size = (int)strcspn(word, "=");
    if (guess.best)
        usage_error(state->command, "unknown option '%.*s'; did you mean '--%s'?", size, word,
                    guess.best);
    usage_error(state->command, "unknown option '%.*s'", size, word);
}

static bool find_named(parser *state, const char *name, match *at)
{
    size_t size = strcspn(name, "=");
    for (*at = (match){0}; next_option(state, at);)
        if (!strncmp(at->option->name, name, size) && !at->option->name[size])
            return true;
    return false;
}

static void parse_long(parser *state, const char *word)
{
    match found;
    if (!find_named(state, word + 2, &found))
        reject_option(state, word);
    const char *equals = strchr(word, '=');
    apply(state, found, equals ? equals + 1 : NULL);
}

static void parse_letters(parser *state, const char *word)
{
    match at;
    /* Else "-stdin" would quietly choose a store called "tdin". */
    if (find_named(state, word + 1, &at))
        reject_option(state, word);
    for (const char *letter = word + 1; *letter; letter++) {
        for (at = (match){0}; next_option(state, &at) && at.option->letter != *letter;)
            ;
        if (!at.option->name)
            reject_option(state, word);
        bool has_value = at.option->kind != OPTION_FLAG && letter[1];
        apply(state, at, has_value ? letter + 1 + (letter[1] == '=') : NULL);
        if (has_value)
            return;
    }
}

/* Web pages and word processors turn "--" into these, and "--ttl=5" would pass for a field. */
static bool starts_with_long_dash(const char *word)
{
    return !strncmp(word, "\u2013", strlen("\u2013")) || !strncmp(word, "\u2014", strlen("\u2014"));
}

arguments parse_arguments(const subcommand *command, int argc, char **argv, void *settings)
{
    parser state = {command, settings, {.operands = argv + 1}, argv + 1};
    arguments *parsed = &state.parsed;
    bool options_ended = false;
    while (state.unread < argv + argc) {
        char *word = *state.unread++;
        if (!options_ended && starts_with_long_dash(word))
            usage_error(command, "'%s' starts with a typographic dash; type '--'", word);
        if (options_ended || word[0] != '-' || !word[1]) {
            parsed->operands[parsed->operand_count++] = word;
            options_ended |= command->wraps_command;
        } else if (!strcmp(word, "--")) {
            options_ended = true;
        } else if (word[1] == '-') {
            parse_long(&state, word);
        } else {
            parse_letters(&state, word);
        }
        if (parsed->help)
            print_help(command, common_options);
        else if (parsed->version)
            print_version();
        if (parsed->help || parsed->version)
            exit(finish_output(EXIT_SUCCESS));
    }
    parsed->operands[parsed->operand_count] = NULL;
    if (parsed->operand_count && !command->operands)
        usage_error(command,
                    "unexpected argument '%s'; choose a store with -s, a namespace with -n",
                    parsed->operands[0]);
    parsed->store = resolve_store(command, parsed->store);
    return *parsed;
}

void add_tags(sekali_key *key, const text_list *tags)
{
    for (size_t i = 0; i < tags->count; i++)
        sekali_key_tag(key, tags->items[i], strlen(tags->items[i]));
}
