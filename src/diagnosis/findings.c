/* Decides which findings the evidence bears out, and words them. Writes nothing to the block. */
#include "diagnosis/diagnosis.h"

#include "diagnosis/fields.h"
#include "diagnosis/traffic.h"
#include "diagnosis/trial.h"
#include "diagnosis/wording.h"
#include "system/numbers.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEEDLESS_LEAST_GAIN_PERCENT = 5,
    UNIQUE_LEAST_NEW_PERCENT = 90,
    UNIQUE_LEAST_STORED_PERCENT = 50,
    CAUSE_LEAST_MISSES = 50,
    EVICTED_LEAST_PERCENT = 20,
    EXPIRED_LEAST_PERCENT = 33,
    BYPASSING_LEAST_CALLS = 10,
    BYPASSING_LEAST_PERCENT = 20,
};

struct evidence {
    const struct diagnosis_subject *subject;
    struct traffic traffic;
    struct trial_outcome trial;
    double hit_ratio;
    double gain;       /* in hit ratio, without the needless fields */
    uint32_t needless; /* fields that are to be reported */
    uint32_t unique;
    bool unique_together;
};

static double ratio(uint64_t part, uint64_t whole)
{
    return part >= whole ? whole != 0 : (double)part / (double)whole;
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100 * ratio(part, whole);
}

static bool stores_new_keys(const uint64_t recent[SEKALI_COUNTER_COUNT])
{
    const uint64_t misses = recent[SEKALI_MISSES];
    return percent(recent[SEKALI_MISSES_UNIQUE], misses) >= UNIQUE_LEAST_NEW_PERCENT &&
           percent(recent[SEKALI_STORED], misses) >= UNIQUE_LEAST_STORED_PERCENT;
}

static void weigh_fields(struct evidence *evidence)
{
    struct space *space = space_of(evidence->subject);
    const uint64_t *recent = evidence->traffic.recent;
    const bool drought = evidence->traffic.drought_lookups != 0;
    const struct trial_outcome trial = evidence->trial = trial_outcome(space);
    evidence->gain = ratio(trial.avoidable, trial.results) *
                     ratio(recent[SEKALI_MISSES_UNIQUE], recent[SEKALI_LOOKUPS]);

    if (100 * evidence->gain >= NEEDLESS_LEAST_GAIN_PERCENT) {
        /* One answer to everything is usually "not found", unless it is large and never hits. */
        if (trial.proven && (!trial.one_result || (trial.large && drought)))
            evidence->needless = trial.suspects;
    } else if (drought && stores_new_keys(recent) && trial_results_differ(space)) {
        evidence->unique = fields_unique(space, &evidence->unique_together);
    }
}

static void gather(const struct diagnosis_subject *subject, struct evidence *evidence)
{
    *evidence = (struct evidence){.subject = subject};
    traffic_read(subject, &evidence->traffic);
    const uint64_t *recent = evidence->traffic.recent;
    evidence->hit_ratio =
        recent[SEKALI_LOOKUPS] ? ratio(recent[SEKALI_HITS], recent[SEKALI_LOOKUPS]) : -1;
    if (!subject->pooled)
        weigh_fields(evidence);
}

/* Also sorts struct diagnosis_field, which begins with its name. */
static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static void name_fields(const struct evidence *evidence, uint32_t slots,
                        struct diagnosis_finding *finding, char list[WORDING_LIST_SIZE])
{
    FOR_EACH_SLOT (slot, slots)
        fields_name(evidence->subject, slot, finding->fields[finding->field_count++]);
    qsort(finding->fields, finding->field_count, sizeof finding->fields[0], compare_names);
    wording_list(list, finding->fields, finding->field_count);
}

static bool find_impure(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (!evidence->traffic.impure)
        return false;
    const uint64_t *total = evidence->traffic.total;
    finding->hit_ratio = -1;
    wording_append(finding->message,
                   "The same key gave different bytes in %" PRIu64 " of %" PRIu64
                   " verified hits, so an input is missing from the key and hits may be wrong.",
                   total[SEKALI_VERIFY_MISMATCHES], total[SEKALI_VERIFIED]);
    wording_append(finding->advice,
                   "Add the missing input (a file, a variable, the date, the code's release) to "
                   "the key. If the result is meant to change with time, give it a TTL.");
    return true;
}

static bool find_needless(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (!evidence->needless)
        return false;
    char list[WORDING_LIST_SIZE];
    name_fields(evidence, evidence->needless, finding, list);
    const bool one = finding->field_count == 1;
    const double without = evidence->hit_ratio + evidence->gain;
    finding->hit_ratio_without = without < 1 ? without : 1;
    wording_append(finding->message,
                   "Keys that differ only in %s keep giving the same bytes: %u of %u recent "
                   "results were already stored. The hit ratio is %.0f%%, and would be about "
                   "%.0f%% without %s.",
                   list, evidence->trial.avoidable, evidence->trial.results,
                   100 * finding->hit_ratio, 100 * finding->hit_ratio_without,
                   one ? "that field" : "those fields");
    wording_append(finding->advice, "Leave %s out of the key, if the result never depends on %s.",
                   list, one ? "it" : "them");
    return true;
}

static bool find_unique(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (!evidence->unique)
        return false;
    char list[WORDING_LIST_SIZE];
    name_fields(evidence, evidence->unique, finding, list);
    const bool one = finding->field_count == 1;
    wording_append(finding->message,
                   "%" PRIu64 " of the last %" PRIu64 " lookups hit: %s almost never %s, and the "
                   "results differ too.",
                   evidence->traffic.drought_hits, evidence->traffic.drought_lookups, list,
                   one                         ? "repeats"
                   : evidence->unique_together ? "repeat together"
                                               : "repeat");
    wording_append(finding->advice,
                   "Cache the part of the work that does not depend on %s, or round %s to fewer "
                   "values, or do not cache this. If the cache is only being filled, this finding "
                   "ends when keys come back.",
                   list, one ? "it" : "them");
    return true;
}

/* Whether one cause makes most of the misses, and enough of the lookups to be worth mending. */
static bool find_cause(const struct evidence *evidence, sekali_counter cause, int least_percent,
                       const char *fate, struct diagnosis_finding *finding)
{
    const uint64_t *recent = evidence->traffic.recent;
    if (recent[cause] < CAUSE_LEAST_MISSES || 2 * recent[cause] <= recent[SEKALI_MISSES] ||
        percent(recent[cause], recent[SEKALI_LOOKUPS]) < least_percent)
        return false;
    wording_append(finding->message,
                   "%" PRIu64 " of the last %" PRIu64 " lookups (%.0f%%) missed because the value "
                   "had %s. The hit ratio is %.0f%%.",
                   recent[cause], recent[SEKALI_LOOKUPS],
                   percent(recent[cause], recent[SEKALI_LOOKUPS]), fate, 100 * finding->hit_ratio);
    return true;
}

static bool find_too_small(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    wording_append(finding->advice, "Give the store more room with `sekali resize`, or store "
                                    "smaller values, or move other namespaces to another store.");
    return find_cause(evidence, SEKALI_MISSES_EVICTED, EVICTED_LEAST_PERCENT,
                      "been evicted to make room", finding);
}

static bool find_short_ttl(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    wording_append(finding->advice, "Raise the TTL, or allow stale values while one caller "
                                    "refreshes them. What is in the key needs no TTL.");
    return find_cause(evidence, SEKALI_MISSES_EXPIRED, EXPIRED_LEAST_PERCENT, "expired", finding);
}

static const struct {
    sekali_counter counter;
    const char *cause;
    const char *advice;
} UNCACHED[] = {
    {SEKALI_BYPASSED, "bypassed the cache",
     "Look for a key that cannot be used: an unreadable input, a name used twice, or an argument "
     "with no fingerprint. `sekali run -v` and the key's status name it."},
    {SEKALI_BYPASSED_CROWDED, "found too many computations in flight",
     "A store follows about 13,000 computations at once. Start fewer at a time, see that each "
     "flight is ended, or spread them over several stores."},
    {SEKALI_UNSTORED_TOO_LARGE, "gave a result too large for the store",
     "A value may take half the size limit: raise that with `sekali resize`, or store less."},
    {SEKALI_UNSTORED_INPUT_CHANGED, "had an input change while they computed",
     "Keep input files still during the computation. Declare a file that the computation writes "
     "as an output."},
    {SEKALI_UNSTORED_DECLINED, "gave a result that the caller would not store",
     "Look for an exit code that is not kept, a command that reads standard input, or a result "
     "that cannot be serialized. `sekali run -v` says which."},
    {SEKALI_UNSTORED_TROUBLE, "could not write to the store",
     "Check that the store's filesystem has room, and that no stopped process holds its write "
     "lock."},
};

static bool find_bypassing(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    uint64_t recent[SEKALI_COUNTER_COUNT];
    memcpy(recent, evidence->traffic.recent, sizeof recent);
    const uint64_t uncached = recent[SEKALI_BYPASSED] + traffic_unstored(recent);
    const uint64_t calls = traffic_calls(recent);
    recent[SEKALI_BYPASSED] =
        minus_or_zero(recent[SEKALI_BYPASSED], recent[SEKALI_BYPASSED_CROWDED]);
    if (uncached < BYPASSING_LEAST_CALLS || percent(uncached, calls) < BYPASSING_LEAST_PERCENT)
        return false;
    wording_append(finding->message, "%" PRIu64 " of the last %" PRIu64 " calls stored nothing",
                   uncached, calls);
    size_t commonest = 0;
    const char *separator = ":";
    for (size_t i = 0; i < sizeof UNCACHED / sizeof UNCACHED[0]; i++) {
        const uint64_t count = recent[UNCACHED[i].counter];
        if (!count)
            continue;
        wording_append(finding->message, "%s %" PRIu64 " %s", separator, count, UNCACHED[i].cause);
        separator = ";";
        commonest = count > recent[UNCACHED[commonest].counter] ? i : commonest;
    }
    wording_append(finding->message, ".");
    wording_append(finding->advice, "%s", UNCACHED[commonest].advice);
    return true;
}

/* The gravest first. */
static const struct {
    const char *kind;
    bool (*find)(const struct evidence *evidence, struct diagnosis_finding *finding);
} RULES[DIAGNOSIS_FINDINGS] = {
    {"impure", find_impure},       {"needless_field", find_needless},
    {"unique_field", find_unique}, {"bypassing", find_bypassing},
    {"too_small", find_too_small}, {"ttl_too_short", find_short_ttl},
};

size_t diagnosis_findings(const struct diagnosis_subject *subject,
                          struct diagnosis_finding findings[DIAGNOSIS_FINDINGS])
{
    struct evidence evidence;
    gather(subject, &evidence);
    size_t count = 0;
    for (size_t i = 0; i < DIAGNOSIS_FINDINGS; i++) {
        findings[count] = (struct diagnosis_finding){
            .kind = RULES[i].kind, .hit_ratio = evidence.hit_ratio, .hit_ratio_without = -1};
        count += RULES[i].find(&evidence, &findings[count]);
    }
    return count;
}

static sekali_verdict verdict(const struct evidence *evidence, unsigned slot)
{
    struct space *space = space_of(evidence->subject);
    if (evidence->needless & slot_bit(slot))
        return SEKALI_FIELD_NEEDLESS;
    /* Among misses, any good key's id never repeats: its repeats are the hits. */
    if (evidence->unique & slot_bit(slot))
        return SEKALI_FIELD_UNIQUE;
    if (trial_influential(space) & slot_bit(slot))
        return SEKALI_FIELD_MATTERS;
    return fields_distinct(space, slot) == 1 ? SEKALI_FIELD_CONSTANT : SEKALI_FIELD_UNDECIDED;
}

size_t diagnosis_fields(const struct diagnosis_subject *subject,
                        struct diagnosis_field fields[DIAGNOSIS_FIELDS])
{
    if (subject->pooled)
        return 0;
    struct evidence evidence;
    gather(subject, &evidence);
    size_t count = 0;
    FOR_EACH_SLOT (slot, fields_present(space_of(subject))) {
        struct diagnosis_field *field = &fields[count++];
        fields_name(subject, slot, field->name);
        field->distinct_values = fields_distinct(space_of(subject), slot);
        field->verdict = verdict(&evidence, slot);
    }
    qsort(fields, count, sizeof *fields, compare_names);
    return count;
}
