/* Samples made by hand, for tests that have neither a store nor a terminal. */
#ifndef TESTS_TUI_SAMPLES_H
#define TESTS_TUI_SAMPLES_H

#include "monitor.h"

struct sample sample_at(double seconds);

/* All of the misses are unique ones. */
void add_namespace(struct sample *sample, const char *name, uint64_t hits, uint64_t misses);
void add_finding(struct sample *sample, const char *name, const char *message);
void add_flight(struct sample *sample, const char *name, double age_seconds);

void type_keys(struct monitor *monitor, const wchar_t *keys);

#endif
