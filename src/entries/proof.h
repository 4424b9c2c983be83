/* What shows later, without reading the log, that an entry which was read is still current: its
 * slot still holds its position, and no cutoff has passed its version. */
#ifndef SEKALI_PROOF_H
#define SEKALI_PROOF_H

#include "entries/read.h"

struct proof {
    uint64_t origin;
    /* Under another shape, a delete may take down a copy of the slot and leave this one. */
    uint64_t shape_word;
    uint64_t slot_offset; /* in the control file, which each attachment maps anew */
    uint64_t word;
    uint64_t position; /* a slot has only the low bits */
};

/* A copy of a store's directory has the same generation. */
static inline uint64_t proof_origin(const struct store *store)
{
    return store->generation + store->control_file.inode * POSITION_SCRAMBLER +
           store->control_file.device;
}

static inline struct proof proof_of(const struct store *store, const struct query *query)
{
    const struct entry *entry = &query->entry;
    return (struct proof){proof_origin(store), query->shape_word,
                          (uint64_t)((char *)entry->slot.place - (char *)store->control),
                          entry->slot.word, entry->position};
}

/* If it does, this counts as a use of the entry. */
static inline bool proof_holds(const struct store *store, const struct proof *proof,
                               const struct head *head, struct tags tags)
{
    if (proof->origin != proof_origin(store) ||
        proof->shape_word != store->control->identity.index_shape)
        return false;
    struct slot slot = {(_Atomic uint64_t *)((char *)store->control + proof->slot_offset), 0};
    slot.word = *slot.place;
    if ((slot.word ^ proof->word) > MOST_HITS ||
        slot_position(store, slot.word) != proof->position || head_is_cleared(store, head) ||
        any_tag_is_invalid(store, tags, head->version))
        return false;
    slot_note_hit(slot);
    return true;
}

#endif
