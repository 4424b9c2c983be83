/* sekali stats: reads the counters, prints them in the chosen form, and resets them if asked. */
#include "stats.h"

#include "json.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

typedef struct stats_settings {
    bool json, prometheus, reset;
} stats_settings;

static int count_finding(void *count, const sekali_finding *finding)
{
    (void)finding;
    ++*(unsigned *)count;
    return 0;
}

unsigned count_findings(sekali *cache, const char *name_space)
{
    unsigned count = 0;
    sekali_list_findings(cache, name_space, count_finding, &count);
    return count;
}

static json_t *with_counters(json_t *object, const uint64_t *counters)
{
    const sekali_counter_info *info;
    for (int i = 0; (info = sekali_counter_describe(i)); i++)
        put_member(object, info->name,
                   info->unit == SEKALI_UNIT_MICROSECONDS
                       ? json_real(counters[i] / MICROSECONDS_PER_SECOND)
                       : json_integer(counters[i]));
    return object;
}

static void print_stats_json(sekali *cache, const sekali_stats *stats)
{
    json_t *namespaces = json_object();
    for (size_t i = 0; i < stats->namespace_count; i++)
        put_member(namespaces, stats->namespaces[i].name,
                   with_counters(json_object(), stats->namespaces[i].counters));
    json_t *document =
        json_pack("{si so sI sI}", "version", DOCUMENT_VERSION, "store",
                  text_to_json(sekali_path(cache)), "max_size_bytes",
                  (json_int_t)stats->max_size_bytes, "size_bytes", (json_int_t)stats->size_bytes);
    put_member(with_counters(document, stats->counters), "namespaces", namespaces);
    print_document(document);
}

static int stats_main(int argc, char **argv)
{
    stats_settings settings = {0};
    arguments given = parse_arguments(&stats_subcommand, argc, argv, &settings);
    if (settings.json && settings.prometheus)
        usage_error(&stats_subcommand, "choose either --json or --prometheus");
    sekali *cache = open_as_owner(given.store);
    warn_if_unknown(cache, given.name_space);
    sekali_stats *stats;
    sekali_result result = sekali_stats_read(cache, given.name_space, &stats);
    if (result != SEKALI_OK)
        return conclude(cache, "read the statistics", result);

    if (settings.json)
        print_stats_json(cache, stats);
    else if (settings.prometheus)
        print_stats_prometheus(cache, stats);
    else
        print_stats_text(cache, stats);
    sekali_stats_free(stats);
    warn_of_trouble(cache);
    /* Counts that did not reach their reader are kept. */
    if (settings.reset && fflush(stdout) == 0 && !ferror(stdout)) {
        result = sekali_stats_reset(cache, given.name_space);
        if (result == SEKALI_OK && !settings.json && !settings.prometheus)
            puts("\nThose counters now start again from zero.");
    }
    return conclude(cache, "reset the statistics", result);
}

static void print_counter_help(void)
{
    puts("\nCounters:");
    const sekali_counter_info *info;
    for (int i = 0; (info = sekali_counter_describe(i)); i++)
        print_help_row(info->name, info->help);
}

static const option_spec stats_options[] = {
    {0, "json", NULL, OPTION_FLAG, offsetof(stats_settings, json), "print the counters as JSON"},
    {0, "prometheus", NULL, OPTION_FLAG, offsetof(stats_settings, prometheus),
     "print the counters in Prometheus's text format"},
    {0, "reset", NULL, OPTION_FLAG, offsetof(stats_settings, reset),
     "after printing, zero the counters and forget the diagnosis; entries stay"},
    {0},
};

const subcommand stats_subcommand = {
    .name = "stats",
    .summary = "show the counters",
    .print_details = print_counter_help,
    .options = stats_options,
    .main = stats_main,
};
