/* The model cache, and the traffic that several suites share. */
#include "rig.h"

#include "diagnosis/reason.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    STORED_SLOTS = 1 << 18, /* a newer key takes an older one's slot only when 8 are full */
    STORED_PROBES = 8,
    DEFAULT_SEEDS = 5,
};

struct rig rig;

static uint64_t scramble(uint64_t number)
{
    number = (number ^ (number >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    number = (number ^ (number >> 27)) * UINT64_C(0x94d049bb133111eb);
    return number ^ (number >> 31);
}

void rig_stop(void)
{
    if (rig.memory)
        munmap(rig.memory, DIAGNOSIS_BYTES);
    free(rig.stored);
    sekali_key_free(rig.key);
    memset(&rig, 0, sizeof rig);
}

void rig_start(uint64_t seed)
{
    rig_stop();
    rig.memory =
        mmap(NULL, DIAGNOSIS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    rig.stored = calloc(STORED_SLOTS, sizeof *rig.stored);
    rig.key = sekali_key_new("test");
    cr_assert(rig.memory != MAP_FAILED && rig.stored && rig.key);
    rig.random = scramble(seed);
    rig.space = seed % DIAGNOSIS_SPACES;
    rig.value_size = 20;
    rig.limit = SEKALI_SMALLEST_STORE;
    rig.highest_limit = SEKALI_LARGEST_STORE;
}

uint64_t rig_seeds(void)
{
    const char *seeds = getenv("SEKALI_TEST_SEEDS");
    return seeds ? strtoull(seeds, NULL, 10) : DEFAULT_SEEDS;
}

static void read_counters(const struct diagnosis_subject *subject,
                          uint64_t counters[SEKALI_COUNTER_COUNT])
{
    memcpy(counters, rig.counters[subject->space], sizeof rig.counters[0]);
    counters[SEKALI_LOOKUPS] = counters[SEKALI_HITS] + counters[SEKALI_MISSES];
}

static uint64_t highest_limit(const struct diagnosis_subject *subject)
{
    (void)subject;
    return rig.highest_limit;
}

struct diagnosis_subject rig_subject(void)
{
    return (struct diagnosis_subject){.memory = rig.memory,
                                      .space = rig.space,
                                      .pooled = rig.pooled,
                                      .read_counters = read_counters,
                                      .limit = rig.limit,
                                      .highest_limit = highest_limit};
}

uint64_t *rig_counters(void)
{
    uint64_t *counters = rig.counters[rig.space];
    counters[SEKALI_LOOKUPS] = counters[SEKALI_HITS] + counters[SEKALI_MISSES];
    return counters;
}

int64_t pick(int64_t bound)
{
    return (int64_t)(scramble(rig.random += UINT64_C(0x9e3779b97f4a7c15)) % (uint64_t)bound);
}

int64_t pick_zipf(double bound, double exponent)
{
    const double share = (double)pick(INT64_C(1) << 53) / 0x1p53;
    return (int64_t)pow(1 + share * (pow(bound, 1 - exponent) - 1), 1 / (1 - exponent));
}

void set_key(const char *name, ...)
{
    sekali_key_reset(rig.key, "test");
    va_list pairs;
    va_start(pairs, name);
    for (; name; name = va_arg(pairs, const char *))
        sekali_key_int(rig.key, name, va_arg(pairs, int64_t));
    va_end(pairs);
}

void hit(uint64_t times)
{
    rig_counters()[SEKALI_HITS] += times;
}

void miss(sekali_cause cause, int64_t result_a, int64_t result_b)
{
    const struct diagnosis_subject subject = rig_subject();
    uint64_t *counters = rig_counters();
    counters[SEKALI_MISSES]++;
    counters[SEKALI_MISSES_UNIQUE + cause - SEKALI_CAUSE_UNIQUE]++;
    counters[SEKALI_EVICTIONS] += cause == SEKALI_CAUSE_EVICTED && !rig.has_room;
    struct diagnosis_reason reason;
    if (cause != SEKALI_CAUSE_UNIQUE || !diagnosis_explain(&subject, rig.key, &reason))
        reason_set(&reason, "");
    const struct diagnosis_origin origin = {.reason = &reason, .seconds = rig.seconds};
    diagnosis_note_miss(&subject, rig.key);
    counters[SEKALI_STORED]++;
    const struct diagnosis_result result = {scramble(scramble(result_a) + result_b), rig.value_size,
                                            rig.get_and_put ? SEKALI_CAUSE_NONE : cause,
                                            rig.get_and_put ? NULL : &origin};
    diagnosis_note_result(&subject, rig.key, &result);
}

void fetch(int64_t result_a, int64_t result_b)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (sekali_key_digest(rig.key, digest) != SEKALI_OK)
        cr_assert_fail("%s", sekali_key_status_text(rig.key));
    uint64_t id;
    memcpy(&id, digest, sizeof id);
    id = scramble(id + rig.space);
    uint64_t *slot = NULL;
    for (unsigned probe = 0; probe < STORED_PROBES; probe++) {
        slot = &rig.stored[(id + probe) % STORED_SLOTS];
        if (!*slot || *slot == id)
            break;
    }
    if (*slot == id) {
        hit(1);
        return;
    }
    *slot = id;
    miss(SEKALI_CAUSE_UNIQUE, result_a, result_b);
}

const char *diagnose(void)
{
    static char text[DIAGNOSIS_FINDINGS * sizeof(struct diagnosis_finding)];
    const struct diagnosis_subject subject = rig_subject();
    const size_t count = diagnosis_findings(&subject, rig.findings);
    char *end = stpcpy(text, "");
    for (size_t i = 0; i < count; i++) {
        end += sprintf(end, "%s%s(", i ? " " : "", rig.findings[i].kind);
        for (size_t field = 0; field < rig.findings[i].field_count; field++)
            end += sprintf(end, "%s%s", field ? "," : "", rig.findings[i].fields[field]);
        end = stpcpy(end, ")");
    }
    return text;
}

struct diagnosis_field field_named(const char *name)
{
    const struct diagnosis_subject subject = rig_subject();
    struct diagnosis_field fields[DIAGNOSIS_FIELDS];
    const size_t count = diagnosis_fields(&subject, fields);
    for (size_t i = 0; i < count; i++)
        if (strcmp(fields[i].name, name) == 0)
            return fields[i];
    return (struct diagnosis_field){0};
}

const char *explain(void)
{
    static struct diagnosis_reason reason;
    const struct diagnosis_subject subject = rig_subject();
    return diagnosis_explain(&subject, rig.key, &reason) ? reason.text : "";
}

void serve(struct counter *counter, long requests)
{
    for (long i = 0; i < requests; i++) {
        int64_t image = counter->images;
        if (image > 0 && pick(5) == 0) {
            const int64_t back = counter->nearest + pick(counter->furthest - counter->nearest + 1);
            image = back < image ? image - 1 - back : pick(image);
        } else {
            counter->images++;
        }
        const int64_t sites = counter->sites ? counter->sites : 1;
        set_key("site", image % sites, "design", image % sites % 3, "total", image / sites, NULL);
        if (counter->extra && strcmp(counter->extra, "mouse") == 0) {
            sekali_key_int(rig.key, "mouse_x", pick(1920));
            sekali_key_int(rig.key, "mouse_y", pick(1080));
        } else if (counter->extra) {
            sekali_key_int(rig.key, counter->extra, counter->extra_value);
        }
        fetch(image, 0);
    }
}
