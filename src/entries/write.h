/* Storing one entry. */
#ifndef SEKALI_WRITE_H
#define SEKALI_WRITE_H

#include "entries/head.h"
#include "store/markers.h"

/* It lasts over all the attachments that one call goes through. */
struct new_entry {
    struct head head; /* a put's version and any entry's time of creation are filled in */
    const sekali_buffer *buffers;
    size_t buffer_count;
    const struct ticket *ticket;           /* of the computation that made it; NULL for a put */
    const struct diagnosis_origin *origin; /* the same */
    struct tags tags;
    uint64_t namespace_tag; /* or 0 */
    bool only_if_absent;    /* else SEKALI_HIT, and a failure leaves the older value */
    bool is_imported;       /* it has its version and age, and yields to any other write */
    int64_t age_ms;         /* of a value from the upstream */
    int64_t patience_ns;
    unsigned tries;
    unsigned yields;
    uint64_t generation; /* of the store that a put's version is from */
};

/* The value's size and checksum are taken here, so a bad pointer faults outside the guard. */
struct new_entry new_entry_of(const struct key_id *id, const sekali_buffer *buffers,
                              size_t buffer_count);

void new_entry_set_tags(struct new_entry *new_entry, struct tags tags);
void new_entry_set_namespace_tag(struct new_entry *new_entry, uint64_t tag);

static inline uint64_t entry_largest_value(const struct store *store)
{
    return store->max_size / 2;
}

/* Stores the value and ends the key's markers. If it cannot, it removes the older value, and the
 * caller ends its own ticket. */
sekali_result entry_write(struct store *store, struct new_entry *new_entry);

/* Makes room for more computations than usual. */
sekali_result entries_add_markers(struct store *store);

sekali_result entries_add_tag_table(struct store *store);

#endif
