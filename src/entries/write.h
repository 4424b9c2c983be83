/* Storing and deleting one entry. These take the gates that they need. */
#ifndef SEKALI_WRITE_H
#define SEKALI_WRITE_H

#include "entries/format.h"
#include "store/markers.h"

struct offer {
    const struct key_id *id;
    const unsigned char *data;
    uint64_t size;
    uint64_t value_sum;
    sekali_tag tag;
    int64_t ttl_ms;
    int64_t stale_ms;
    double compute_seconds;
    unsigned space;
    const struct ticket *ticket; /* of the computation that made it; NULL for a put */
};

static inline uint64_t entry_largest_value(const struct store *store)
{
    return store_max_size(store) / 2;
}

/* Stores the value and lands the key's markers. If it cannot, it still tries to remove the older
 * value, and the caller lands its own ticket. */
sekali_result entry_write(struct store *store, const struct offer *offer);

sekali_result entry_delete(struct store *store, const struct key_id *id);

/* Removes an entry that was found corrupt at this transaction, unless one has passed since. */
sekali_result entry_drop_corrupt(struct store *store, const struct key_id *id, uint64_t txn);

/* Clears all debris, in short transactions. */
sekali_result entries_clear_debris(struct store *store);

#endif
