/* Puts fields on trial for being needless.
 *
 * Suspicion: when a result was seen before, the fields in which the two keys differ are suspects.
 * That alone would blame the argument of "is it even?", so it proves nothing.
 *
 * Trial: a cache of the keys without the suspects is simulated. A hit in it with the same result
 * confirms them, and the share of such hits is what dropping them would gain. A hit with another
 * result refutes them. They are then set aside one by one until the rest stand.
 *
 * A field that seldom matters can stand for long. So suspects that were once refuted are proven
 * only when the refuted set keeps failing on the very keys that confirm them. */
#include "diagnosis/trial.h"

#include "diagnosis/sightings.h"

enum {
    REVIEW_COMPARISONS = 16,
    HALVE_COMPARISONS = 192,
    JOIN_ONE_IN = 4, /* a suspect's differences, against the likeliest suspect's */
    STAY_ONE_IN = 16,

    STANDING_CONFIRMATIONS = 16,
    ENOUGH_CONFIRMATIONS = 64,
    ENOUGH_IF_DOUBTED = 128,
    ENOUGH_CONTRASTS = 8,
    ENOUGH_RESULTS = 256,
    ENOUGH_RESULT_CHANGES = 4,
    ENOUGH_SUSPECT_CHANGES = 6, /* a release that changed no result is not needless */
    LARGE_RESULT_BYTES = 128,

    PATIENCE_RESULTS = 128,
    MOST_PATIENCE_DOUBLINGS = 4,
    CATCH_UP_RESULTS = 1024,
    HALVE_RESULTS = 2048,

    PERIOD_RESULTS = 16384,
    SURVEY_RESULTS = 1024,     /* at the start of a period */
    FULL_SURVEY_RESULTS = 128, /* at a namespace's start, before any trial could see them */
    FULL_SURVEY_FIELDS = 4,
    SURVEY_TURN_RESULTS = 32,

    LEVEL_FULL = 1 << 15,
    LEVEL_RESULTS = 256,
};

enum replay {
    REPLAY_MISS,
    REPLAY_SAME_KEY,
    REPLAY_SAME_RESULT,
    REPLAY_OTHER_RESULT,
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

static uint32_t pick_suspects(struct space *space)
{
    struct trial_state *trial = &space->trial;
    const uint32_t open = fields_changing(space) & ~LOAD(trial->influential);
    unsigned most = 0;
    FOR_EACH_SLOT (slot, open)
        most = differences(space, slot) > most ? differences(space, slot) : most;

    uint32_t suspects = 0;
    FOR_EACH_SLOT (slot, most ? open : 0) {
        const unsigned one_in = LOAD(trial->suspects) & slot_bit(slot) ? STAY_ONE_IN : JOIN_ONE_IN;
        if (differences(space, slot) * one_in >= most)
            suspects |= slot_bit(slot);
    }
    if (!(suspects & ~LOAD(trial->set_aside)))
        STORE(trial->set_aside, 0);
    return suspects & ~LOAD(trial->set_aside);
}

static void begin_trial(struct trial_state *trial, uint32_t suspects)
{
    STORE(trial->confirmations, 0);
    STORE(trial->contrasts, 0);
    STORE(trial->age, 0);
    STORE(trial->result_changes, 0);
    STORE(trial->suspect_changes, 0);
    STORE(trial->tally, (struct tally){0});
    STORE(trial->suspects, suspects);
}

static void review_suspects(struct space *space)
{
    const uint32_t suspects = pick_suspects(space);
    if (suspects != LOAD(space->trial.suspects))
        begin_trial(&space->trial, suspects);
}

static void count_differences(struct space *space, uint32_t differing)
{
    struct field_slot *slots = space->fields.slots;
    FOR_EACH_SLOT (slot, differing)
        if (differences(space, slot) < UINT8_MAX)
            STORE(slots[slot].differences, differences(space, slot) + 1);

    unsigned comparisons = LOAD(space->trial.comparisons) + 1U;
    if (comparisons >= HALVE_COMPARISONS) {
        comparisons = HALVE_COMPARISONS / 2;
        FOR_EACH_SLOT (slot, UINT32_MAX)
            STORE(slots[slot].differences, differences(space, slot) / 2);
    }
    STORE(space->trial.comparisons, comparisons);
    if (comparisons % REVIEW_COMPARISONS == 0)
        review_suspects(space);
}

/* Compares the key with the last one that gave this result, by one bit a field. The bit is drawn
 * anew for each result: a field that differs shows half of the time, and an equal one never. */
static bool find_duplicate(const struct diagnosis_subject *subject, const struct shape *shape,
                           uint64_t result, uint32_t *differing)
{
    uint32_t bits = 0;
    FOR_EACH_SLOT (slot, shape->present)
        bits |= (uint32_t)__builtin_parityll(shape->values[slot] & result) << slot;
    uint32_t earlier = bits;
    const bool found = sightings_swap(subject, result, 32, &earlier);
    *differing = bits ^ earlier;

    _Atomic uint16_t *level = &space_of(subject)->trial.duplicate_level;
    const int now = LOAD(*level);
    STORE(*level, now + ((found ? LEVEL_FULL : 0) - now) / LEVEL_RESULTS);
    return found;
}

static uint64_t hash_of(const struct shape *shape, uint32_t slots)
{
    uint64_t hash = 0;
    FOR_EACH_SLOT (slot, shape->present & slots)
        hash += shape->values[slot];
    return hash;
}

/* Looks the key up in the simulated cache that leaves `dropped` out, and stores it there. */
static enum replay replay_without(const struct diagnosis_subject *subject,
                                  const struct shape *shape, uint32_t dropped, uint64_t result)
{
    const uint32_t note = (uint32_t)(uint16_t)result << 8 | (uint8_t)hash_of(shape, dropped);
    uint32_t earlier = note;
    if (!sightings_swap(subject, hash_of(shape, ~dropped) + dropped, 24, &earlier))
        return REPLAY_MISS;
    /* One key in 256 looks like the earlier one, and that must not hide another result. */
    if (earlier == note || ((uint8_t)earlier == (uint8_t)note && !shape->is_new))
        return REPLAY_SAME_KEY;
    return earlier >> 8 == note >> 8 ? REPLAY_SAME_RESULT : REPLAY_OTHER_RESULT;
}

/* Whether leaving these fields out was seen to fail. `fails` says that it has now. */
static bool has_failed(const struct diagnosis_subject *subject, uint32_t dropped, bool fails)
{
    enum { NOTE_BITS = 2 }; /* a size that no other sighting has */
    uint32_t note = fails;
    if (!sightings_swap(subject, dropped, NOTE_BITS, &note) || !note)
        return fails;
    return sightings_swap(subject, dropped, NOTE_BITS, &note);
}

static void acquit(struct trial_state *trial, uint32_t slots)
{
    ADD_SLOTS(trial->influential, slots);
    STORE(trial->set_aside, 0);
    STORE(trial->kept, 0);
    STORE(trial->vain_trials, 0);
}

static unsigned weakest_suspect(struct space *space, uint32_t suspects)
{
    const uint32_t untried = suspects & ~LOAD(space->trial.kept);
    unsigned weakest = __builtin_ctz(untried ? untried : suspects);
    FOR_EACH_SLOT (slot, untried ? untried : suspects)
        if (differences(space, slot) < differences(space, weakest))
            weakest = slot;
    return weakest;
}

static void refute(struct space *space, uint32_t suspects)
{
    struct trial_state *trial = &space->trial;
    if (__builtin_popcount(suspects) == 1) {
        acquit(trial, suspects);
    } else {
        const unsigned slot = weakest_suspect(space, suspects);
        ADD_SLOTS(trial->doubted, suspects);
        STORE(trial->refuted, suspects);
        ADD_SLOTS(trial->set_aside, slot_bit(slot));
        STORE(trial->last_set_aside, slot);
    }
    begin_trial(trial, pick_suspects(space));
}

/* If the suspects stand, the field that was set aside last had changed the result. If the
 * simulated cache no longer hits, a needless field was set aside. */
static void settle_set_aside(struct space *space)
{
    struct trial_state *trial = &space->trial;
    const unsigned vain = LOAD(trial->vain_trials) % (MOST_PATIENCE_DOUBLINGS + 1);
    if (LOAD(trial->confirmations) >= STANDING_CONFIRMATIONS) {
        acquit(trial, slot_bit(LOAD(trial->last_set_aside)));
    } else if (LOAD(trial->age) >= PATIENCE_RESULTS << vain) {
        const uint32_t kept = LOAD(trial->kept) | LOAD(trial->set_aside);
        STORE(trial->kept, LOAD(trial->suspects) & ~kept ? kept : 0);
        STORE(trial->set_aside, 0);
        STORE(trial->vain_trials, vain + 1);
    } else {
        return;
    }
    review_suspects(space);
}

static void count_change(_Atomic uint16_t *changes, _Atomic uint16_t *last, uint16_t now)
{
    if (LOAD(*last) != now)
        count_up_to(changes, UINT16_MAX);
    STORE(*last, now);
}

static void count_result(struct trial_state *trial, int avoidable)
{
    count_up_to(&trial->age, UINT16_MAX);
    struct tally tally = LOAD(trial->tally);
    tally.results++;
    tally.avoidable += avoidable;
    if (tally.results > HALVE_RESULTS)
        tally = (struct tally){tally.results / 2, tally.avoidable / 2};
    STORE(trial->tally, tally);
}

static void try_suspects(const struct diagnosis_subject *subject, const struct shape *shape,
                         const struct diagnosis_result *result, const uint32_t *differing)
{
    struct space *space = space_of(subject);
    struct trial_state *trial = &space->trial;
    const uint32_t suspects = LOAD(trial->suspects);
    if (!suspects)
        return;
    const enum replay replay = replay_without(subject, shape, suspects, result->value_hash);
    const bool fails = replay == REPLAY_OTHER_RESULT;
    if ((fails || !LOAD(trial->age)) && has_failed(subject, suspects, fails)) {
        refute(space, suspects);
        return;
    }
    const uint32_t wider = suspects | LOAD(trial->refuted);
    if (wider != suspects && LOAD(trial->contrasts) < ENOUGH_CONTRASTS &&
        replay_without(subject, shape, wider, result->value_hash) == REPLAY_OTHER_RESULT &&
        replay == REPLAY_SAME_RESULT)
        count_up_to(&trial->contrasts, UINT16_MAX);

    int avoidable = 0;
    if (replay == REPLAY_SAME_RESULT) {
        avoidable = 1;
        count_up_to(&trial->confirmations, UINT16_MAX);
        count_change(&trial->result_changes, &trial->last_result, result->value_hash);
    } else if (replay == REPLAY_MISS && differing && LOAD(trial->age) < CATCH_UP_RESULTS) {
        /* The twin may be older than the trial. If it also differs outside the suspects, the
         * parity is a coin's toss, so such twins cancel out. */
        avoidable = __builtin_parity(*differing & ~suspects) ? -1 : 1;
    }
    count_result(trial, avoidable);
    count_change(&trial->suspect_changes, &trial->last_suspect_values, hash_of(shape, suspects));
    if (LOAD(trial->set_aside))
        settle_set_aside(space);
}

/* Takes the other fields in turn, to see whether they change the result. */
static void survey(const struct diagnosis_subject *subject, const struct shape *shape,
                   uint64_t result, uint32_t turn)
{
    struct space *space = space_of(subject);
    struct trial_state *trial = &space->trial;
    const uint32_t ignored =
        LOAD(trial->confirmations) >= STANDING_CONFIRMATIONS ? LOAD(trial->suspects) : 0;
    unsigned open[DIAGNOSIS_FIELDS];
    unsigned count = 0;
    FOR_EACH_SLOT (slot, shape->present & ~ignored & ~trial_influential(space))
        if (fields_distinct(space, slot) > 1)
            open[count++] = slot;
    if (!count)
        return;
    const uint32_t chosen = slot_bit(open[turn % count]);
    if (replay_without(subject, shape, ignored | chosen, result) == REPLAY_OTHER_RESULT)
        ADD_SLOTS(trial->influential, chosen);
}

/* Tries every set of the fields that vary, if they are few. */
static void survey_all(const struct diagnosis_subject *subject, const struct shape *shape,
                       uint64_t result)
{
    struct space *space = space_of(subject);
    uint32_t open = 0;
    FOR_EACH_SLOT (slot, shape->present)
        if (shape->count < FULL_SURVEY_FIELDS || fields_distinct(space, slot) > 1)
            open |= slot_bit(slot);
    if (__builtin_popcount(open) > FULL_SURVEY_FIELDS)
        return;
    for (uint32_t set = open; set; set = (set - 1) & open) {
        if (replay_without(subject, shape, set, result) != REPLAY_OTHER_RESULT)
            continue;
        if (__builtin_popcount(set) == 1)
            ADD_SLOTS(space->trial.influential, set);
        else
            has_failed(subject, set, true);
    }
}

void trial_note_result(const struct diagnosis_subject *subject, const struct shape *shape,
                       const struct diagnosis_result *result, uint32_t serial)
{
    struct space *space = space_of(subject);
    struct diagnosis_result mixed = *result;
    mixed.value_hash = mix(result->value_hash, result->size + 1);
    if (result->origin)
        mixed.value_hash += result->origin->inputs_hash + result->origin->outputs_hash;
    STORE(space->trial.last_was_large, result->size >= LARGE_RESULT_BYTES);
    if (LOAD(space->trial.suspects) & (~fields_changing(space) | trial_influential(space)))
        review_suspects(space);

    uint32_t differing;
    const bool duplicate = find_duplicate(subject, shape, mixed.value_hash, &differing);
    if (differing)
        count_differences(space, differing);
    try_suspects(subject, shape, &mixed, duplicate ? &differing : NULL);
    if (serial < FULL_SURVEY_RESULTS)
        survey_all(subject, shape, mixed.value_hash);
    if (serial % PERIOD_RESULTS < SURVEY_RESULTS)
        survey(subject, shape, mixed.value_hash, serial / SURVEY_TURN_RESULTS);
}

void trial_forget(struct space *space, uint32_t slots)
{
    struct trial_state *trial = &space->trial;
    REMOVE_SLOTS(trial->refuted, slots);
    REMOVE_SLOTS(trial->doubted, slots);
    REMOVE_SLOTS(trial->influential, slots);
    if (LOAD(trial->suspects) & slots)
        begin_trial(trial, 0);
}

struct trial_outcome trial_outcome(struct space *space)
{
    struct trial_state *trial = &space->trial;
    const uint32_t suspects = LOAD(trial->suspects);
    const uint32_t doubted = suspects & LOAD(trial->doubted);
    const unsigned enough = doubted ? ENOUGH_IF_DOUBTED : ENOUGH_CONFIRMATIONS;
    const bool cleared = !doubted || (!(doubted & ~LOAD(trial->refuted)) &&
                                      LOAD(trial->contrasts) >= ENOUGH_CONTRASTS);
    const struct tally tally = LOAD(trial->tally);
    const unsigned confirmations = LOAD(trial->confirmations);
    if (confirmations < STANDING_CONFIRMATIONS || tally.avoidable <= 0 ||
        (suspects & (~fields_changing(space) | trial_influential(space))))
        return (struct trial_outcome){0};
    return (struct trial_outcome){
        .suspects = suspects,
        .proven = cleared && confirmations >= enough && tally.results >= ENOUGH_RESULTS &&
                  LOAD(trial->suspect_changes) >= ENOUGH_SUSPECT_CHANGES,
        .results = tally.results,
        .avoidable = tally.avoidable < tally.results ? tally.avoidable : tally.results,
        .one_result = LOAD(trial->result_changes) < ENOUGH_RESULT_CHANGES,
        .large = LOAD(trial->last_was_large),
    };
}

uint32_t trial_influential(struct space *space)
{
    return LOAD(space->trial.influential);
}

double trial_duplicate_share(struct space *space)
{
    const double level = (double)LOAD(space->trial.duplicate_level) / LEVEL_FULL;
    return level < 1 ? level : 1;
}

uint32_t trial_differing(struct space *space)
{
    unsigned most = 0;
    FOR_EACH_SLOT (slot, fields_changing(space))
        most = differences(space, slot) > most ? differences(space, slot) : most;
    uint32_t differing = 0;
    FOR_EACH_SLOT (slot, most ? fields_changing(space) : 0)
        if (differences(space, slot) * JOIN_ONE_IN >= most)
            differing |= slot_bit(slot);
    return differing;
}
