/* Storing a value, with its counters and diagnosis. */
#ifndef SEKALI_PUT_H
#define SEKALI_PUT_H

#include "entries/write.h"

/* Whether every buffer that has a size has an address. */
bool buffers_are_valid(const sekali_buffer *buffers, size_t count);

/* Stores the new entry under the key's namespace. `cause` is that of the miss that led to it. */
sekali_result put_entry(sekali *cache, const sekali_key *key, struct new_entry *new_entry,
                        sekali_cause cause);

void put_count_unstored(const struct store *store, unsigned space, sekali_result why);

#endif
