/* Lets root look after other users' stores without trusting their contents. */
#ifndef SEKALI_CLI_OWNER_H
#define SEKALI_CLI_OWNER_H

#include "sekali.h"

/* Opens a store with SEKALI_OPEN_EXISTING. If root names another user's store, the process first
 * becomes that user for good. Says why and exits if it must not, or cannot. */
sekali *open_as_owner(const char *store);

#endif
