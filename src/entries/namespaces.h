/* Gives the row of an idle, empty namespace to a new one, once the rows have run out. */
#ifndef SEKALI_NAMESPACES_H
#define SEKALI_NAMESPACES_H

#include "store/store.h"

/* As namespace_claim(). It never waits for the gate. */
unsigned namespace_claim_or_reuse(struct store *store, const char *name, size_t size);

/* The same for a key's namespace. */
unsigned key_space(struct store *store, const sekali_key *key);

#endif
