/* A ring of recent keys for each namespace, so that a busy one cannot flush a quiet one's.
 *
 * A key is kept as 16 bits of each value's hash, then the mask of its slots. The ring is read
 * backwards, and a mask of zero ends it. */
#include "diagnosis/history.h"

#include "diagnosis/names.h"
#include "diagnosis/reason.h"

enum {
    MASK_CELLS = 2,
};

struct past_key {
    unsigned start; /* cell numbers run on past the ring's end */
    unsigned end;
    uint32_t present;
};

struct difference {
    uint32_t changed;
    uint32_t added;
    uint32_t gone;
};

static _Atomic uint16_t *cell(struct history_state *history, unsigned number)
{
    return &history->cells[number % HISTORY_CELLS];
}

static void write_mask(struct history_state *history, unsigned end, uint32_t present)
{
    STORE(*cell(history, end - 2), (uint16_t)present);
    STORE(*cell(history, end - 1), (uint16_t)(present >> 16));
}

void history_add(struct space *space, const struct slotted_key *slotted)
{
    struct history_state *history = &space->history;
    unsigned next = LOAD(history->end) % HISTORY_CELLS;
    FOR_EACH_SLOT (slot, slotted->present)
        STORE(*cell(history, next++), (uint16_t)slotted->values[slot]);
    write_mask(history, next + MASK_CELLS, slotted->present);
    STORE(history->end, next + MASK_CELLS);
}

/* Fills `keys`, newest first, and returns how many. */
static size_t list_keys(struct history_state *history, struct past_key keys[HISTORY_CELLS])
{
    const unsigned oldest = LOAD(history->end) % HISTORY_CELLS;
    size_t count = 0;
    for (unsigned end = oldest + HISTORY_CELLS; end - oldest > MASK_CELLS;) {
        const uint32_t present =
            (uint32_t)LOAD(*cell(history, end - 1)) << 16 | LOAD(*cell(history, end - 2));
        const unsigned cells = __builtin_popcount(present) + MASK_CELLS;
        if (!present || cells > end - oldest)
            break;
        keys[count++] = (struct past_key){end - cells, end, present};
        end -= cells;
    }
    return count;
}

void history_forget(struct space *space, uint32_t slots)
{
    struct past_key keys[HISTORY_CELLS];
    const size_t count = list_keys(&space->history, keys);
    for (size_t i = 0; i < count; i++)
        if (keys[i].present & slots)
            write_mask(&space->history, keys[i].end, 0);
}

static struct difference compare(struct history_state *history, const struct past_key *past,
                                 const struct slotted_key *slotted)
{
    struct difference difference = {.added = slotted->present & ~past->present,
                                    .gone = past->present & ~slotted->present};
    unsigned next = past->start;
    FOR_EACH_SLOT (slot, past->present) {
        const uint16_t value = LOAD(*cell(history, next++));
        if ((slotted->present & slot_bit(slot)) && value != (uint16_t)slotted->values[slot])
            difference.changed |= slot_bit(slot);
    }
    return difference;
}

static int distance(struct difference difference)
{
    return __builtin_popcount(difference.changed | difference.added | difference.gone);
}

/* The key's own names for the fields in `slots`, and for those without a slot if `are_new`. A part
 * that is new goes unnamed, since its name may be a value. */
static size_t key_names(const struct diagnosis_subject *subject, const struct slotted_key *slotted,
                        uint32_t slots, bool are_new,
                        char names[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE])
{
    size_t count = 0;
    bool has_rare_items = false;
    for (size_t i = 0; i < (are_new ? slotted->first_part : slotted->count); i++) {
        if (slotted->slots[i] < DIAGNOSIS_FIELDS ? !(slots & slot_bit(slotted->slots[i]))
                                                 : !are_new)
            continue;
        if (fields_name_may_be_value(subject, slotted, i))
            has_rare_items = true;
        else
            names_shorten(slotted->fields[i].name, slotted->fields[i].name_size, names[count++]);
    }
    if (has_rare_items)
        memcpy(names[count++], FIELDS_RARE_ITEMS, sizeof FIELDS_RARE_ITEMS);
    return count;
}

bool history_explain(const struct diagnosis_subject *subject, const struct slotted_key *slotted,
                     struct diagnosis_reason *reason)
{
    struct space *space = space_of(subject);
    struct history_state *history = &space->history;
    struct past_key keys[HISTORY_CELLS];
    const size_t count = list_keys(history, keys);
    if (!count)
        return false;
    /* Of keys that are equally near, the oldest shows why an earlier result no longer serves. */
    struct difference nearest = compare(history, &keys[0], slotted);
    for (size_t i = 1; i < count; i++) {
        const struct difference other = compare(history, &keys[i], slotted);
        if (distance(other) <= distance(nearest))
            nearest = other;
    }

    char names[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE];
    reason_set(reason, "");
    reason_add(reason, CHANGED, names, key_names(subject, slotted, nearest.changed, false, names));
    reason_add(reason, ADDED, names, key_names(subject, slotted, nearest.added, true, names));
    /* A field that seems gone may be among the folded ones. */
    size_t gone = 0;
    FOR_EACH_SLOT (slot, slotted->folded ? 0 : nearest.gone & ~LOAD(space->fields.parts))
        fields_name(subject, slot, names[gone++]);
    reason_add(reason, GONE, names, gone);
    return reason->text[0] != '\0';
}
