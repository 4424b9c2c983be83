/* The forms of `sekali stats`. All take their counters from the library's one table. */
#ifndef SEKALI_CLI_STATS_H
#define SEKALI_CLI_STATS_H

#include "sekali.h"

#define MICROSECONDS_PER_SECOND 1e6

void print_stats_text(sekali *cache, const sekali_stats *stats);
void print_stats_prometheus(sekali *cache, const sekali_stats *stats);

unsigned count_findings(sekali *cache, const char *name_space);

#endif
