/* An entry of a simulated cache is a word in the table of seen hashes. Its note has 16 bits of the
 * result and 8 bits of the dropped fields' values. */
#include "diagnosis/simulation.h"

#include "diagnosis/seen.h"

enum { MOST_FIELDS_PROBED_TOGETHER = 4 };

enum simulated simulation_fetch(const struct diagnosis_subject *subject,
                                const struct slotted_key *slotted, uint32_t dropped,
                                uint64_t result)
{
    const uint32_t note = (uint32_t)(uint16_t)result << 8 | (uint8_t)fields_hash(slotted, dropped);
    uint32_t earlier = note;
    if (!seen_swap(subject, fields_hash(slotted, ~dropped) + dropped, SEEN_SIMULATED_ENTRY,
                   &earlier))
        return SIMULATED_MISS;
    /* One key in 256 looks like the earlier one, and that must not hide another result. */
    if (earlier == note || ((uint8_t)earlier == (uint8_t)note && !slotted->is_new))
        return SIMULATED_SAME_KEY;
    return earlier >> 8 == note >> 8 ? SIMULATED_RIGHT_HIT : SIMULATED_WRONG_HIT;
}

void simulation_note_wrong(const struct diagnosis_subject *subject, uint32_t dropped)
{
    seen_swap(subject, dropped, SEEN_WRONG_SET, &(uint32_t){true});
}

bool simulation_was_wrong(const struct diagnosis_subject *subject, uint32_t dropped)
{
    /* The table can only swap, so a mark that is found is put back. */
    uint32_t was_wrong = false;
    if (seen_swap(subject, dropped, SEEN_WRONG_SET, &was_wrong) && was_wrong)
        simulation_note_wrong(subject, dropped);
    return was_wrong;
}

uint32_t simulation_probe_one(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, uint64_t result, uint32_t open,
                              uint32_t needless, uint32_t turn)
{
    unsigned varying[DIAGNOSIS_FIELDS];
    unsigned count = 0;
    FOR_EACH_SLOT (slot, slotted->present & open & ~needless)
        if (fields_distinct(space_of(subject), slot) > 1)
            varying[count++] = slot;
    if (!count)
        return 0;
    const uint32_t chosen = slot_bit(varying[turn % count]);
    return simulation_fetch(subject, slotted, needless | chosen, result) == SIMULATED_WRONG_HIT
               ? chosen
               : 0;
}

uint32_t simulation_probe_all(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, uint64_t result)
{
    uint32_t open = 0, mattering = 0;
    FOR_EACH_SLOT (slot, slotted->present)
        if (slotted->count < MOST_FIELDS_PROBED_TOGETHER ||
            fields_distinct(space_of(subject), slot) > 1)
            open |= slot_bit(slot);
    if (__builtin_popcount(open) > MOST_FIELDS_PROBED_TOGETHER)
        return 0;
    for (uint32_t set = open; set; set = (set - 1) & open) {
        if (simulation_fetch(subject, slotted, set, result) != SIMULATED_WRONG_HIT)
            continue;
        if (__builtin_popcount(set) == 1)
            mattering |= set;
        else
            simulation_note_wrong(subject, set);
    }
    return mattering;
}
