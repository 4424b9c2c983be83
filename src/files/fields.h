/* Reads the file fields of a key, which completes its id. */
#ifndef SEKALI_FILES_FIELDS_H
#define SEKALI_FILES_FIELDS_H

#include "files/services.h"
#include "key/key.h"

/* For a lookup or a delete: reads the file fields, notes their state, and gives the id.
 * `key` and `services` may be NULL. */
sekali_result key_resolve(sekali_key *key, const struct key_services *services, struct key_id *id);

/* The same without the id, for a caller that may know a short key's digest by its bytes. */
sekali_result key_read(sekali_key *key, const struct key_services *services);

/* For storing: the id of the last key_resolve(), or SEKALI_INPUT_CHANGED if a file field was
 * touched since. Each resolve is confirmed once; without one, the files are read afresh. */
sekali_result key_confirm(sekali_key *key, const struct key_services *services, struct key_id *id);

/* SEKALI_INPUT_CHANGED unless two resolved keys have the same fields, with files in the same state.
 * Fields whose names start with one of `prefixes` do not count. */
sekali_result key_compare(const sekali_key *before, const sekali_key *after,
                          const char *const *prefixes, size_t count);

#endif
