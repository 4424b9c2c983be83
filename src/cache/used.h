/* What a computation inherits from the entries that it looks up. */
#ifndef SEKALI_CACHE_USED_H
#define SEKALI_CACHE_USED_H

#include "entries/read.h"

/* Tells an enclosing computation of the files, tags and namespace of a key that it looks up. */
void used_note_key(sekali *cache, const sekali_key *key, sekali_inputs *used_by);

/* Tells the policy's enclosing computation of the entry that a lookup found, or did not find. */
void used_note_lookup(sekali *cache, const sekali_key *key, const sekali_policy *policy,
                      const struct query *query);

/* Whether a value that was put, or a key that had none, is still as a FOUND_RESULT says. */
bool used_value_holds(void *cache, const unsigned char *data, size_t size);

#endif
