/* The names of a key's entry and claim on the server. */
#ifndef SEKALI_UPSTREAM_NAMES_H
#define SEKALI_UPSTREAM_NAMES_H

#include "key/key.h"

#include <string.h>

/* The braces put all keys in one hash slot, which a sharding proxy requires of a script. */
#define PREFIX "sekali:{0}:"

struct names {
    char entry[sizeof PREFIX "entry:" + 2 * (size_t)SEKALI_DIGEST_SIZE];
    char claim[sizeof PREFIX "claim:" + 2 * (size_t)SEKALI_DIGEST_SIZE];
};

/* With no `id`, they are names that nothing has. */
static inline void names_of(const struct key_id *id, struct names *names)
{
    static const char digits[] = "0123456789abcdef";
    char *entry = stpcpy(names->entry, PREFIX "entry:");
    char *claim = stpcpy(names->claim, PREFIX "claim:");
    for (size_t i = 0; id && i < SEKALI_DIGEST_SIZE; i++) {
        *entry++ = *claim++ = digits[id->digest[i] >> 4];
        *entry++ = *claim++ = digits[id->digest[i] & 15];
    }
    *entry = *claim = '\0';
}

#endif
