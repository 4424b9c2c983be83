/* Hands each miss and result to the parts that learn from it. A pooled namespace mixes unrelated
 * keys, so only its counters are followed. */
#include "diagnosis/diagnosis.h"

#include "diagnosis/fields.h"
#include "diagnosis/history.h"
#include "diagnosis/needless.h"
#include "diagnosis/reruns.h"
#include "diagnosis/traffic.h"

void diagnosis_note_miss(const struct diagnosis_subject *subject, const sekali_key *key)
{
    struct space *space = space_of(subject);
    const uint32_t serial = INCREASE(space->misses, 1);
    const bool checked = traffic_check(subject, serial);
    if (subject->pooled)
        return;

    struct slotted_key slotted;
    const bool known = fields_match(space, key, &slotted);
    const uint32_t recycled = fields_admit(space, &slotted);
    if (recycled) {
        history_forget(space, recycled);
        needless_forget(space, recycled);
    }
    const uint32_t newly_varying = fields_note_miss(subject, &slotted, serial);
    if (checked || !known || newly_varying & slotted.parts)
        fields_keep_names(subject, &slotted);
    history_add(space, &slotted);
}

void diagnosis_note_result(const struct diagnosis_subject *subject, const sekali_key *key,
                           const struct diagnosis_result *result)
{
    struct space *space = space_of(subject);
    const uint32_t serial = INCREASE(space->results, 1);
    traffic_check(subject, serial);
    /* It may be a verification, whose mismatch is counted after this call. */
    if (result->cause == SEKALI_CAUSE_OTHER)
        traffic_make_check_due(subject);
    if (subject->pooled)
        return;
    if (result->origin)
        reruns_note(subject, result);
    /* A key that was seen before would have missed without any of its fields too. */
    if (result->cause != SEKALI_CAUSE_UNIQUE && result->cause != SEKALI_CAUSE_NONE)
        return;
    struct slotted_key slotted;
    const bool known = fields_match(space, key, &slotted);
    if (!known && !LOAD(space->misses))
        fields_admit(space, &slotted);
    if (result->cause == SEKALI_CAUSE_NONE)
        fields_note_put(space, &slotted);
    slotted.is_new = result->cause == SEKALI_CAUSE_UNIQUE;
    if (known)
        needless_note_result(subject, &slotted, result, serial);
}

bool diagnosis_explain(const struct diagnosis_subject *subject, const sekali_key *key,
                       struct diagnosis_reason *reason)
{
    if (subject->pooled)
        return false;
    struct slotted_key slotted;
    fields_match(space_of(subject), key, &slotted);
    return history_explain(subject, &slotted, reason);
}

void diagnosis_note_too_large(const struct diagnosis_subject *subject, uint64_t size)
{
    STORE(space_of(subject)->refused_bytes, (float)size);
    traffic_follow_limit(subject);
}

void diagnosis_reset(const struct diagnosis_subject *subject)
{
    struct space *space = space_of(subject);
    const uint32_t generation = LOAD(space->generation);
    _Atomic unsigned char *bytes = (_Atomic unsigned char *)space;
    for (size_t i = 0; i < sizeof *space; i++)
        STORE(bytes[i], 0);
    STORE(space->generation, generation + 1);
}
