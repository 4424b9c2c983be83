/* Ending all the entries of a tag or a namespace at once. */
#ifndef SEKALI_API_CLEAR_H
#define SEKALI_API_CLEAR_H

#include "sekali.h"

/* Ends the results of other namespaces that looked in the key's. Which of them used this very key
 * is not recorded, since a result may use millions. */
sekali_result clear_dependents(sekali *cache, const sekali_key *key);

#endif
