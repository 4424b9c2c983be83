#include "diagnosis/counter_rules.h"

#include "diagnosis/recent.h"
#include "diagnosis/wording.h"
#include "system/numbers.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    CAUSE_LEAST_MISSES = 50,
    EVICTED_LEAST_PERCENT = 20,
    EXPIRED_LEAST_PERCENT = 33,
    BYPASSING_LEAST_CALLS = 10,
    BYPASSING_LEAST_PERCENT = 20,
    LEAST_COSTLY_CALLS = 4,
    LEAST_WAIT_TIMEOUTS = 4,
};

/* A limit is not worth raising by a smaller factor. */
#define LEAST_RISE 1.125

bool find_impure(const struct evidence *evidence, struct diagnosis_finding *finding)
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

/* Whether one cause makes most of the misses, and enough of the lookups to be worth mending. */
static bool find_cause(const struct evidence *evidence, sekali_counter cause, int least_percent,
                       const char *event, struct diagnosis_finding *finding)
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
                   percent(recent[cause], recent[SEKALI_LOOKUPS]), event, 100 * finding->hit_ratio);
    return true;
}

/* Advises the least of 2, 4, 8... times the limit that is `needed`, as far as there is room. */
static void advise_resize(const struct diagnosis_subject *subject, double needed,
                          struct diagnosis_finding *finding)
{
    const uint64_t highest = min_u64(subject->highest_limit(subject), SEKALI_LARGEST_STORE);
    uint64_t limit = 2 * max_u64(subject->limit, SEKALI_SMALLEST_STORE);
    while ((double)limit < needed && limit < highest)
        limit *= 2;
    limit = min_u64(limit, highest);
    if (needed > SEKALI_LARGEST_STORE) {
        wording_append(finding->advice, "No store can be large enough, so store less.");
    } else if ((double)limit < needed) {
        wording_append(finding->advice, "The store's filesystem has no room for more: enlarge "
                                        "that, or store less.");
    } else {
        wording_append(finding->advice, "Give the store more room, or store less.");
        finding->subcommand = "resize";
        finding->new_limit_mib = limit >> 20;
    }
}

bool find_too_small(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    if (!evidence->traffic.evicts ||
        !find_cause(evidence, SEKALI_MISSES_EVICTED, EVICTED_LEAST_PERCENT,
                    "been evicted to make room", finding))
        return false;
    advise_resize(evidence->subject, (double)evidence->subject->limit * LEAST_RISE, finding);
    return true;
}

bool find_short_ttl(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    wording_append(
        finding->advice,
        "If older values will do, raise the TTL, or allow stale values while one caller refreshes "
        "them. No TTL is needed once the key has all that the result depends on.");
    return find_cause(evidence, SEKALI_MISSES_EXPIRED, EXPIRED_LEAST_PERCENT, "expired", finding);
}

static const struct {
    sekali_counter counter;
    const char *cause;
    const char *advice;
    const char *subcommand;
} UNCACHED[] = {
    {SEKALI_BYPASSED, "bypassed the cache",
     "Look for a key that cannot be used: an unreadable input, a name used twice, or an argument "
     "with no fingerprint. The recent misses name it.",
     "stats --misses"},
    {SEKALI_BYPASSED_CROWDED, "found too many computations in flight",
     "A store follows about 13,000 computations at once. Start fewer at a time, see that each "
     "flight is ended, or spread them over several stores.",
     NULL},
    {SEKALI_UNSTORED_TOO_LARGE, "gave a result too large for the store",
     "A value may take half the size limit. ", NULL},
    {SEKALI_UNSTORED_INPUT_CHANGED, "had an input change while they computed",
     "Keep inputs still during the computation, and declare no file that it writes as one. The "
     "recent misses say more.",
     "stats --misses"},
    {SEKALI_UNSTORED_DECLINED, "gave a result that the caller would not store",
     "The recent misses say why, such as use of the network without a TTL, or appending to a file.",
     "stats --misses"},
    {SEKALI_UNSTORED_TROUBLE, "could not write to the store",
     "Check that the store's filesystem has room, and that no stopped process holds its write "
     "lock.",
     NULL},
};

static void describe_refusals(const struct evidence *evidence, struct diagnosis_finding *finding)
{
    char size[SEKALI_UNIT_TEXT_SIZE];
    const float refused = LOAD(space_of(evidence->subject)->refused_bytes);
    if (evidence->traffic.recent[SEKALI_UNSTORED_TOO_LARGE]) {
        wording_append(finding->message, " The store takes values of up to %s",
                       sekali_format_size(evidence->subject->limit / 2, size));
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

bool find_bypassing(const struct evidence *evidence, struct diagnosis_finding *finding)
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
    finding->subcommand = UNCACHED[commonest].subcommand;
    if (UNCACHED[commonest].counter == SEKALI_UNSTORED_TOO_LARGE) {
        const double refused = LOAD(space_of(evidence->subject)->refused_bytes);
        advise_resize(evidence->subject,
                      fmax(2 * refused, (double)evidence->subject->limit) * LEAST_RISE, finding);
    }
    return true;
}

bool find_waits(const struct evidence *evidence, struct diagnosis_finding *finding)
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
                   "Set the wait above the time of a computation. If it is above "
                   "that already, look in the monitor for a computation that hangs.");
    finding->subcommand = "top";
    return true;
}
