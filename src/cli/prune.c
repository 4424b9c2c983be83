/* sekali prune: runs the library's batch removal, shows its progress, and reports what it freed. */
#include <inttypes.h>

#include "all_stores.h"
#include "json.h"
#include "message.h"
#include "outcome.h"
#include "owner.h"
#include "progress.h"
#include "subcommands.h"
#include "survey.h"

typedef struct prune_settings {
    sekali_prune_options options;
    bool never_hit, all, dry_run, json, all_stores;
} prune_settings;

static int show_progress(void *line, double done)
{
    progress_show(line, "pruning, %.0f%% done", 100 * done);
    return 0;
}

/* Writers may have added more than was removed. */
static uint64_t freed_bytes(const sekali_prune_report *report)
{
    return report->size_before > report->size_after ? report->size_before - report->size_after : 0;
}

static void print_report_json(const sekali_prune_report *report, bool dry_run)
{
    json_t *document = json_pack("{si sb}", "version", DOCUMENT_VERSION, "dry_run", dry_run);
    put_member(document, "entries", json_integer(report->entries));
    put_member(document, "value_bytes", json_integer(report->value_bytes));
    put_member(document, "markers", json_integer(report->markers));
    put_member(document, "freed_bytes", json_integer(freed_bytes(report)));
    put_member(document, "size_before_bytes", json_integer(report->size_before));
    put_member(document, "size_after_bytes", json_integer(report->size_after));
    print_document(document);
}

static void print_report(const sekali_prune_report *report, bool dry_run)
{
    char bytes[SEKALI_UNIT_TEXT_SIZE], size[SEKALI_UNIT_TEXT_SIZE];
    printf("%s %" PRIu64 " %s (%s)", dry_run ? "Would remove" : "Removed", report->entries,
           report->entries == 1 ? "entry" : "entries",
           sekali_format_size(report->value_bytes, bytes));
    if (report->markers)
        printf(" and %" PRIu64 " %s", report->markers,
               report->markers == 1 ? "dead owner's marker" : "dead owners' markers");
    if (dry_run)
        puts(".");
    else
        printf(". Freed %s; the store takes %s.\n", sekali_format_size(freed_bytes(report), bytes),
               sekali_format_size(report->size_after, size));
}

static int prune_store(const char *store, void *context)
{
    const prune_settings *settings = context;
    const sekali_prune_options *options = &settings->options;
    sekali *cache = open_as_owner(store);
    if (!settings->all_stores && warn_if_unknown(cache, options->name_space))
        return conclude(cache, "prune", SEKALI_INTERRUPTED);
    sekali_prune_report report = SEKALI_PRUNE_REPORT_INIT;
    sekali_result result = sekali_prune(cache, options, &report);
    progress_clear(options->context);
    /* No failure, so that a timer stays green after a reboot. */
    bool is_missing = result == SEKALI_NO_STORE;
    if (is_missing) {
        say("nothing to prune: there is no store at %s", sekali_path(cache));
        if (!settings->all_stores)
            suggest_stores(sekali_path(cache));
        result = SEKALI_OK;
    }
    if (result == SEKALI_OK && settings->json)
        print_report_json(&report, settings->dry_run);
    else if (result == SEKALI_OK && !is_missing)
        print_report(&report, settings->dry_run);
    if (result == SEKALI_OK && !is_missing)
        warn_of_trouble(cache);
    return conclude(cache, "prune", result);
}

static int prune_main(int argc, char **argv)
{
    prune_settings settings = {.options = SEKALI_PRUNE_OPTIONS_INIT};
    arguments given = parse_arguments(&prune_subcommand, argc, argv, &settings);
    sekali_prune_options *options = &settings.options;
    /* Whoever writes "--all --older-than 7d" does not mean to lose the newer entries. */
    if (settings.all && (settings.never_hit || options->older_than_ms != SEKALI_FOREVER ||
                         options->to_size != UINT64_MAX))
        usage_error(&prune_subcommand, "--all removes every entry, so it does not go with "
                                       "--older-than, --never-hit or --to-size");
    progress_line line = {0};
    options->name_space = given.name_space;
    options->flags = (settings.never_hit ? SEKALI_PRUNE_NEVER_HIT : 0) |
                     (settings.all ? SEKALI_PRUNE_ALL : 0) |
                     (settings.dry_run ? SEKALI_PRUNE_DRY_RUN : 0);
    options->progress = show_progress;
    options->context = &line;

    return settings.all_stores
               ? for_all_stores(&prune_subcommand, &given, settings.json, prune_store, &settings)
               : prune_store(given.store, &settings);
}

static const option_spec prune_options[] = {
    {0, "older-than", "DURATION", OPTION_DURATION, offsetof(prune_settings, options.older_than_ms),
     "also remove the entries stored longer ago than this"},
    {0, "never-hit", NULL, OPTION_FLAG, offsetof(prune_settings, never_hit),
     "also remove the entries that were never served; with --older-than, those that meet both"},
    {0, "to-size", "SIZE", OPTION_SIZE, offsetof(prune_settings, options.to_size),
     "then evict the least valuable entries until the store is this small, or with -n the "
     "namespace's values"},
    {0, "all", NULL, OPTION_FLAG, offsetof(prune_settings, all),
     "remove every entry, or with -n every entry of that namespace"},
    {0, "dry-run", NULL, OPTION_FLAG, offsetof(prune_settings, dry_run),
     "report what would be removed, and change nothing"},
    {0, "json", NULL, OPTION_FLAG, offsetof(prune_settings, json), "print the report as JSON"},
    ALL_STORES_OPTION(prune_settings),
    {0},
};

const subcommand prune_subcommand = {
    .name = "prune",
    .summary = "remove expired entries, or more, and give their RAM back",
    .options = prune_options,
    .main = prune_main,
};
