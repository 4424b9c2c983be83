/* What the rest of the library needs from a list of found inputs. These calls take its lock. */
#ifndef SEKALI_INPUTS_FOUND_H
#define SEKALI_INPUTS_FOUND_H

#include "files/services.h"
#include "items.h"
#include "key/key.h"

/* What storing and checking need from the store. */
struct input_services {
    struct key_services keys;
    const struct key_id *id; /* of the key that the list belongs to */
    /* Whether a FOUND_RESULT with that data still holds. */
    bool (*result_holds)(void *cache, const unsigned char *data, size_t size);
};

/* Adds an item that is no path, here and in the enclosing lists, unless it is there. */
void list_add_item(sekali_inputs *inputs, struct item item);

/* Ends the recording, and encodes the list. SEKALI_OK, or the list's error. */
sekali_result list_seal(sekali_inputs *inputs, const struct input_services *services,
                        bool covers_outside, struct buffer *encoded);

/* Reports what a stored list holds, or what a key's file fields cover. */
void list_inherit(sekali_inputs *inputs, struct items items);
void list_inherit_key(sekali_inputs *inputs, const sekali_key *key, const char *store_path);

/* Notes that the result can be checked only in this store, here and in the enclosing lists. */
void list_use_store(sekali_inputs *inputs, uint64_t store);

/* Notes tags of a store, here and in the enclosing lists. */
void list_add_tags(sekali_inputs *inputs, uint64_t store, struct tags tags);

/* Adds them to the key of a result for that store. */
sekali_result list_give_tags(sekali_inputs *inputs, uint64_t store, sekali_key *key);

#endif
