/* A ring of recent keys for each namespace, so that a busy one cannot flush a quiet one's.
 *
 * A record is 16 bits of each value's hash, then the mask of its slots. The ring is read backwards,
 * and a mask of zero ends it. */
#include "diagnosis/history.h"

#include "diagnosis/names.h"
#include "diagnosis/reason.h"

enum {
    MASK_CELLS = 2,
};

struct record {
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

void history_add(struct space *space, const struct shape *shape)
{
    struct history_state *history = &space->history;
    unsigned next = LOAD(history->end) % HISTORY_CELLS;
    FOR_EACH_SLOT (slot, shape->present)
        STORE(*cell(history, next++), (uint16_t)shape->values[slot]);
    write_mask(history, next + MASK_CELLS, shape->present);
    STORE(history->end, next + MASK_CELLS);
}

/* Fills `records`, newest first, and returns how many. */
static size_t list_records(struct history_state *history, struct record records[HISTORY_CELLS])
{
    const unsigned oldest = LOAD(history->end) % HISTORY_CELLS;
    size_t count = 0;
    for (unsigned end = oldest + HISTORY_CELLS; end - oldest > MASK_CELLS;) {
        const uint32_t present =
            (uint32_t)LOAD(*cell(history, end - 1)) << 16 | LOAD(*cell(history, end - 2));
        const unsigned cells = __builtin_popcount(present) + MASK_CELLS;
        if (!present || cells > end - oldest)
            break;
        records[count++] = (struct record){end - cells, end, present};
        end -= cells;
    }
    return count;
}

void history_forget(struct space *space, uint32_t slots)
{
    struct record records[HISTORY_CELLS];
    const size_t count = list_records(&space->history, records);
    for (size_t i = 0; i < count; i++)
        if (records[i].present & slots)
            write_mask(&space->history, records[i].end, 0);
}

static struct difference compare(struct history_state *history, const struct record *record,
                                 const struct shape *shape)
{
    struct difference difference = {.added = shape->present & ~record->present,
                                    .gone = record->present & ~shape->present};
    unsigned next = record->start;
    FOR_EACH_SLOT (slot, record->present) {
        const uint16_t value = LOAD(*cell(history, next++));
        if ((shape->present & slot_bit(slot)) && value != (uint16_t)shape->values[slot])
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
static size_t key_names(const struct shape *shape, uint32_t slots, bool are_new,
                        char names[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE])
{
    size_t count = 0;
    for (size_t i = 0; i < (are_new ? shape->first_part : shape->count); i++)
        if (shape->slots[i] < DIAGNOSIS_FIELDS ? slots & slot_bit(shape->slots[i]) : are_new)
            names_shorten(shape->fields[i].name, shape->fields[i].name_size, names[count++]);
    return count;
}

bool history_explain(const struct diagnosis_subject *subject, const struct shape *shape,
                     struct diagnosis_reason *reason)
{
    struct history_state *history = &space_of(subject)->history;
    struct record records[HISTORY_CELLS];
    const size_t count = list_records(history, records);
    if (!count)
        return false;
    /* Of keys that are equally near, the oldest shows why an earlier result no longer serves. */
    struct difference nearest = compare(history, &records[0], shape);
    for (size_t i = 1; i < count; i++) {
        const struct difference other = compare(history, &records[i], shape);
        if (distance(other) <= distance(nearest))
            nearest = other;
    }

    char names[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE];
    reason_set(reason, "");
    reason_add(reason, CHANGED, names, key_names(shape, nearest.changed, false, names));
    reason_add(reason, ADDED, names, key_names(shape, nearest.added, true, names));
    /* A field that seems gone may be among the folded ones. */
    size_t gone = 0;
    FOR_EACH_SLOT (slot, shape->folded ? 0 : nearest.gone & ~LOAD(space_of(subject)->fields.parts))
        fields_name(subject, slot, names[gone++]);
    reason_add(reason, GONE, names, gone);
    return reason->text[0] != '\0';
}
