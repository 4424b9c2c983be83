#include "torture/model.h"

#include "system/clock.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

struct model *model_new(void)
{
    struct model *model =
        mmap(NULL, sizeof *model, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return model == MAP_FAILED ? NULL : model;
}

void model_fail(struct model *model, enum verdict verdict, const char *format, ...)
{
    enum verdict clean = VERDICT_CLEAN;
    char text[SEKALI_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (atomic_compare_exchange_strong(&model->verdict, &clean, verdict))
        fprintf(stderr, "torture: %s\n", text);
}

static uint64_t new_version(struct model *model, bool is_put)
{
    uint64_t version = ++model->clock;
    model->writes[version % REMEMBERED_WRITES].stored_by_ms = 0;
    model->writes[version % REMEMBERED_WRITES].ended = is_put ? UINT64_MAX : version;
    return version;
}

struct write model_begin_write(struct model *model, struct seat *seat)
{
    uint64_t removals = model->removals;
    seat->version = new_version(model, true);
    seat->is_writing = true;
    return (struct write){seat, seat->version, removals};
}

uint64_t model_begin_computation(struct model *model)
{
    return new_version(model, false);
}

void model_note_stored(struct model *model, uint64_t version)
{
    model->writes[version % REMEMBERED_WRITES].stored_by_ms = clock_ms(CLOCK_MONOTONIC);
}

void model_vacate(struct model *model, struct seat *seat)
{
    if (seat->version)
        model->writes[seat->version % REMEMBERED_WRITES].ended = ++model->clock;
    seat->version = 0;
    seat->is_writing = false;
}

void model_end_write(struct model *model, const struct write *write, _Atomic uint64_t *floor)
{
    model_note_stored(model, write->version);
    model_vacate(model, write->seat);
    if (!floor || write->removals % 2 == 1 || write->removals != model->removals)
        return;
    uint64_t known = *floor;
    while (known < write->version && !atomic_compare_exchange_weak(floor, &known, write->version))
        continue;
}

struct reading model_begin_reading(struct model *model, uint64_t number)
{
    uint64_t of_all = model->floor_of_all, of_tag = model->tag_floors[number % TAGS];
    return (struct reading){number, model->floors[number], of_tag > of_all ? of_tag : of_all,
                            clock_ms(CLOCK_MONOTONIC)};
}

void model_check_hit(struct model *model, const struct reading *reading, const sekali_value *value)
{
    enum { ROUNDING_MS = 2 };
    struct sample sample;
    model->tallies[HITS]++;
    if (!sample_read(value, reading->number, &sample)) {
        model_fail(model, VERDICT_WRONG_VALUE, "key %" PRIu64 " gave %zu bytes that nobody stored",
                   reading->number, value->size);
        return;
    }
    model->tallies[FILE_HITS] += sample.size >= SIZE_FILE;
    size_t row = sample.version % REMEMBERED_WRITES;
    uint64_t ended = model->writes[row].ended;
    int64_t stored_by_ms = model->writes[row].stored_by_ms;
    if (ended < reading->floor || ended < reading->floor_of_many)
        model_fail(model, VERDICT_OLD_VALUE,
                   "key %" PRIu64 " gave version %" PRIu64 " of %" PRIu64 " bytes, which ended at "
                   "%" PRIu64 ", after a write at %" PRIu64 " or a clear at %" PRIu64,
                   reading->number, sample.version, sample.size, ended, reading->floor,
                   reading->floor_of_many);
    if (stored_by_ms && reading->began_ms - stored_by_ms - ROUNDING_MS > sample.ttl_ms)
        model_fail(model, VERDICT_OLD_VALUE, "key %" PRIu64 " was served past its TTL",
                   reading->number);
}
