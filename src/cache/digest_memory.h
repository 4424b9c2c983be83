/* Resolves keys, and lets them remember file digests as entries that no listing shows. */
#ifndef SEKALI_DIGEST_MEMORY_H
#define SEKALI_DIGEST_MEMORY_H

#include "files/fields.h"

struct key_services digest_services(sekali *cache);

/* key_resolve() and key_confirm(), with the handle's services. */
sekali_result digest_for_lookup(sekali *cache, sekali_key *key, struct key_id *id);
sekali_result digest_for_storing(sekali *cache, sekali_key *key, struct key_id *id);

#endif
