/* Finds needless fields in two steps.
 *
 * Choosing: when a result was seen before, the fields in which the two keys differ become
 * candidates. That proves nothing, since it also picks the argument of "is it even?".
 *
 * Testing: a cache whose keys lack the candidates is simulated. The share of right hits in it is
 * what dropping them would gain. One wrong hit rejects the set. A set of one field then matters.
 * From a larger set, one field at a time is withheld until the rest pass.
 *
 * A field that seldom matters can pass for long. So fields that were once in a rejected set are
 * proven only if that whole set gives wrong hits for the very keys where they give right ones. */
#include "diagnosis/needless.h"

#include "diagnosis/seen.h"
#include "diagnosis/simulation.h"

enum {
    REVIEW_COMPARISONS = 16,
    HALVE_COMPARISONS = 192,
    JOIN_ONE_IN = 4,
    STAY_ONE_IN = 16,

    PLAUSIBLE_RIGHT_HITS = 16,
    ENOUGH_RIGHT_HITS = 64,
    ENOUGH_IF_ONCE_REJECTED = 128,
    ENOUGH_CONTRASTS = 8,
    ENOUGH_RESULTS = 256,
    ENOUGH_RESULT_CHANGES = 4,
    ENOUGH_CANDIDATE_CHANGES = 6, /* a release that changed no result is not needless */

    PATIENCE_RESULTS = 128, /* for a test with a withheld field; doubled at each retry */
    MOST_PATIENCE_DOUBLINGS = 4,
    CATCH_UP_RESULTS = 1024, /* until the simulated cache is taken to be warm */
    HALVE_RESULTS = 2048,

    PERIOD_RESULTS = 16384,
    PROBE_RESULTS = 1024,     /* at the start of a period */
    FULL_PROBE_RESULTS = 128, /* at a namespace's start, before there are candidates */
    PROBE_TURN_RESULTS = 32,

    LEVEL_FULL = 1 << 15,
    LEVEL_RESULTS = 256,
};

static void count_up_to(_Atomic uint16_t *counter, unsigned most)
{
    const unsigned count = LOAD(*counter);
    STORE(*counter, count < most ? count + 1 : most);
}

static unsigned differences(struct space *space, unsigned slot)
{
    return LOAD(space->fields.slots[slot].differences);
}

/* The `open` fields that differ between keys with equal results at least a quarter as often as the
 * one that differs most. For those in `staying`, a sixteenth will do. */
static uint32_t often_differing(struct space *space, uint32_t open, uint32_t staying)
{
    unsigned most = 0;
    FOR_EACH_SLOT (slot, open)
        most = differences(space, slot) > most ? differences(space, slot) : most;
    uint32_t chosen = 0;
    FOR_EACH_SLOT (slot, most ? open : 0)
        if (differences(space, slot) * (staying & slot_bit(slot) ? STAY_ONE_IN : JOIN_ONE_IN) >=
            most)
            chosen |= slot_bit(slot);
    return chosen;
}

static uint32_t pick_candidates(struct space *space)
{
    struct needless_state *state = &space->needless;
    const uint32_t candidates = often_differing(
        space, fields_changing(space) & ~LOAD(state->mattering), LOAD(state->candidates));
    if (!(candidates & ~LOAD(state->withheld)))
        STORE(state->withheld, 0);
    return candidates & ~LOAD(state->withheld);
}

static void begin_test(struct needless_state *state, uint32_t candidates)
{
    STORE(state->right_hits, 0);
    STORE(state->contrasts, 0);
    STORE(state->age, 0);
    STORE(state->result_changes, 0);
    STORE(state->candidate_changes, 0);
    STORE(state->tally, (struct tally){0});
    STORE(state->candidates, candidates);
}

static void review_candidates(struct space *space)
{
    const uint32_t candidates = pick_candidates(space);
    if (candidates != LOAD(space->needless.candidates))
        begin_test(&space->needless, candidates);
}

static void count_differences(struct space *space, uint32_t differing)
{
    struct field_slot *slots = space->fields.slots;
    FOR_EACH_SLOT (slot, differing)
        if (differences(space, slot) < UINT8_MAX)
            STORE(slots[slot].differences, differences(space, slot) + 1);

    unsigned comparisons = LOAD(space->needless.comparisons) + 1U;
    if (comparisons >= HALVE_COMPARISONS) {
        comparisons = HALVE_COMPARISONS / 2;
        FOR_EACH_SLOT (slot, UINT32_MAX)
            STORE(slots[slot].differences, differences(space, slot) / 2);
    }
    STORE(space->needless.comparisons, comparisons);
    if (comparisons % REVIEW_COMPARISONS == 0)
        review_candidates(space);
}

/* Compares the key with the last one that gave this result, by one bit a field. The bit is drawn
 * anew for each result: a field that differs shows half of the time, and an equal one never. */
static bool find_duplicate(const struct diagnosis_subject *subject,
                           const struct slotted_key *slotted, uint64_t result, uint32_t *differing)
{
    uint32_t bits = 0;
    FOR_EACH_SLOT (slot, slotted->present)
        bits |= (uint32_t)__builtin_parityll(slotted->values[slot] & result) << slot;
    uint32_t earlier = bits;
    const bool found = seen_swap(subject, result, SEEN_RESULT, &earlier);
    *differing = bits ^ earlier;

    _Atomic uint16_t *level = &space_of(subject)->needless.duplicate_level;
    const int now = LOAD(*level);
    STORE(*level, now + ((found ? LEVEL_FULL : 0) - now) / LEVEL_RESULTS);
    return found;
}

static void mark_mattering(struct needless_state *state, uint32_t slots)
{
    ADD_SLOTS(state->mattering, slots);
    STORE(state->withheld, 0);
    STORE(state->withheld_before, 0);
    STORE(state->retries, 0);
}

static unsigned weakest_candidate(struct space *space, uint32_t candidates)
{
    const uint32_t untried = candidates & ~LOAD(space->needless.withheld_before);
    unsigned weakest = __builtin_ctz(untried ? untried : candidates);
    FOR_EACH_SLOT (slot, untried ? untried : candidates)
        if (differences(space, slot) < differences(space, weakest))
            weakest = slot;
    return weakest;
}

static void reject(struct space *space, uint32_t candidates)
{
    struct needless_state *state = &space->needless;
    if (__builtin_popcount(candidates) == 1) {
        mark_mattering(state, candidates);
    } else {
        const unsigned slot = weakest_candidate(space, candidates);
        ADD_SLOTS(state->once_rejected, candidates);
        STORE(state->last_rejected, candidates);
        ADD_SLOTS(state->withheld, slot_bit(slot));
        STORE(state->last_withheld, slot);
    }
    begin_test(state, pick_candidates(space));
}

/* If the other candidates pass, the field that was withheld last had changed the result. If the
 * simulated cache no longer hits, that field was needless too, and another is withheld next. */
static void judge_withheld(struct space *space)
{
    struct needless_state *state = &space->needless;
    const unsigned retries = LOAD(state->retries) % (MOST_PATIENCE_DOUBLINGS + 1);
    if (LOAD(state->right_hits) >= PLAUSIBLE_RIGHT_HITS) {
        mark_mattering(state, slot_bit(LOAD(state->last_withheld)));
    } else if (LOAD(state->age) >= PATIENCE_RESULTS << retries) {
        const uint32_t tried = LOAD(state->withheld_before) | LOAD(state->withheld);
        STORE(state->withheld_before, LOAD(state->candidates) & ~tried ? tried : 0);
        STORE(state->withheld, 0);
        STORE(state->retries, retries + 1);
    } else {
        return;
    }
    review_candidates(space);
}

static void count_change(_Atomic uint16_t *changes, _Atomic uint16_t *last, uint16_t now)
{
    if (LOAD(*last) != now)
        count_up_to(changes, UINT16_MAX);
    STORE(*last, now);
}

static void count_result(struct needless_state *state, int avoidable)
{
    count_up_to(&state->age, UINT16_MAX);
    struct tally tally = LOAD(state->tally);
    tally.results++;
    tally.avoidable += avoidable;
    if (tally.results > HALVE_RESULTS)
        tally = (struct tally){tally.results / 2, tally.avoidable / 2};
    STORE(state->tally, tally);
}

static void test_candidates(const struct diagnosis_subject *subject,
                            const struct slotted_key *slotted,
                            const struct diagnosis_result *result, const uint32_t *differing)
{
    struct space *space = space_of(subject);
    struct needless_state *state = &space->needless;
    const uint32_t candidates = LOAD(state->candidates);
    if (!candidates)
        return;
    const enum simulated simulated =
        simulation_fetch(subject, slotted, candidates, result->value_hash);
    if (simulated == SIMULATED_WRONG_HIT)
        simulation_note_wrong(subject, candidates);
    if (simulated == SIMULATED_WRONG_HIT ||
        (!LOAD(state->age) && simulation_was_wrong(subject, candidates))) {
        reject(space, candidates);
        return;
    }
    const uint32_t wider = candidates | LOAD(state->last_rejected);
    if (wider != candidates && LOAD(state->contrasts) < ENOUGH_CONTRASTS &&
        simulation_fetch(subject, slotted, wider, result->value_hash) == SIMULATED_WRONG_HIT &&
        simulated == SIMULATED_RIGHT_HIT)
        count_up_to(&state->contrasts, UINT16_MAX);

    int avoidable = 0;
    if (simulated == SIMULATED_RIGHT_HIT) {
        avoidable = 1;
        count_up_to(&state->right_hits, UINT16_MAX);
        count_change(&state->result_changes, &state->last_result, result->value_hash);
    } else if (simulated == SIMULATED_MISS && differing && LOAD(state->age) < CATCH_UP_RESULTS) {
        /* The key that first gave this result may be older than the test. If it differs only in
         * the candidates, this counts 1. Otherwise it counts 1 or -1 at random, which cancel. */
        avoidable = __builtin_parity(*differing & ~candidates) ? -1 : 1;
    }
    count_result(state, avoidable);
    count_change(&state->candidate_changes, &state->last_candidate_values,
                 fields_hash(slotted, candidates));
    if (LOAD(state->withheld))
        judge_withheld(space);
}

/* Fields that matter are looked for at a namespace's start, and then for a part of each period. */
static void probe(const struct diagnosis_subject *subject, const struct slotted_key *slotted,
                  uint64_t result, uint32_t serial)
{
    struct needless_state *state = &space_of(subject)->needless;
    uint32_t mattering = 0;
    if (serial < FULL_PROBE_RESULTS)
        mattering = simulation_probe_all(subject, slotted, result);
    if (serial % PERIOD_RESULTS < PROBE_RESULTS) {
        const bool is_plausible = LOAD(state->right_hits) >= PLAUSIBLE_RIGHT_HITS;
        mattering |= simulation_probe_one(
            subject, slotted, result, ~(LOAD(state->mattering) | mattering),
            is_plausible ? LOAD(state->candidates) : 0, serial / PROBE_TURN_RESULTS);
    }
    if (mattering)
        ADD_SLOTS(state->mattering, mattering);
}

void needless_note_result(const struct diagnosis_subject *subject,
                          const struct slotted_key *slotted, const struct diagnosis_result *result,
                          uint32_t serial)
{
    struct space *space = space_of(subject);
    struct diagnosis_result mixed = *result;
    mixed.value_hash = mix(result->value_hash, result->size + 1);
    if (result->origin)
        mixed.value_hash += result->origin->inputs_hash + result->origin->outputs_hash;
    STORE(space->needless.last_was_large, result->size >= LARGE_RESULT_BYTES);
    if (LOAD(space->needless.candidates) & (~fields_changing(space) | needless_mattering(space)))
        review_candidates(space);

    uint32_t differing;
    const bool duplicate = find_duplicate(subject, slotted, mixed.value_hash, &differing);
    if (differing)
        count_differences(space, differing);
    test_candidates(subject, slotted, &mixed, duplicate ? &differing : NULL);
    probe(subject, slotted, mixed.value_hash, serial);
}

void needless_forget(struct space *space, uint32_t slots)
{
    struct needless_state *state = &space->needless;
    REMOVE_SLOTS(state->last_rejected, slots);
    REMOVE_SLOTS(state->once_rejected, slots);
    REMOVE_SLOTS(state->mattering, slots);
    if (LOAD(state->candidates) & slots)
        begin_test(state, 0);
}

struct needless_outcome needless_outcome(struct space *space)
{
    struct needless_state *state = &space->needless;
    const uint32_t candidates = LOAD(state->candidates);
    const uint32_t once_rejected = candidates & LOAD(state->once_rejected);
    const unsigned enough = once_rejected ? ENOUGH_IF_ONCE_REJECTED : ENOUGH_RIGHT_HITS;
    const bool is_contrasted = !once_rejected || (!(once_rejected & ~LOAD(state->last_rejected)) &&
                                                  LOAD(state->contrasts) >= ENOUGH_CONTRASTS);
    const struct tally tally = LOAD(state->tally);
    const unsigned right_hits = LOAD(state->right_hits);
    if (right_hits < PLAUSIBLE_RIGHT_HITS || tally.avoidable <= 0 ||
        (candidates & (~fields_changing(space) | needless_mattering(space))))
        return (struct needless_outcome){0};
    return (struct needless_outcome){
        .candidates = candidates,
        .proven = is_contrasted && right_hits >= enough && tally.results >= ENOUGH_RESULTS &&
                  LOAD(state->candidate_changes) >= ENOUGH_CANDIDATE_CHANGES,
        .results = tally.results,
        .avoidable = tally.avoidable < tally.results ? tally.avoidable : tally.results,
        .one_result = LOAD(state->result_changes) < ENOUGH_RESULT_CHANGES,
        .large = LOAD(state->last_was_large),
    };
}

uint32_t needless_mattering(struct space *space)
{
    return LOAD(space->needless.mattering);
}

double needless_duplicate_share(struct space *space)
{
    const double level = (double)LOAD(space->needless.duplicate_level) / LEVEL_FULL;
    return level < 1 ? level : 1;
}

uint32_t needless_differing(struct space *space)
{
    return often_differing(space, fields_changing(space), 0);
}
