/* sekali stats: reads the counters, prints them in the chosen form, and resets them if asked. */
#include <stdlib.h>

#include "all_stores.h"
#include "json.h"
#include "message.h"
#include "outcome.h"
#include "owner.h"
#include "stats_forms.h"
#include "subcommands.h"

typedef struct stats_settings {
    bool json, prometheus, misses, reset, all_stores;
    const char *name_space;
} stats_settings;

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
    put_member(document, "counted_seconds", json_real(stats->counted_seconds));
    put_member(with_counters(document, stats->counters), "namespaces", namespaces);
    print_document(document);
}

static sekali_result print_counters(sekali *cache, const stats_settings *settings)
{
    if (settings->prometheus) {
        store_reading *reading = allocated(malloc(sizeof *reading));
        read_store(cache, settings->name_space, reading);
        sekali_result status = reading->status;
        if (status == SEKALI_OK)
            print_stats_prometheus(reading, 1);
        free(reading);
        return status;
    }
    sekali_stats *stats;
    sekali_result result = sekali_stats_read(cache, settings->name_space, &stats);
    if (result == SEKALI_OK)
        (settings->json ? print_stats_json : print_stats_text)(cache, stats);
    sekali_stats_free(stats);
    return result;
}

static int show_stats(const char *store, void *context)
{
    const stats_settings *settings = context;
    sekali *cache = open_as_owner(store);
    if (!settings->all_stores)
        warn_if_unknown(cache, settings->name_space);
    sekali_result result = settings->misses
                               ? print_misses(cache, settings->name_space, settings->json)
                               : print_counters(cache, settings);
    if (result == SEKALI_NO_STORE && settings->all_stores)
        return conclude(cache, "read the statistics", SEKALI_OK);
    if (result != SEKALI_OK)
        return conclude(cache, "read the statistics", result);
    warn_of_trouble(cache);
    /* Counts that did not reach their reader are kept. */
    if (settings->reset && fflush(stdout) == 0 && !ferror(stdout)) {
        result = sekali_stats_reset(cache, settings->name_space);
        if (result == SEKALI_OK && !settings->json && !settings->prometheus)
            puts("\nThose counters now start again from zero.");
    }
    return conclude(cache, "reset the statistics", result);
}

/* A metric's series must stand together, so all stores are read first. */
static int export_all_stores(const arguments *given)
{
    store_list stores = list_all_stores(&stats_subcommand, given);
    store_reading *readings = allocated(calloc(stores.count + 1, sizeof *readings));
    size_t count = 0;
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < stores.count; i++) {
        read_store_in_child(stores.items[i].path, given->name_space, &readings[count]);
        if (readings[count].status == SEKALI_OK) {
            count++;
        } else if (readings[count].status != SEKALI_NO_STORE) {
            say("cannot read the statistics: %s", readings[count].trouble);
            status = EXIT_FAILURE;
        }
    }
    print_stats_prometheus(readings, count);
    free(readings);
    free(stores.items);
    return finish_output(status);
}

static int stats_main(int argc, char **argv)
{
    stats_settings settings = {0};
    arguments given = parse_arguments(&stats_subcommand, argc, argv, &settings);
    settings.name_space = given.name_space;
    if (settings.prometheus && (settings.json || settings.misses))
        usage_error(&stats_subcommand, "choose either --%s or --prometheus",
                    settings.json ? "json" : "misses");
    if (!settings.all_stores)
        return show_stats(given.store, &settings);
    if (settings.prometheus && settings.reset)
        usage_error(&stats_subcommand, "with --prometheus, --reset is for one store at a time");
    return settings.prometheus
               ? export_all_stores(&given)
               : for_all_stores(&stats_subcommand, &given, settings.json, show_stats, &settings);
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
    {0, "misses", NULL, OPTION_FLAG, offsetof(stats_settings, misses),
     "print the latest misses and bypasses instead, each with its reason"},
    ALL_STORES_OPTION(stats_settings),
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
