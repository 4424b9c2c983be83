/* Lets root look after other users' stores without trusting their contents. */
#ifndef SEKALI_COMMON_OWNER_H
#define SEKALI_COMMON_OWNER_H

#include "options.h"

/* If root names another user's store, the process becomes that user for good. Says why and exits
 * if it cannot. */
void become_owner(const char *store);
bool would_change_user(const char *store);
bool has_changed_user(void);

/* For reports and upkeep: these create no store and use no upstream. The second becomes the owner
 * first. */
sekali *open_to_inspect(const char *store);
sekali *open_as_owner(const char *store);

/* With an upstream, a host that has no store yet needs one, and the server's trouble is told. */
void allow_for_upstream(sekali_options *options);

/* For reading, writing and removing values: as the owner, and with the upstream if there is one. */
sekali *open_to_use(const arguments *given, unsigned flags);

#endif
