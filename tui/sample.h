/* One reading of a store. The monitor only ever reads one.
 * A sample owns its strings, which are the users' bytes, not yet escaped. */
#ifndef TUI_SAMPLE_H
#define TUI_SAMPLE_H

#include "sekali.h"

#include <stdbool.h>

struct sampled_namespace {
    char *name;
    uint64_t counters[SEKALI_COUNTER_COUNT];
};

struct finding {
    char *name_space;
    char *kind;
    char *message;
    char *advice;
    char *command; /* empty if there is none */
};

struct flight {
    char *name_space;
    int64_t owner_pid;
    double age_seconds;
    unsigned waiters;
};

struct miss {
    char *name_space;
    char *why;
    double age_seconds;
    double compute_seconds; /* NAN if it is not known */
    bool bypassed;
};

struct field {
    char *name;
    uint64_t distinct_values;
    sekali_verdict verdict;
};

struct sample {
    double time_seconds;  /* of a clock that never steps */
    sekali_result status; /* unless SEKALI_OK, only `trouble` is filled */
    char trouble[SEKALI_TEXT_SIZE];
    uint64_t store_id;
    uint64_t size_bytes;
    uint64_t max_size_bytes;
    uint64_t expired_bytes;
    double counted_seconds;
    uint64_t totals[SEKALI_COUNTER_COUNT];
    struct sampled_namespace *namespaces;
    size_t namespace_count;
    struct finding *findings;
    size_t finding_count;
    struct flight *flights;
    size_t flight_count;
    struct miss *misses; /* the newest first */
    size_t miss_count;
};

struct field_sample {
    struct field *fields;
    size_t count;
};

double sample_clock_seconds(void);

/* A NULL namespace means all of them. */
struct sample sample_take(sekali *cache, const char *name_space);
void sample_free(struct sample *sample);

struct field_sample sample_take_fields(sekali *cache, const char *name_space);
void sample_free_fields(struct field_sample *sample);

/* The parts of the above, shaped as the library's visitors. */
void sample_add_namespace(struct sample *sample, const sekali_namespace_stats *stats);
int sample_add_finding(void *sample, const sekali_finding *finding);
int sample_add_flight(void *sample, const sekali_flight_info *flight);
int sample_add_miss(void *sample, const sekali_miss_info *miss);
int sample_add_field(void *field_sample, const sekali_field_info *field);

#endif
