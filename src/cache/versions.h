/* The results of one key that differ in their found inputs. The key's own entry is then a manifest,
 * which lies in the internal space, so no listing shows it and no plain hit is taken for one. */
#ifndef SEKALI_VERSIONS_H
#define SEKALI_VERSIONS_H

#include "cache/lookup.h"
#include "entries/write.h"
#include "system/buffer.h"

/* Puts the result whose inputs hold in the place of the manifest that was read, or else notes the
 * cause of the miss. It asks the filesystem, so it is no step. */
void versions_choose(struct lookup *lookup);

/* Whether a list that is not stored yet would hold for the lookup. */
bool versions_list_holds(const struct lookup *lookup, sekali_buffer list);

/* Ends the recording, and gives the encoded list. */
sekali_result versions_seal(sekali *cache, const struct key_id *id, sekali_inputs *inputs,
                            bool covers_outside, struct buffer *list);

struct new_version {
    sekali *cache;
    const sekali_key *key;
    struct new_entry *new_entry; /* as for the key's own entry */
    const struct buffer *list;
    sekali_cause cause;
    bool drops_others;
};

/* Stores the result and the manifest, which ends the key's markers. */
sekali_result versions_add(const struct new_version *added);

/* Turns the id of an entry that was listed into that of its key. The two differ for a result with
 * found inputs, whose manifest is searched for. SEKALI_MISS if that manifest is gone. */
sekali_result versions_find_key(sekali *cache, struct key_id *id);

/* Deletes the key, and then frees the results that its manifest led to. */
sekali_result versions_delete(sekali *cache, const struct key_id *id, bool *was_there);

#endif
