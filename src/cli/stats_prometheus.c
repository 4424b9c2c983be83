/* `sekali stats` in Prometheus's text format. There are no totals, which sum() would count twice.
 * Each series names its store, so that the files of several stores can share a collector. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "escape.h"
#include "outcome.h"
#include "stats.h"

enum { METRIC_BYTES = 96 };

static void print_label(const char *label, const char *value)
{
    char *safe = allocated(escape_copy(value, KEEP_LINES));
    printf("%s=\"", label);
    for (const char *next = safe; *next; next++) {
        if (*next == '\\' || *next == '"' || *next == '\n')
            putchar('\\');
        putchar(*next == '\n' ? 'n' : *next);
    }
    putchar('"');
    free(safe);
}

static void print_family(const char *metric, const char *type, const char *help)
{
    printf("# HELP sekali_%s %s\n# TYPE sekali_%s %s\n", metric, help, metric, type);
}

/* All of a sample but its value. */
static void print_series(const char *metric, sekali *cache, const char *name_space)
{
    printf("sekali_%s{", metric);
    if (name_space) {
        print_label("namespace", name_space);
        putchar(',');
    }
    print_label("store", sekali_path(cache));
    fputs("} ", stdout);
}

static void print_store_gauge(sekali *cache, const char *metric, const char *help, uint64_t value)
{
    print_family(metric, "gauge", help);
    print_series(metric, cache, NULL);
    printf("%" PRIu64 "\n", value);
}

static void print_counter(sekali *cache, const sekali_stats *stats, sekali_counter counter)
{
    const sekali_counter_info *info = sekali_counter_describe(counter);
    char metric[METRIC_BYTES];
    snprintf(metric, sizeof metric, "%s%s", info->name, info->gauge ? "" : "_total");
    print_family(metric, info->gauge ? "gauge" : "counter", info->help);
    for (size_t i = 0; i < stats->namespace_count; i++) {
        uint64_t value = stats->namespaces[i].counters[counter];
        print_series(metric, cache, stats->namespaces[i].name);
        if (info->unit == SEKALI_UNIT_MICROSECONDS)
            printf("%.6f\n", value / MICROSECONDS_PER_SECOND);
        else
            printf("%" PRIu64 "\n", value);
    }
}

void print_stats_prometheus(sekali *cache, const sekali_stats *stats)
{
    print_store_gauge(cache, "max_size_bytes", "The store's size limit", stats->max_size_bytes);
    print_store_gauge(cache, "size_bytes", "The store's size, as du counts it", stats->size_bytes);
    for (int i = 0; sekali_counter_describe(i); i++)
        print_counter(cache, stats, i);
    print_family("findings", "gauge", "What sekali doctor reports now");
    for (size_t i = 0; i < stats->namespace_count; i++) {
        print_series("findings", cache, stats->namespaces[i].name);
        printf("%u\n", count_findings(cache, stats->namespaces[i].name));
    }
}
