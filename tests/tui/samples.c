/* Builds samples through the same calls that a reading of a store makes. */
#include "samples.h"

#include "input.h"

struct sample sample_at(double seconds)
{
    return (struct sample){
        .time_seconds = seconds, .store_id = 1, .size_bytes = 1 << 20, .max_size_bytes = 64 << 20};
}

void add_namespace(struct sample *sample, const char *name, uint64_t hits, uint64_t misses)
{
    uint64_t counters[SEKALI_COUNTER_COUNT] = {
        [SEKALI_HITS] = hits,
        [SEKALI_MISSES] = misses,
        [SEKALI_MISSES_UNIQUE] = misses,
        [SEKALI_LOOKUPS] = hits + misses,
    };
    sample_add_namespace(sample, &(sekali_namespace_stats){name, counters});
    for (int i = 0; i < SEKALI_COUNTER_COUNT; i++)
        sample->totals[i] += counters[i];
}

void add_finding(struct sample *sample, const char *name, const char *message)
{
    sample_add_finding(sample, &(sekali_finding){.name_space = name,
                                                 .kind = "needless_field",
                                                 .message = message,
                                                 .advice = "Leave it out of the key."});
}

void add_flight(struct sample *sample, const char *name, double age_seconds)
{
    sample_add_flight(sample, &(sekali_flight_info){name, 4321, age_seconds, 2});
}

void type_keys(struct monitor *monitor, const wchar_t *keys)
{
    while (*keys)
        input_press(monitor, *keys++);
}
