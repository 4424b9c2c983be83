#include "diagnosis/key_rules.h"

#include "diagnosis/advice.h"
#include "diagnosis/wording.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Fills the finding's fields, and gives them as words. */
static void name_fields(const struct evidence *evidence, uint32_t slots,
                        struct diagnosis_finding *finding, char list[WORDING_LIST_SIZE])
{
    bool has_rare_items = false;
    FOR_EACH_SLOT (slot, slots) {
        char *name = finding->fields[finding->field_count];
        fields_name(evidence->subject, slot, name);
        const bool is_rare = strcmp(name, FIELDS_RARE_ITEMS) == 0;
        finding->field_count += !is_rare || !has_rare_items;
        has_rare_items |= is_rare;
    }
    qsort(finding->fields, finding->field_count, sizeof finding->fields[0], wording_compare_names);
    wording_list(list, finding->fields, finding->field_count);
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

bool find_needless(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    /* A command's key has more fields than the simulation tells apart, so its reruns decide. */
    const enum reruns_verdict reruns = evidence->reruns.verdict;
    if (!evidence->needless || (evidence->is_command && reruns != RERUNS_TOO_FEW)) {
        if (reruns != RERUNS_NEEDLESS)
            return false;
        describe_reruns(evidence, finding);
        advise_leaving_out(finding, evidence->is_command, evidence->reruns.is_found);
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
                   list, evidence->simulated.avoidable, evidence->simulated.results,
                   100 * finding->hit_ratio, 100 * finding->hit_ratio_without,
                   one ? "that field" : "those fields");
    advise_leaving_out(finding, evidence->is_command, false);
    return true;
}

bool find_unique(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (!evidence->unique)
        return false;
    char list[WORDING_LIST_SIZE];
    name_fields(evidence, evidence->unique, finding, list);
    const bool one = finding->field_count == 1;
    wording_append(finding->message,
                   "%" PRIu64 " of the last %" PRIu64 " lookups hit: %s almost never %s, and the "
                   "results differ too.",
                   evidence->traffic.streak_hits, evidence->traffic.streak_lookups, list,
                   one                         ? "repeats"
                   : evidence->unique_together ? "repeat together"
                                               : "repeat");
    wording_append(
        finding->advice,
        "Cache only the part of the work that does not depend on %s, or do not cache this. If the "
        "cache is only being filled, this finding ends when keys come back.",
        list);
    return true;
}

static void describe_duplicates(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    struct space *space = space_of(evidence->subject);
    const uint32_t differing = needless_differing(space);
    const bool matters = differing & needless_mattering(space);
    char list[WORDING_LIST_SIZE];
    name_fields(evidence, differing, finding, list);
    wording_append(finding->message,
                   " Results repeat under different keys, so about %.0f%% could hit.",
                   100 * finding->hit_ratio_without);
    if (differing)
        wording_append(finding->message, " Those keys differ in %s%s.", list,
                       matters ? ", but such keys have also given different results" : "");
    if (differing && !matters)
        wording_append(finding->advice,
                       "Check whether the result can depend on %s. The results so far do not "
                       "settle that.",
                       list);
    else if (differing && !(differing & ~fields_numeric(space)))
        wording_append(finding->advice,
                       "It is not safe to drop %s. If it only stands for data that changes now "
                       "and then, key on that data or its version instead.",
                       list);
    else
        wording_append(finding->advice,
                       "Look in %s for a part that is new on each call, such as a time or an id. "
                       "Passed as a field of its own, such a part is judged alone.",
                       differing ? list : "the key");
}

static void describe_nothing_stored(const struct evidence *evidence,
                                    struct diagnosis_finding *finding)
{
    const uint64_t *total = evidence->traffic.total;
    wording_append(finding->message, " Nothing was stored meanwhile.");
    if (2 * total[SEKALI_COMPUTE_FAILURES] < evidence->traffic.streak_lookups) {
        wording_append(finding->advice,
                       "Check that the values are put, and in this store and namespace.");
        return;
    }
    wording_append(finding->message, " The computation has failed %" PRIu64 " times.",
                   total[SEKALI_COMPUTE_FAILURES]);
    wording_append(finding->advice, "Find out why it fails. A failure is never stored.");
}

/* Values are stored and the same keys come back, so they are removed or put under other keys. */
static void describe_known_keys(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    const bool only_puts = !evidence->traffic.total[SEKALI_COMPUTED];
    const uint32_t not_put = only_puts ? fields_not_put(space_of(evidence->subject)) : 0;
    wording_append(finding->message, " Most of the keys had been looked up before.");
    if (!not_put) {
        wording_append(finding->advice,
                       "Look for a delete, clear or invalidation that comes before each lookup, "
                       "and check that puts and lookups use the same fields.");
        return;
    }
    char list[WORDING_LIST_SIZE];
    name_fields(evidence, not_put, finding, list);
    wording_append(finding->message, " The last lookup had %s, which the last put lacked.", list);
    wording_append(finding->advice, "Give puts the same fields as lookups.");
}

static void describe_streak(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    struct space *space = space_of(evidence->subject);
    const uint64_t *recent = evidence->traffic.recent;
    wording_append(finding->message, "%" PRIu64 " of the last %" PRIu64 " lookups hit.",
                   evidence->traffic.streak_hits, evidence->traffic.streak_lookups);
    if (recent[SEKALI_STORED] && !evidence->subject->pooled)
        finding->hit_ratio_without =
            evidence->hit_ratio + needless_duplicate_share(space) * (1 - evidence->hit_ratio);
    if (fields_of_two_types(space)) {
        char list[WORDING_LIST_SIZE];
        name_fields(evidence, fields_of_two_types(space), finding, list);
        wording_append(
            finding->message,
            " Puts and lookups give %s different types, and 42, 42.0 and '42' are different keys.",
            list);
        wording_append(finding->advice, "Give %s one type everywhere.", list);
    } else if (!recent[SEKALI_STORED]) {
        describe_nothing_stored(evidence, finding);
    } else if (evidence->has_duplicates) {
        describe_duplicates(evidence, finding);
    } else if (2 * recent[SEKALI_MISSES_UNIQUE] < recent[SEKALI_MISSES]) {
        describe_known_keys(evidence, finding);
    } else {
        wording_append(finding->message, " %.0f%% of the misses were of keys not seen before.",
                       percent(recent[SEKALI_MISSES_UNIQUE], recent[SEKALI_MISSES]));
        wording_append(finding->advice, "See why they miss.");
        finding->subcommand = "stats --misses";
    }
}

/* Why reruns are no proof, for each verdict that leaves a doubt. */
static const struct {
    const char *reason, *advice;
} DOUBTS[] = {
    [RERUNS_MATTERED] = {"But once, such a change came with another result.",
                         "Find out why it changes when the result does not. It may matter, so it "
                         "is not safe to drop."},
    [RERUNS_OF_DATA] = {"But that is data, and its next change may give another result.",
                        "Keep it as an input. If it changes for no reason, mend what writes it."},
    [RERUNS_MAY_BE_EMPTY] =
        {"But the only result so far is short, and may mean \"not found\".",
         "Check whether the result can depend on it. These few calls do not settle that."},
};

bool find_never_hits(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    /* Evicted keys miss once more while a store that was given room fills again. */
    const uint64_t *recent = evidence->traffic.recent;
    if (evidence->traffic.streak_lookups &&
        2 * recent[SEKALI_MISSES_EVICTED] <= recent[SEKALI_MISSES]) {
        describe_streak(evidence, finding);
        return true;
    }
    const enum reruns_verdict verdict = evidence->reruns.verdict;
    if (!DOUBTS[verdict].reason)
        return false;
    describe_reruns(evidence, finding);
    wording_append(finding->message, " %s", DOUBTS[verdict].reason);
    wording_append(finding->advice, "%s", DOUBTS[verdict].advice);
    return true;
}
