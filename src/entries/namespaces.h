/* The rows of namespaces: giving that of an idle, empty one to a new one, and clearing them. */
#ifndef SEKALI_NAMESPACES_H
#define SEKALI_NAMESPACES_H

#include "store/store.h"

/* As namespace_claim(). It never waits for the gate. */
unsigned namespace_claim_or_reuse(struct store *store, const char *name, size_t size);

/* The same for a key's namespace. */
unsigned key_space(struct store *store, const sekali_key *key);

/* A long name is shown cut short. This takes either spelling, and gives ALL_NAMESPACES for NULL. */
uint64_t namespace_hash_of_shown(const struct store *store, const char *name);

/* Ends the namespace's entries and computations, and the results that were computed from them. */
sekali_result namespace_clear(const struct store *store, uint64_t hash);

#endif
