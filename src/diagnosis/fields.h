/* A namespace's fields: the slot that each has, and how its values vary from miss to miss. */
#ifndef SEKALI_DIAGNOSIS_FIELDS_H
#define SEKALI_DIAGNOSIS_FIELDS_H

#include "diagnosis/block.h"
#include "diagnosis/parts.h"

enum {
    FIELDS_ROUND_MISSES = 1024, /* distinct values are counted afresh in each round */
    FIELDS_READ = 128,          /* those from DIAGNOSIS_FIELDS on are folded into one */
};

/* What is shown for the parts whose names are not stored. */
#define FIELDS_RARE_ITEMS "(rare items)"

/* A key, laid over its namespace's slots. */
struct slotted_key {
    size_t count;
    struct key_field fields[FIELDS_READ];
    uint32_t ids[DIAGNOSIS_FIELDS];    /* by field */
    uint8_t slots[DIAGNOSIS_FIELDS];   /* by field; DIAGNOSIS_FIELDS if it has none */
    uint64_t values[DIAGNOSIS_FIELDS]; /* by slot; hashes of name and value */
    uint32_t present;
    uint32_t parts;        /* the slots that are parts of other fields */
    uint32_t type_bits[2]; /* by slot, two bits that tell text, integers, floats and bytes apart */
    bool folded;
    bool is_new;       /* the key is known not to have been seen before */
    size_t first_part; /* by field */
    struct parts split;
};

/* One hash of the key's values in these slots. */
static inline uint64_t fields_hash(const struct slotted_key *slotted, uint32_t slots)
{
    uint64_t hash = 0;
    FOR_EACH_SLOT (slot, slotted->present & slots)
        hash += slotted->values[slot];
    return hash;
}

/* Writes nothing. Returns whether each field has a slot and none went unread. */
bool fields_match(struct space *space, const sekali_key *key, struct slotted_key *slotted);

/* Gives slots to the fields that have none. Returns the slots that were taken from other names. */
uint32_t fields_admit(struct space *space, struct slotted_key *slotted);

/* `serial` counts the namespace's misses from 0. Returns the slots that took a second value. */
uint32_t fields_note_miss(const struct diagnosis_subject *subject,
                          const struct slotted_key *slotted, uint32_t serial);

void fields_note_put(struct space *space, const struct slotted_key *slotted);

/* The fields that had one type in the last miss and another in the last put. */
uint32_t fields_of_two_types(struct space *space);

/* The fields that were numbers in the last miss. */
uint32_t fields_numeric(struct space *space);

/* The fields of the last miss that the last put did not have. */
uint32_t fields_not_put(struct space *space);

/* Whether the name of the key's field number `field` may be a value, and so must not be stored.
 * That goes for the item of a map which few keys have, as in a map from users to scores. */
bool fields_name_may_be_value(const struct diagnosis_subject *subject,
                              const struct slotted_key *slotted, size_t field);

/* A part's name is kept only once the part has had two values. */
void fields_keep_names(const struct diagnosis_subject *subject, const struct slotted_key *slotted);

/* The slots that were in a key, or changed, within the last 256 to 512 misses. */
uint32_t fields_present(struct space *space);
uint32_t fields_changing(struct space *space);

unsigned fields_distinct(struct space *space, unsigned slot);
void fields_name(const struct diagnosis_subject *subject, unsigned slot,
                 char name[DIAGNOSIS_NAME_SIZE]);

/* The fields that almost never repeat. Failing those, the fewest that do so `*together`. */
uint32_t fields_unique(struct space *space, bool *together);

#endif
