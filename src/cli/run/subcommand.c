/* The options of `sekali run`, and the combinations that it refuses. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "key_operands.h"
#include "outputs.h"
#include "run.h"
#include "sekali.h"
#include "subcommands.h"

enum { DEFAULT_WAIT_MS = 3600 * 1000, NO_TTL = -1 };

#define AT(member) offsetof(run_settings, member)

static const option_spec options[] = {
    {'f', "file", "PATH", OPTION_LIST, AT(files), "also key on this file or directory tree"},
    {0, "glob", "PATTERN", OPTION_LIST, AT(globs),
     "key on the files that match; quote it, and use ** to cross directories"},
    {'e', "env", "NAME", OPTION_LIST, AT(variables),
     "key on this environment variable in any case"},
    {0, "field", "NAME=VALUE", OPTION_LIST, AT(fields), "key on a value of your own"},
    {'o', "output", "PATH", OPTION_LIST, AT(outputs),
     "save this file or directory, and restore it on a hit"},
    {0, "ignore", "PATH", OPTION_LIST, AT(ignored),
     "take this file, tree or quoted pattern for neither input nor output"},
    {0, "ignore-env", "NAME", OPTION_LIST, AT(ignored_variables),
     "leave this environment variable out of the key; * matches"},
    {0, "stdin", NULL, OPTION_FLAG, AT(key_on_stdin),
     "read standard input to its end, and key on it"},
    {0, "any-cwd", NULL, OPTION_FLAG, AT(any_cwd), "leave the working directory out of the key"},
    {0, "declared-only", NULL, OPTION_FLAG, AT(declared_only),
     "watch nothing: key on the arguments and on what is declared"},
    {0, "ttl", "DURATION", OPTION_DURATION, AT(ttl_ms),
     "how long a result is good for, or \"forever\"; needed if the command uses the network"},
    TAG_OPTION(run_settings, tags),
    {0, "stale", "DURATION", OPTION_DURATION, AT(stale_ms),
     "for this long past the TTL, answer with the old result and refresh it in the background"},
    {0, "wait", "DURATION", OPTION_DURATION, AT(wait_ms),
     "how long to wait for another process that runs the same command (default: 1h)"},
    {0, "force", NULL, OPTION_FLAG, AT(force),
     "run the command even if a result is stored, and store the new one"},
    {0, "verify", NULL, OPTION_FLAG, AT(verify),
     "run the command even if a result is stored, and say so if the two differ"},
    {0, "explain", NULL, OPTION_FLAG, AT(explain),
     "run nothing; say HIT or MISS and why, and list the stored inputs and outputs"},
    {0, "cache-exit", "CODES", OPTION_TEXT, AT(cache_exit),
     "the exit statuses to store, such as 0,1 (default: 0)"},
    {'v', "verbose", NULL, OPTION_FLAG, AT(verbose),
     "write one line to standard error: HIT or MISS, why, and how long it took"},
    {0},
};

static void parse_kept_statuses(run_settings *settings)
{
    if (!settings->cache_exit) {
        settings->kept_status[0] = true;
        return;
    }
    for (const char *next = settings->cache_exit;; next++) {
        char *end;
        next += strspn(next, " ");
        unsigned long status = strtoul(next, &end, 10);
        end += strspn(end, " ");
        if (!isdigit((unsigned char)*next) || status >= EXIT_STATUS_COUNT || (*end && *end != ','))
            usage_error(&run_subcommand,
                        "--cache-exit: '%s' is not a list of statuses from 0 to 255, such as 0,1",
                        settings->cache_exit);
        settings->kept_status[status] = true;
        if (!*end)
            return;
        next = end;
    }
}

static void check_fields(const text_list *fields)
{
    for (size_t i = 0; i < fields->count; i++) {
        const char *field = fields->items[i];
        size_t name_size = strcspn(field, "=");
        if (!name_size || !field[name_size])
            usage_error(&run_subcommand, "--field: '%s' is not NAME=VALUE", field);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (!strncmp(fields->items[earlier], field, name_size + 1))
                usage_error(&run_subcommand, "--field: '%.*s' is given twice", (int)name_size,
                            field);
    }
}

static void check(const run_settings *settings)
{
    if (!settings->common.operand_count)
        usage_error(&run_subcommand, "no command was given");
    for (size_t i = 0; i < settings->variables.count; i++)
        if (strchr(settings->variables.items[i], '='))
            usage_error(&run_subcommand, "--env takes a variable's name, and does not set it");
    for (size_t i = 0; i < settings->ignored_variables.count; i++)
        if (strchr(settings->ignored_variables.items[i], '='))
            usage_error(&run_subcommand, "--ignore-env takes a variable's name, without a value");
    check_fields(&settings->fields);
    if (settings->stale_ms && settings->ttl_ms == SEKALI_FOREVER)
        usage_error(&run_subcommand, "--stale counts from the end of the TTL, so it needs --ttl");
    if (settings->stale_ms && settings->outputs.count)
        usage_error(&run_subcommand, "--stale cannot go with --output: the refresh would rewrite "
                                     "the files while you use them");
}

static int run_main(int argc, char **argv)
{
    /* Static, because its lists are in use until the process ends. */
    static run_settings settings;
    settings.ttl_ms = NO_TTL;
    settings.wait_ms = DEFAULT_WAIT_MS;
    settings.common = parse_arguments(&run_subcommand, argc, argv, &settings);
    settings.has_ttl = settings.ttl_ms != NO_TTL;
    if (!settings.has_ttl)
        settings.ttl_ms = SEKALI_FOREVER;
    check(&settings);
    parse_kept_statuses(&settings);
    outputs_normalize(&settings.outputs);
    return run_command(&settings);
}

const subcommand run_subcommand = {
    .name = "run",
    .summary = "run a command once for each distinct input, and replay its result",
    .operands = "[--] COMMAND [ARG...]",
    .details = "The command is watched. Its result is served again while the arguments, the\n"
               "environment and the files that it read are the same, and the files that it wrote\n"
               "are as it left them.\n"
               "\n"
               "Exits as the command does; 125 on a failure of its own, 126 if the command\n"
               "cannot be executed, 127 if it is not found.\n"
               "\n"
               "  sekali run -- python3 sales.py\n"
               "  sekali run -o app -- cc -o app app.c\n"
               "  sekali run --ttl 5m --stale 1h -- apt list --upgradable\n",
    .options = options,
    .wraps_command = true,
    .usage_status = EXIT_OWN_FAILURE,
    .main = run_main,
};
