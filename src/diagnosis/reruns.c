/* A rerun is a costly miss that gives a result which was stored before. This counts the reruns in a
 * row for which the same names had changed. Files that the computation wrote are part of its
 * result, and one that read other files is other work, whatever it printed. */
#include "diagnosis/reruns.h"

#include "diagnosis/fields.h"
#include "diagnosis/name_kinds.h"
#include "diagnosis/names.h"
#include "diagnosis/needless.h"
#include "diagnosis/reason.h"
#include "diagnosis/seen.h"

#include <time.h>

enum {
    ENOUGH_RERUNS = 4,
    MOST_HITS_A_RERUN = 4,
    JOB_INTERVAL_SECONDS = 60, /* results that are this far apart count as costly */
};

static bool name_mattered(struct space *space, uint32_t id)
{
    const uint64_t bits = reason_filter_bits(id);
    FOR_EACH_SLOT (slot, needless_mattering(space))
        if (LOAD(space->fields.slots[slot].name) == id)
            return true;
    return (LOAD(space->reruns.mattered) & bits) == bits;
}

static uint32_t id_at(const struct diagnosis_reason *reason, size_t i)
{
    return i < reason->count ? names_id(reason->changed[i], strlen(reason->changed[i])) : 0;
}

/* A miss names only the first found input that changed, so all of those share one verdict. */
static bool has_mattered(struct space *space, bool is_found, uint32_t id)
{
    return (is_found && LOAD(space->reruns.found_mattered)) || name_mattered(space, id);
}

static void count_rerun(const struct diagnosis_subject *subject,
                        const struct diagnosis_origin *origin)
{
    struct rerun_state *state = &space_of(subject)->reruns;
    const struct diagnosis_reason *reason = origin->reason;
    for (size_t i = 0; i < DIAGNOSIS_REASON_NAMES; i++) {
        if (LOAD(state->names[i]) != id_at(reason, i))
            STORE(state->length, 0);
        STORE(state->names[i], id_at(reason, i));
        if (i < reason->count)
            names_keep(block_of(subject), reason->changed[i], strlen(reason->changed[i]), true);
    }
    if (!LOAD(state->length)) {
        uint64_t counters[SEKALI_COUNTER_COUNT];
        subject->read_counters(subject, counters);
        STORE(state->hits_at_start, (uint32_t)counters[SEKALI_HITS]);
        STORE(state->seconds, 0);
    }
    STORE(state->is_found, reason->is_found);
    STORE(state->seconds, LOAD(state->seconds) + (float)origin->seconds);
    INCREASE(state->length, 1);
}

static bool was_seen(const struct diagnosis_subject *subject, uint64_t hash)
{
    return seen_swap(subject, hash, SEEN_COSTLY_RESULT, &(uint32_t){0});
}

void reruns_note(const struct diagnosis_subject *subject, const struct diagnosis_result *result)
{
    struct space *space = space_of(subject);
    struct rerun_state *state = &space->reruns;
    const struct diagnosis_origin *origin = result->origin;
    const struct diagnosis_reason *reason = origin->reason;
    const uint64_t hash = mix(result->value_hash + origin->outputs_hash, result->size);
    const uint32_t now = (uint32_t)time(NULL), last_at = LOAD(state->last_at_seconds);
    const bool is_job = origin->is_command || now - last_at >= JOB_INTERVAL_SECONDS ||
                        origin->seconds >= JOB_INTERVAL_SECONDS;
    const bool is_costly = is_job || origin->seconds >= COSTLY_SECONDS;

    const bool as_last = LOAD(state->last_result) == (uint32_t)hash;
    const bool same_result = (is_costly && was_seen(subject, hash)) || as_last;
    const bool same_work = (is_costly && was_seen(subject, mix(hash, origin->inputs_hash + 1))) ||
                           (as_last && LOAD(state->last_inputs) == (uint32_t)origin->inputs_hash);
    if (!same_result && last_at) {
        STORE(state->has_varied, true);
        ADD_SLOTS(state->mattered, reason->involved);
        if (reason->is_found)
            STORE(state->found_mattered, true);
    }
    bool is_rerun = is_costly && reason->count && (reason->is_found ? same_result : same_work);
    /* The argument of a function with few results also gives bytes that were seen before. */
    for (size_t i = 0; is_rerun && i < reason->count; i++)
        is_rerun =
            !name_is_code(reason->changed[i]) &&
            ((is_job && as_last) || !has_mattered(space, reason->is_found, id_at(reason, i)));
    if (is_rerun)
        count_rerun(subject, origin);
    else
        STORE(state->length, 0);
    STORE(state->last_result, (uint32_t)hash);
    STORE(state->last_inputs, (uint32_t)origin->inputs_hash);
    STORE(state->last_at_seconds, now);
    STORE(state->is_command, origin->is_command);
    STORE(state->may_be_empty, !is_job && !reason->is_found && result->size < LARGE_RESULT_BYTES);
    STORE(state->used_inputs, origin->inputs_hash != 0);
}

/* Whether a computation would still have anything to depend on, without `count` of its fields. */
static bool leaves_an_input(const struct diagnosis_subject *subject, size_t count)
{
    struct space *space = space_of(subject);
    size_t fields = 0;
    FOR_EACH_SLOT (slot, fields_present(space)) {
        char name[DIAGNOSIS_NAME_SIZE];
        names_read(block_of(subject), LOAD(space->fields.slots[slot].name), name);
        fields += !name_is_code(name) || LOAD(space->fields.parts) & slot_bit(slot);
    }
    return fields > count || LOAD(space->reruns.used_inputs);
}

static enum reruns_verdict judge(const struct diagnosis_subject *subject,
                                 const struct reruns *reruns)
{
    struct space *space = space_of(subject);
    for (size_t i = 0; i < reruns->count; i++)
        if (has_mattered(space, reruns->is_found, LOAD(space->reruns.names[i])))
            return RERUNS_MATTERED;
    for (size_t i = 0; i < reruns->count; i++)
        if (name_is_data(reruns->names[i]))
            return RERUNS_OF_DATA;
    if (!LOAD(space->reruns.may_be_empty) || LOAD(space->reruns.has_varied))
        return RERUNS_NEEDLESS;
    return leaves_an_input(subject, reruns->count) ? RERUNS_MAY_BE_EMPTY : RERUNS_TOO_FEW;
}

void reruns_read(const struct diagnosis_subject *subject, uint64_t hits, struct reruns *reruns)
{
    struct rerun_state *state = &space_of(subject)->reruns;
    const uint32_t length = LOAD(state->length);
    *reruns = (struct reruns){
        .length = length, .seconds = LOAD(state->seconds), .is_found = LOAD(state->is_found)};
    if (length < ENOUGH_RERUNS || !LOAD(state->names[0]) ||
        (uint32_t)hits - LOAD(state->hits_at_start) > (uint64_t)length * MOST_HITS_A_RERUN)
        return;
    for (uint32_t id;
         reruns->count < DIAGNOSIS_REASON_NAMES && (id = LOAD(state->names[reruns->count]));)
        names_read(block_of(subject), id, reruns->names[reruns->count++]);
    reruns->verdict = judge(subject, reruns);
}
