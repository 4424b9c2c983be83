/* Decides which fields the evidence is strong enough to blame. */
#include "diagnosis/evidence.h"

#include "diagnosis/name_kinds.h"

enum {
    LEAST_GAIN_PERCENT = 5,
    LEAST_NEW_KEYS_PERCENT = 90,
    LEAST_STORED_PERCENT = 50,
};

static bool stores_new_keys(const uint64_t recent[SEKALI_COUNTER_COUNT])
{
    const uint64_t misses = recent[SEKALI_MISSES];
    return percent(recent[SEKALI_MISSES_UNIQUE], misses) >= LEAST_NEW_KEYS_PERCENT &&
           percent(recent[SEKALI_STORED], misses) >= LEAST_STORED_PERCENT;
}

/* Those of the slots that are neither code nor data, judging by their names. */
static uint32_t droppable(const struct diagnosis_subject *subject, uint32_t slots)
{
    FOR_EACH_SLOT (slot, slots & ~LOAD(space_of(subject)->fields.parts)) {
        char name[DIAGNOSIS_NAME_SIZE];
        fields_name(subject, slot, name);
        if (name_is_data(name) || name_is_code(name))
            slots &= ~slot_bit(slot);
    }
    return slots;
}

static void blame_fields(struct evidence *evidence)
{
    struct space *space = space_of(evidence->subject);
    const uint64_t *recent = evidence->traffic.recent;
    const bool never_hits = evidence->traffic.streak_lookups != 0;
    const struct needless_outcome simulated = evidence->simulated = needless_outcome(space);
    evidence->gain = ratio(simulated.avoidable, simulated.results) *
                     ratio(recent[SEKALI_MISSES_UNIQUE], recent[SEKALI_LOOKUPS]);
    evidence->has_duplicates =
        stores_new_keys(recent) && 100 * needless_duplicate_share(space) >= LEAST_GAIN_PERCENT;

    if (100 * evidence->gain >= LEAST_GAIN_PERCENT) {
        /* One answer to everything is usually "not found", unless it is large and never hits. */
        const bool leaves_a_key = fields_present(space) & ~simulated.candidates;
        if (simulated.proven &&
            (!simulated.one_result || (simulated.large && never_hits && leaves_a_key)))
            evidence->needless = droppable(evidence->subject, simulated.candidates);
    } else if (never_hits && stores_new_keys(recent) && !fields_of_two_types(space) &&
               !evidence->has_duplicates) {
        evidence->unique = fields_unique(space, &evidence->unique_together);
    }
}

void evidence_gather(const struct diagnosis_subject *subject, struct evidence *evidence)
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
    evidence->is_command = LOAD(space_of(subject)->reruns.is_command);
    blame_fields(evidence);
    reruns_read(subject, total[SEKALI_HITS], &evidence->reruns);
}
