/* Decides which findings the evidence bears out, and words them. Writes nothing to the block. */
#include "diagnosis/diagnosis.h"

#include "diagnosis/advice.h"
#include "diagnosis/fields.h"
#include "diagnosis/recent.h"
#include "diagnosis/reruns.h"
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
    LEAST_COSTLY_CALLS = 4,
    LEAST_WAIT_TIMEOUTS = 4,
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
    bool is_costly;    /* so a few calls are evidence enough */
    bool is_explained; /* another finding says why it misses */
    struct reruns reruns;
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
        const bool leaves_a_key = fields_present(space) & ~trial.suspects;
        if (trial.proven && (!trial.one_result || (trial.large && drought && leaves_a_key)))
            evidence->needless = trial.suspects;
    } else if (drought && stores_new_keys(recent) && !fields_of_two_types(space) &&
               100 * trial_duplicate_share(space) < NEEDLESS_LEAST_GAIN_PERCENT) {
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
    const uint64_t *total = evidence->traffic.total;
    evidence->is_costly =
        (double)total[SEKALI_SECONDS_COMPUTING] > COSTLY_SECONDS * 1e6 * total[SEKALI_COMPUTED];
    if (subject->pooled)
        return;
    weigh_fields(evidence);
    reruns_read(subject, total[SEKALI_HITS], &evidence->reruns);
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

static bool is_command(const struct evidence *evidence)
{
    return LOAD(space_of(evidence->subject)->reruns.is_command);
}

static void describe_reruns(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    const struct reruns *reruns = &evidence->reruns;
    const uint64_t *recent = evidence->traffic.recent;
    char list[WORDING_LIST_SIZE], spent[SEKALI_UNIT_TEXT_SIZE];
    finding->field_count = reruns->count;
    memcpy(finding->fields, reruns->names, sizeof reruns->names);
    wording_list(list, finding->fields, finding->field_count);
    finding->hit_ratio_without =
        ratio(recent[SEKALI_HITS] + reruns->length, recent[SEKALI_LOOKUPS]);
    wording_append(finding->message,
                   "The last %u misses took %s to compute bytes that were already stored. Each "
                   "time, %s had changed.",
                   reruns->length, sekali_format_duration(reruns->seconds, spent), list);
}

static bool find_needless(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    /* A command's key has more fields than a trial tells apart. */
    if (!evidence->needless || (is_command(evidence) && evidence->reruns.length)) {
        if (!evidence->reruns.length || evidence->reruns.mattered)
            return false;
        describe_reruns(evidence, finding);
        advise_leaving_out(finding, is_command(evidence), evidence->reruns.is_found);
        return true;
    }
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
    advise_leaving_out(finding, is_command(evidence), false);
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
    const bool few_will_do = evidence->is_costly && !recent[SEKALI_HITS];
    if (recent[cause] < (few_will_do ? LEAST_COSTLY_CALLS : CAUSE_LEAST_MISSES) ||
        2 * recent[cause] <= recent[SEKALI_MISSES] ||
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
     "with no fingerprint. `sekali stats --misses` names it."},
    {SEKALI_BYPASSED_CROWDED, "found too many computations in flight",
     "A store follows about 13,000 computations at once. Start fewer at a time, see that each "
     "flight is ended, or spread them over several stores."},
    {SEKALI_UNSTORED_TOO_LARGE, "gave a result too large for the store",
     "A value may take half the size limit: raise that with `sekali resize`, or store less."},
    {SEKALI_UNSTORED_INPUT_CHANGED, "had an input change while they computed",
     "Keep input files still during the computation. Declare a file that the computation writes "
     "as an output."},
    {SEKALI_UNSTORED_DECLINED, "gave a result that the caller would not store",
     "Look for use of the network without a TTL, a command that reads standard input, or a result "
     "that cannot be serialized. `sekali stats --misses` says which."},
    {SEKALI_UNSTORED_TROUBLE, "could not write to the store",
     "Check that the store's filesystem has room, and that no stopped process holds its write "
     "lock."},
};

static void describe_refusals(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    struct space *space = space_of(evidence->subject);
    char size[SEKALI_UNIT_TEXT_SIZE];
    const float largest = LOAD(space->largest_bytes), refused = LOAD(space->refused_bytes);
    if (evidence->traffic.recent[SEKALI_UNSTORED_TOO_LARGE] && largest > 0 && largest < 0x1p63F) {
        wording_append(finding->message, " The store takes values of up to %s",
                       sekali_format_size((uint64_t)largest, size));
        if (refused > 0 && refused < 0x1p63F)
            wording_append(finding->message, ", and the last had %s",
                           sekali_format_size((uint64_t)refused, size));
        wording_append(finding->message, ".");
        return;
    }
    struct recent_miss misses[RECENT_MOST];
    const size_t count = recent_list(block_of(evidence->subject), misses);
    for (size_t i = 0; i < count; i++) {
        const char *outcome = misses[i].text + misses[i].outcome_at;
        if (misses[i].space == evidence->subject->space && *outcome) {
            wording_append(finding->message, " The latest reason: %s.", outcome);
            return;
        }
    }
}

static bool find_bypassing(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    uint64_t recent[SEKALI_COUNTER_COUNT];
    memcpy(recent, evidence->traffic.recent, sizeof recent);
    const uint64_t uncached = recent[SEKALI_BYPASSED] + traffic_unstored(recent);
    const uint64_t calls = traffic_calls(recent);
    recent[SEKALI_BYPASSED] =
        minus_or_zero(recent[SEKALI_BYPASSED], recent[SEKALI_BYPASSED_CROWDED]);
    if (uncached < (evidence->is_costly ? LEAST_COSTLY_CALLS : BYPASSING_LEAST_CALLS) ||
        percent(uncached, calls) < BYPASSING_LEAST_PERCENT)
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
    describe_refusals(evidence, finding);
    wording_append(finding->advice, "%s", UNCACHED[commonest].advice);
    return true;
}

static bool find_waits(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    const uint64_t *recent = evidence->traffic.recent;
    const uint64_t timeouts = recent[SEKALI_WAIT_TIMEOUTS], served = recent[SEKALI_COALESCED];
    if (timeouts < LEAST_WAIT_TIMEOUTS || timeouts < served)
        return false;
    char slowest[SEKALI_UNIT_TEXT_SIZE];
    const uint64_t slowest_us = evidence->traffic.total[SEKALI_SLOWEST_SECONDS];
    wording_append(finding->message,
                   "%" PRIu64 " of the last %" PRIu64 " waits for another caller ran out, so each "
                   "of those callers computed the value too.",
                   timeouts, timeouts + served);
    if (slowest_us)
        wording_append(finding->message, " The slowest computation took %s.",
                       sekali_format_duration((double)slowest_us / 1e6, slowest));
    wording_append(finding->advice,
                   "Set the wait above the time of a computation, or allow stale values while one "
                   "caller refreshes them. If the wait is long enough, look for a stopped owner.");
    return true;
}

static void describe_duplicates(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    struct space *space = space_of(evidence->subject);
    const uint32_t differing = trial_differing(space);
    char list[WORDING_LIST_SIZE];
    wording_append(finding->message,
                   " Results repeat under different keys, so about %.0f%% could hit.",
                   100 * finding->hit_ratio_without);
    name_fields(evidence, differing, finding, list);
    const bool matters = differing & trial_influential(space);
    if (differing)
        wording_append(finding->message, " Those keys differ in %s%s.", list,
                       matters ? ", but that was also seen to change the result" : "");
    if (differing && !matters)
        wording_append(finding->advice,
                       "Check whether the result can depend on %s. The results so far do not "
                       "settle that.",
                       list);
    else
        wording_append(finding->advice,
                       "Look in %s for a part that is new on each call, such as a time or an id. "
                       "Passed as a field of its own, such a part is judged alone.",
                       differing ? list : "the key");
}

static void describe_drought(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    struct space *space = space_of(evidence->subject);
    const uint64_t *recent = evidence->traffic.recent;
    const double gain = trial_duplicate_share(space);
    wording_append(finding->message, "%" PRIu64 " of the last %" PRIu64 " lookups hit.",
                   evidence->traffic.drought_hits, evidence->traffic.drought_lookups);
    if (recent[SEKALI_STORED] && !evidence->subject->pooled)
        finding->hit_ratio_without = evidence->hit_ratio + gain * (1 - evidence->hit_ratio);
    if (fields_of_two_types(space)) {
        char list[WORDING_LIST_SIZE];
        name_fields(evidence, fields_of_two_types(space), finding, list);
        wording_append(finding->message,
                       " Puts and lookups give %s different types, and 42 is not the key '42'.",
                       list);
        wording_append(finding->advice, "Give %s one type everywhere.", list);
    } else if (!recent[SEKALI_STORED]) {
        wording_append(finding->message, " Nothing was stored meanwhile.");
        wording_append(finding->advice,
                       "Check that values are put in this store and namespace, under the same "
                       "fields, and that the computation succeeds.");
    } else if (100 * gain >= NEEDLESS_LEAST_GAIN_PERCENT && stores_new_keys(recent)) {
        describe_duplicates(evidence, finding);
    } else {
        wording_append(finding->message, " %.0f%% of the misses were of keys not seen before.",
                       percent(recent[SEKALI_MISSES_UNIQUE], recent[SEKALI_MISSES]));
        wording_append(finding->advice,
                       "See why they miss with `sekali stats --misses`. Check that puts and "
                       "lookups use the same fields, and that nothing deletes the values first.");
    }
}

static bool find_never_hits(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (evidence->is_explained)
        return false;
    if (evidence->traffic.drought_lookups) {
        describe_drought(evidence, finding);
        return true;
    }
    if (!evidence->reruns.length)
        return false;
    describe_reruns(evidence, finding);
    wording_append(finding->message, " But once, such a change came with another result.");
    wording_append(finding->advice, "Find out why it changes when the result does not. It may "
                                    "matter, so it is not safe to drop.");
    return true;
}

/* The gravest first. The last speaks only if no other explains the misses. */
static const struct {
    const char *kind;
    bool (*find)(const struct evidence *evidence, struct diagnosis_finding *finding);
} RULES[DIAGNOSIS_FINDINGS] = {
    {"impure", find_impure},       {"needless_field", find_needless},
    {"unique_field", find_unique}, {"bypassing", find_bypassing},
    {"too_small", find_too_small}, {"ttl_too_short", find_short_ttl},
    {"waits_run_out", find_waits}, {"never_hits", find_never_hits},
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
        const bool found = RULES[i].find(&evidence, &findings[count]);
        evidence.is_explained |= found && RULES[i].find != find_impure;
        count += found;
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
        if (LOAD(space_of(subject)->fields.parts) & slot_bit(slot) &&
            fields_distinct(space_of(subject), slot) < 2)
            continue; /* its name is not kept */
        struct diagnosis_field *field = &fields[count++];
        fields_name(subject, slot, field->name);
        field->distinct_values = fields_distinct(space_of(subject), slot);
        field->verdict = verdict(&evidence, slot);
    }
    qsort(fields, count, sizeof *fields, compare_names);
    return count;
}
