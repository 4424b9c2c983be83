/* Ending all the entries of a tag or a namespace at once, and what follows any removal. */
#ifndef SEKALI_API_CLEAR_H
#define SEKALI_API_CLEAR_H

#include "upstream/events.h"

/* Tells the other hosts of a removal from the store, whose result is `local`, and gives the
 * caller's result. `key` may be NULL. */
sekali_result spread_removal(sekali *cache, const sekali_key *key, struct event event,
                             sekali_result local);

/* Ends the results of other namespaces that looked in the key's. Which of them used this very key
 * is not recorded, since a result may use millions. */
sekali_result clear_dependents(sekali *cache, const sekali_key *key);

#endif
