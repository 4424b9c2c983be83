/* Gives each field name a slot, and counts its distinct values.
 *
 * Counting asks the table of seen hashes whether a value is new. That is exact for a few values. As
 * the count grows, only a sample of values is asked about, and each stands for several. */
#include "diagnosis/fields.h"

#include "diagnosis/names.h"
#include "diagnosis/seen.h"
#include "key/layout.h"

enum {
    NO_SLOT = DIAGNOSIS_FIELDS,
    LATELY_MISSES = 256,
    EXACT_VALUES = 32,
    LARGEST_WEIGHT = 16,
    COMMON_ITEM_ONE_IN = 4,
    COMMON_ITEM_LEAST_MISSES = 64,
    UNIQUE_MOST_REPEATS = FIELDS_ROUND_MISSES / 50,
    UNIQUE_LEAST_DISTINCT = FIELDS_ROUND_MISSES / 2,
    UNIQUE_COMBINATIONS = FIELDS_ROUND_MISSES * 100,
};

/* Environment variables come first by name, but there are many, and they seldom change. */
static void move_variables_last(struct slotted_key *slotted, size_t count)
{
    for (size_t i = 0, kept = 0; i < count && i < FIELDS_READ; i++) {
        const struct key_field field = slotted->fields[i];
        if (field.name_size > 0 && field.name[0] == '$')
            continue;
        memmove(&slotted->fields[kept + 1], &slotted->fields[kept], (i - kept) * sizeof field);
        slotted->fields[kept++] = field;
    }
}

static void fold_excess(struct slotted_key *slotted, size_t count)
{
    static const char name[] = "(other fields)";
    uint64_t hash = 0;
    move_variables_last(slotted, count);
    for (size_t i = DIAGNOSIS_FIELDS - 1; i < count && i < FIELDS_READ; i++) {
        const struct key_field *field = &slotted->fields[i];
        hash = mix(hash ^ field->value_hash, names_id(field->name, field->name_size));
    }
    slotted->fields[DIAGNOSIS_FIELDS - 1] = (struct key_field){name, sizeof name - 1, hash, NULL};
}

static void add_parts(struct slotted_key *slotted)
{
    struct parts *split = &slotted->split;
    split->count = 0;
    split->room = DIAGNOSIS_FIELDS - slotted->count;
    slotted->first_part = slotted->count;
    for (size_t i = 0; i < slotted->count && !slotted->folded; i++)
        parts_split(&slotted->fields[i], split);
    for (size_t i = 0; i < split->count; i++)
        slotted->fields[slotted->count++] = split->fields[i];
}

static unsigned type_number(const unsigned char *item)
{
    const unsigned type = item ? item[0] & ~ITEM_DIGESTED : ITEM_STR;
    return type == ITEM_INT ? 1 : type == ITEM_FLOAT ? 2 : type == ITEM_BYTES ? 3 : 0;
}

static unsigned find_slot(struct field_state *state, uint32_t id, unsigned likely)
{
    if (likely < DIAGNOSIS_FIELDS && LOAD(state->slots[likely].name) == id)
        return likely;
    for (unsigned slot = 0; slot < DIAGNOSIS_FIELDS; slot++)
        if (LOAD(state->slots[slot].name) == id)
            return slot;
    return NO_SLOT;
}

static void place(struct slotted_key *slotted, size_t field, unsigned slot)
{
    slotted->slots[field] = slot;
    if (slot == NO_SLOT)
        return;
    slotted->values[slot] =
        slotted->fields[field].value_hash * (2 * (uint64_t)slotted->ids[field] + 1);
    slotted->present |= slot_bit(slot);
    slotted->parts |= field >= slotted->first_part ? slot_bit(slot) : 0;
    for (unsigned bit = 0, type = type_number(slotted->fields[field].item); bit < 2; bit++)
        slotted->type_bits[bit] |= (type >> bit & 1U) << slot;
}

bool fields_match(struct space *space, const sekali_key *key, struct slotted_key *slotted)
{
    const size_t count = key_fields(key, slotted->fields, FIELDS_READ);
    slotted->folded = count > DIAGNOSIS_FIELDS;
    if (slotted->folded)
        fold_excess(slotted, count);
    slotted->count = slotted->folded ? DIAGNOSIS_FIELDS : count;
    slotted->present = slotted->parts = slotted->type_bits[0] = slotted->type_bits[1] = 0;
    add_parts(slotted);

    bool whole = count <= FIELDS_READ;
    unsigned likely = 0;
    for (size_t i = 0; i < slotted->count; i++) {
        slotted->ids[i] = names_id(slotted->fields[i].name, slotted->fields[i].name_size);
        const unsigned slot = find_slot(&space->fields, slotted->ids[i], likely);
        place(slotted, i, slot);
        whole &= slot != NO_SLOT;
        likely = slot + 1;
    }
    return whole;
}

static unsigned claim_free_slot(struct field_state *state, uint32_t id)
{
    for (unsigned slot = 0; slot < DIAGNOSIS_FIELDS; slot++) {
        uint32_t name = LOAD(state->slots[slot].name);
        if (!name &&
            atomic_compare_exchange_strong_explicit(&state->slots[slot].name, &name, id,
                                                    memory_order_relaxed, memory_order_relaxed))
            return slot;
        if (name == id)
            return slot;
    }
    return NO_SLOT;
}

static void forget_slot(struct field_state *state, unsigned slot)
{
    STORE(state->slots[slot].distinct, 0);
    STORE(state->slots[slot].earlier_distinct, 0);
    STORE(state->slots[slot].repeats, 0);
    STORE(state->slots[slot].differences, 0);
    REMOVE_SLOTS(state->in_last_key, slot_bit(slot));
    REMOVE_SLOTS(state->unique, slot_bit(slot));
    REMOVE_SLOTS(state->parts, slot_bit(slot));
    REMOVE_SLOTS(state->put_slots, slot_bit(slot));
}

/* A clock: names that come back get a second chance, so passing ones replace each other. */
static unsigned recycle_slot(struct field_state *state, uint32_t id, uint32_t in_use)
{
    const unsigned hand = LOAD(state->hand);
    for (unsigned step = 0; step < 2 * DIAGNOSIS_FIELDS; step++) {
        const unsigned slot = (hand + step) % DIAGNOSIS_FIELDS;
        if (in_use & slot_bit(slot))
            continue;
        if (LOAD(state->recurring) & slot_bit(slot)) {
            REMOVE_SLOTS(state->recurring, slot_bit(slot));
            continue;
        }
        forget_slot(state, slot);
        STORE(state->slots[slot].name, id);
        STORE(state->hand, slot + 1);
        return slot;
    }
    return NO_SLOT;
}

uint32_t fields_admit(struct space *space, struct slotted_key *slotted)
{
    uint32_t recycled = 0;
    ADD_SLOTS(space->fields.recurring, slotted->present);
    for (size_t i = 0; i < slotted->count; i++) {
        if (slotted->slots[i] != NO_SLOT)
            continue;
        unsigned slot = claim_free_slot(&space->fields, slotted->ids[i]);
        if (slot == NO_SLOT) {
            slot = recycle_slot(&space->fields, slotted->ids[i], slotted->present);
            recycled |= slot == NO_SLOT ? 0 : slot_bit(slot);
        }
        place(slotted, i, slot);
    }
    return recycled;
}

static void count_repeats(struct field_slot *field, unsigned weight)
{
    const unsigned repeats = LOAD(field->repeats) + weight;
    STORE(field->repeats, repeats < UINT8_MAX ? repeats : UINT8_MAX);
}

static void count_value(const struct diagnosis_subject *subject, struct field_slot *field,
                        uint64_t value, uint32_t round)
{
    const unsigned distinct = LOAD(field->distinct);
    unsigned weight = 1;
    while (weight < LARGEST_WEIGHT && distinct >= weight * EXACT_VALUES)
        weight *= 2;
    if ((value >> 32) & (weight - 1))
        return;
    uint32_t no_note = 0;
    if (seen_swap(subject, value + round, SEEN_VALUE, &no_note))
        count_repeats(field, weight);
    else
        STORE(field->distinct, distinct + weight);
}

static void end_round(struct field_state *state)
{
    uint32_t unique = 0;
    for (unsigned slot = 0; slot < DIAGNOSIS_FIELDS; slot++) {
        struct field_slot *field = &state->slots[slot];
        const unsigned distinct = LOAD(field->distinct);
        if (distinct >= UNIQUE_LEAST_DISTINCT && LOAD(field->repeats) <= UNIQUE_MOST_REPEATS)
            unique |= slot_bit(slot);
        STORE(field->earlier_distinct, distinct);
        STORE(field->distinct, 0);
        STORE(field->repeats, 0);
    }
    STORE(state->unique, unique);
}

static void remember_slots(_Atomic uint32_t masks[2], uint32_t slots, uint32_t serial)
{
    if (serial % LATELY_MISSES == 0) {
        STORE(masks[1], LOAD(masks[0]));
        STORE(masks[0], 0);
    }
    ADD_SLOTS(masks[0], slots);
}

uint32_t fields_note_miss(const struct diagnosis_subject *subject,
                          const struct slotted_key *slotted, uint32_t serial)
{
    struct field_state *state = &space_of(subject)->fields;
    if (serial % FIELDS_ROUND_MISSES == 0)
        end_round(state);

    uint32_t changed = slotted->present ^ LOAD(state->in_last_key);
    uint32_t newly_varying = 0;
    FOR_EACH_SLOT (slot, slotted->present) {
        struct field_slot *field = &state->slots[slot];
        const uint16_t value = (uint16_t)slotted->values[slot];
        const bool same = LOAD(field->last_value) == value;
        newly_varying |= !same && LOAD(field->distinct) == 1 ? slot_bit(slot) : 0;
        if (same && LOAD(field->distinct))
            count_repeats(field, 1);
        else
            count_value(subject, field, slotted->values[slot], serial / FIELDS_ROUND_MISSES);
        STORE(field->last_value, value);
        changed |= same ? 0 : slot_bit(slot);
    }
    STORE(state->in_last_key, slotted->present);
    remember_slots(state->present, slotted->present, serial);
    remember_slots(state->changed, changed, serial);
    ADD_SLOTS(state->parts, slotted->parts);
    for (unsigned bit = 0; bit < 2; bit++)
        STORE(state->missed_type_bits[bit], slotted->type_bits[bit]);
    return newly_varying;
}

void fields_note_put(struct space *space, const struct slotted_key *slotted)
{
    STORE(space->fields.has_put, true);
    STORE(space->fields.put_slots, slotted->present);
    for (unsigned bit = 0; bit < 2; bit++)
        STORE(space->fields.put_type_bits[bit], slotted->type_bits[bit]);
}

uint32_t fields_of_two_types(struct space *space)
{
    struct field_state *state = &space->fields;
    uint32_t differing = 0;
    for (unsigned bit = 0; bit < 2; bit++)
        differing |= LOAD(state->missed_type_bits[bit]) ^ LOAD(state->put_type_bits[bit]);
    return differing & LOAD(state->put_slots) & LOAD(state->in_last_key);
}

uint32_t fields_numeric(struct space *space)
{
    return LOAD(space->fields.missed_type_bits[0]) ^ LOAD(space->fields.missed_type_bits[1]);
}

uint32_t fields_not_put(struct space *space)
{
    struct field_state *state = &space->fields;
    return LOAD(state->has_put) ? LOAD(state->in_last_key) & ~LOAD(state->put_slots) : 0;
}

/* Whether the slot was in most misses so far, or in a quarter of this round's or the last one's. */
static bool is_common(struct space *space, unsigned slot)
{
    struct field_slot *field = &space->fields.slots[slot];
    const uint32_t misses = LOAD(space->misses), in_round = misses % FIELDS_ROUND_MISSES;
    const unsigned present = LOAD(field->distinct) + LOAD(field->repeats);
    return 2 * present > misses ||
           (in_round >= COMMON_ITEM_LEAST_MISSES && present * COMMON_ITEM_ONE_IN >= in_round) ||
           LOAD(field->earlier_distinct) * COMMON_ITEM_ONE_IN >= FIELDS_ROUND_MISSES;
}

bool fields_name_may_be_value(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, size_t field)
{
    const struct key_field *part = &slotted->fields[field];
    if (field < slotted->first_part || !memchr(part->name, '[', part->name_size))
        return false;
    if (slotted->slots[field] != NO_SLOT && is_common(space_of(subject), slotted->slots[field]))
        return false;
    char kept[DIAGNOSIS_NAME_SIZE];
    return !names_read(block_of(subject), slotted->ids[field], kept);
}

void fields_keep_names(const struct diagnosis_subject *subject, const struct slotted_key *slotted)
{
    struct space *space = space_of(subject);
    const uint32_t recurring = LOAD(space->fields.recurring);
    for (size_t i = 0; i < slotted->count; i++) {
        const unsigned slot = slotted->slots[i];
        if (slot == NO_SLOT || (i >= slotted->first_part && fields_distinct(space, slot) < 2) ||
            fields_name_may_be_value(subject, slotted, i))
            continue;
        names_keep(block_of(subject), slotted->fields[i].name, slotted->fields[i].name_size,
                   recurring & slot_bit(slot));
    }
}

uint32_t fields_present(struct space *space)
{
    return LOAD(space->fields.present[0]) | LOAD(space->fields.present[1]);
}

uint32_t fields_changing(struct space *space)
{
    return LOAD(space->fields.changed[0]) | LOAD(space->fields.changed[1]);
}

unsigned fields_distinct(struct space *space, unsigned slot)
{
    const unsigned now = LOAD(space->fields.slots[slot].distinct);
    const unsigned earlier = LOAD(space->fields.slots[slot].earlier_distinct);
    const unsigned estimate = now > earlier ? now : earlier;
    const uint32_t misses = LOAD(space->misses);
    const unsigned possible = misses < FIELDS_ROUND_MISSES ? misses : FIELDS_ROUND_MISSES;
    return estimate < possible ? estimate : possible;
}

void fields_name(const struct diagnosis_subject *subject, unsigned slot,
                 char name[DIAGNOSIS_NAME_SIZE])
{
    struct field_state *state = &space_of(subject)->fields;
    if (!names_read(block_of(subject), LOAD(state->slots[slot].name), name) &&
        LOAD(state->parts) & slot_bit(slot))
        memcpy(name, FIELDS_RARE_ITEMS, sizeof FIELDS_RARE_ITEMS);
}

uint32_t fields_unique(struct space *space, bool *together)
{
    const uint32_t changing = fields_changing(space);
    uint32_t chosen = LOAD(space->fields.unique) & changing;
    *together = !chosen;
    for (uint64_t combinations = 1; *together && combinations < UNIQUE_COMBINATIONS;) {
        unsigned most = 1;
        uint32_t widest = 0;
        FOR_EACH_SLOT (slot, changing & ~chosen) {
            const unsigned distinct = fields_distinct(space, slot);
            if (distinct > most) {
                most = distinct;
                widest = slot_bit(slot);
            }
        }
        if (!widest)
            break;
        chosen |= widest;
        combinations *= most;
    }
    return chosen;
}
