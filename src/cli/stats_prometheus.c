/* `sekali stats` in Prometheus's text format. There are no totals, which sum() would count twice.
 * Each series names its store, so that the files of several stores can share a collector. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "allocate.h"
#include "escape.h"
#include "stats_forms.h"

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
static void print_series(const char *metric, const store_reading *store, const char *name_space)
{
    printf("sekali_%s{", metric);
    if (name_space) {
        print_label("namespace", name_space);
        putchar(',');
    }
    print_label("store", store->path);
    fputs("} ", stdout);
}

static void print_size(const store_reading *stores, size_t count, bool is_limit)
{
    const char *metric = is_limit ? "max_size_bytes" : "size_bytes";
    print_family(metric, "gauge",
                 is_limit ? "The store's size limit" : "The store's size, as du counts it");
    for (const store_reading *store = stores; store < stores + count; store++) {
        print_series(metric, store, NULL);
        printf("%" PRIu64 "\n", is_limit ? store->max_size_bytes : store->size_bytes);
    }
}

static void print_counter(const store_reading *stores, size_t count, sekali_counter counter)
{
    const sekali_counter_info *info = sekali_counter_describe(counter);
    char metric[METRIC_BYTES];
    snprintf(metric, sizeof metric, "%s%s", info->name, info->gauge ? "" : "_total");
    print_family(metric, info->gauge ? "gauge" : "counter", info->help);
    for (const store_reading *store = stores; store < stores + count; store++) {
        for (size_t i = 0; i < store->row_count; i++) {
            uint64_t value = store->rows[i].counters[counter];
            print_series(metric, store, store->rows[i].name);
            if (info->unit == SEKALI_UNIT_MICROSECONDS)
                printf("%.6f\n", value / MICROSECONDS_PER_SECOND);
            else
                printf("%" PRIu64 "\n", value);
        }
    }
}

void print_stats_prometheus(const store_reading *readings, size_t count)
{
    print_size(readings, count, true);
    print_size(readings, count, false);
    for (int i = 0; sekali_counter_describe(i); i++)
        print_counter(readings, count, i);
    print_family("findings", "gauge", "What sekali doctor reports now");
    for (const store_reading *store = readings; store < readings + count; store++) {
        for (size_t i = 0; i < store->row_count; i++) {
            print_series("findings", store, store->rows[i].name);
            printf("%u\n", store->rows[i].findings);
        }
    }
}
