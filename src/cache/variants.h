/* The results of one key that differ in their found inputs. The key's own entry is then a manifest,
 * which lies in the internal space, so no listing shows it and no plain hit is taken for one. */
#ifndef SEKALI_VARIANTS_H
#define SEKALI_VARIANTS_H

#include "cache/lookup.h"
#include "entries/write.h"
#include "system/buffer.h"

/* Puts the result whose inputs hold in the place of the manifest that was read, or else notes the
 * cause of the miss. It asks the filesystem, so it is no step. */
void variants_choose(struct lookup *lookup);

/* Whether a list that is not stored yet would hold for the lookup. */
bool variants_list_holds(const struct lookup *lookup, sekali_buffer list);

/* Ends the recording, and gives the encoded list. */
sekali_result variants_seal(sekali *cache, const struct key_id *id, sekali_inputs *inputs,
                            bool covers_outside, struct buffer *list);

struct new_variant {
    sekali *cache;
    const sekali_key *key;
    struct new_entry *new_entry; /* as for the key's own entry */
    const struct buffer *list;
    sekali_cause cause;
    bool drops_others;
};

/* Stores the result and the manifest, which ends the key's markers. */
sekali_result variants_add(const struct new_variant *added);

/* Turns the id of an entry that was listed into that of its key. The two differ for a result with
 * found inputs, whose manifest is searched for. SEKALI_MISS if that manifest is gone. */
sekali_result variants_find_key(sekali *cache, struct key_id *id);

/* Deletes the key, and then frees the results that its manifest led to. */
sekali_result variants_delete(sekali *cache, const struct key_id *id, bool *was_there);

#endif
