/* Copies what the library shows, so that nothing of the store is held between two samples. */
#include "sample.h"

#include "allocate.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static char *copy_of(const char *text)
{
    return allocated(strdup(text));
}

double sample_clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void sample_add_namespace(struct sample *sample, const sekali_namespace_stats *stats)
{
    sample->namespaces =
        grown(sample->namespaces, sample->namespace_count, sizeof *sample->namespaces);
    struct sampled_namespace *added = &sample->namespaces[sample->namespace_count++];
    added->name = copy_of(stats->name);
    memcpy(added->counters, stats->counters, sizeof added->counters);
}

int sample_add_finding(void *sample, const sekali_finding *finding)
{
    struct sample *into = sample;
    into->findings = grown(into->findings, into->finding_count, sizeof *into->findings);
    into->findings[into->finding_count++] = (struct finding){
        copy_of(finding->name_space), copy_of(finding->kind), copy_of(finding->message),
        copy_of(finding->advice), copy_of(finding->command ? finding->command : "")};
    return 0;
}

int sample_add_flight(void *sample, const sekali_flight_info *flight)
{
    struct sample *into = sample;
    into->flights = grown(into->flights, into->flight_count, sizeof *into->flights);
    into->flights[into->flight_count++] = (struct flight){
        copy_of(flight->name_space), flight->owner_pid, flight->age_seconds, flight->waiters};
    return 0;
}

int sample_add_miss(void *sample, const sekali_miss_info *miss)
{
    struct sample *into = sample;
    into->misses = grown(into->misses, into->miss_count, sizeof *into->misses);
    into->misses[into->miss_count++] =
        (struct miss){copy_of(miss->name_space), copy_of(miss->why), miss->age_seconds,
                      miss->compute_seconds >= 0 ? miss->compute_seconds : NAN, miss->bypassed};
    return 0;
}

int sample_add_field(void *field_sample, const sekali_field_info *field)
{
    struct field_sample *into = field_sample;
    into->fields = grown(into->fields, into->count, sizeof *into->fields);
    into->fields[into->count++] =
        (struct field){copy_of(field->name), field->distinct_values, field->verdict};
    return 0;
}

static void describe_trouble(sekali *cache, struct sample *sample)
{
    if (sekali_status(cache) == sample->status)
        sekali_status_text(cache, sample->trouble);
    else
        snprintf(sample->trouble, sizeof sample->trouble, "%s", sekali_describe(sample->status));
}

struct sample sample_take(sekali *cache, const char *name_space)
{
    sekali_stats *stats = NULL;
    struct sample sample = {.status = sekali_stats_read(cache, name_space, &stats)};
    sample.time_seconds = sample_clock_seconds();
    if (sample.status != SEKALI_OK) {
        describe_trouble(cache, &sample);
        return sample;
    }
    sample.store_id = stats->store_id;
    sample.size_bytes = stats->size_bytes;
    sample.max_size_bytes = stats->max_size_bytes;
    sample.counted_seconds = stats->counted_seconds;
    memcpy(sample.totals, stats->counters, sizeof sample.totals);
    for (size_t i = 0; i < stats->namespace_count; i++)
        sample_add_namespace(&sample, &stats->namespaces[i]);
    sekali_stats_free(stats);

    /* If the store has gone just now, the next sample says so. */
    sekali_list_findings(cache, name_space, sample_add_finding, &sample);
    sekali_list_flights(cache, name_space, sample_add_flight, &sample);
    sekali_list_misses(cache, name_space, sample_add_miss, &sample);
    sekali_expired_bytes(cache, name_space, &sample.expired_bytes);
    return sample;
}

void sample_free(struct sample *sample)
{
    for (size_t i = 0; i < sample->namespace_count; i++)
        free(sample->namespaces[i].name);
    for (size_t i = 0; i < sample->finding_count; i++) {
        free(sample->findings[i].name_space);
        free(sample->findings[i].kind);
        free(sample->findings[i].message);
        free(sample->findings[i].advice);
        free(sample->findings[i].command);
    }
    for (size_t i = 0; i < sample->flight_count; i++)
        free(sample->flights[i].name_space);
    for (size_t i = 0; i < sample->miss_count; i++) {
        free(sample->misses[i].name_space);
        free(sample->misses[i].why);
    }
    free(sample->misses);
    free(sample->namespaces);
    free(sample->findings);
    free(sample->flights);
    *sample = (struct sample){0};
}

struct field_sample sample_take_fields(sekali *cache, const char *name_space)
{
    struct field_sample sample = {0};
    sekali_list_fields(cache, name_space, sample_add_field, &sample);
    return sample;
}

void sample_free_fields(struct field_sample *sample)
{
    for (size_t i = 0; i < sample->count; i++)
        free(sample->fields[i].name);
    free(sample->fields);
    *sample = (struct field_sample){0};
}
