/* `sekali stats` for people: the counters as a tree of shares, then a row for each namespace. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "allocate.h"
#include "escape.h"
#include "outcome.h"
#include "stats_forms.h"

#define NAMESPACE_ROW "%9s %10s %11s %9s %9s  %s\n"

enum { NAME_COLUMNS = 26, INDENT_COLUMNS = 2 };

const char *format_counter(const uint64_t *counters, int counter, cell text)
{
    sekali_unit unit = sekali_counter_describe(counter)->unit;
    if (unit == SEKALI_UNIT_BYTES)
        return sekali_format_size(counters[counter], text);
    if (unit == SEKALI_UNIT_MICROSECONDS)
        return sekali_format_duration(counters[counter] / MICROSECONDS_PER_SECOND, text);
    snprintf(text, sizeof(cell), "%" PRIu64, counters[counter]);
    return text;
}

/* A share of nothing is no data, not 0%. */
const char *format_share(uint64_t part, uint64_t whole, cell text)
{
    if (!whole)
        return "-";
    snprintf(text, sizeof(cell), "%.1f%%", 100.0 * part / whole);
    return text;
}

static void print_counter_tree(const uint64_t *counters, int parent, int indent)
{
    const sekali_counter_info *info;
    for (int i = 0; (info = sekali_counter_describe(i)); i++) {
        if (info->parent != parent)
            continue;
        cell value, share;
        printf("%*s%-*s %11s", indent, "", NAME_COLUMNS - indent, info->name,
               format_counter(counters, i, value));
        if (parent >= 0 && counters[parent])
            printf("  %6s of %s", format_share(counters[i], counters[parent], share),
                   sekali_counter_describe(parent)->name);
        putchar('\n');
        print_counter_tree(counters, i, indent + INDENT_COLUMNS);
    }
}

static void print_namespace(const sekali_namespace_stats *row)
{
    const uint64_t *counters = row->counters;
    cell entries, bytes, lookups, ratio, saved;
    /* What a value that was put took to compute is not known. */
    bool is_timed = counters[SEKALI_COMPUTED] || counters[SEKALI_SECONDS_SAVED];
    char *name = allocated(escape_copy(row->name, KEEP_PRINTABLE));
    printf(NAMESPACE_ROW, format_counter(counters, SEKALI_ENTRIES, entries),
           format_counter(counters, SEKALI_VALUE_BYTES, bytes),
           format_counter(counters, SEKALI_LOOKUPS, lookups),
           format_share(counters[SEKALI_HITS], counters[SEKALI_LOOKUPS], ratio),
           is_timed ? format_counter(counters, SEKALI_SECONDS_SAVED, saved) : "-", name);
    free(name);
}

void print_stats_text(sekali *cache, const sekali_stats *stats)
{
    cell size, limit, share;
    char *path = allocated(escape_copy(sekali_path(cache), KEEP_PRINTABLE));
    printf("%s: %s of %s (%s)\n\n", path, sekali_format_size(stats->size_bytes, size),
           sekali_format_size(stats->max_size_bytes, limit),
           format_share(stats->size_bytes, stats->max_size_bytes, share));
    free(path);
    print_counter_tree(stats->counters, -1, 0);

    if (stats->namespace_count)
        printf("\n" NAMESPACE_ROW, "ENTRIES", "SIZE", "LOOKUPS", "HIT RATIO", "SAVED", "NAMESPACE");
    unsigned findings = 0;
    for (size_t i = 0; i < stats->namespace_count; i++) {
        print_namespace(&stats->namespaces[i]);
        findings += count_findings(cache, stats->namespaces[i].name);
    }
    if (findings)
        printf("\n%u finding%s. Run: sekali doctor -s %s\n", findings, findings == 1 ? "" : "s",
               store_word(cache));
}
