/* The forms of `sekali stats`. All take their counters from the library's one table. */
#ifndef SEKALI_CLI_STATS_FORMS_H
#define SEKALI_CLI_STATS_FORMS_H

#include "survey.h"

#define MICROSECONDS_PER_SECOND 1e6

typedef char cell[SEKALI_UNIT_TEXT_SIZE];

const char *format_counter(const uint64_t *counters, int counter, cell text);
const char *format_share(uint64_t part, uint64_t whole, cell text);

void print_stats_text(sekali *cache, const sekali_stats *stats);
void print_stats_prometheus(const store_reading *readings, size_t count);
sekali_result print_misses(sekali *cache, const char *name_space, bool json);

#endif
