/* Lets root look after other users' stores without trusting their contents. */
#ifndef SEKALI_CLI_OWNER_H
#define SEKALI_CLI_OWNER_H

#include "options.h"

/* Turns USER:NAME into a path, in a static buffer, and passes on anything else. Exits on wrong
 * usage. */
const char *resolve_store(const subcommand *command, const char *store);

/* If root names another user's store, the process becomes that user for good. Says why and exits
 * if it cannot. */
void become_owner(const char *store);

/* That, and then opens the store with SEKALI_OPEN_EXISTING. */
sekali *open_as_owner(const char *store);

/* The same with the upstream, if there is one, so that a removal reaches the other hosts. */
sekali *open_to_remove(const char *store);

/* With an upstream, a host that has no store yet needs one, and the server's trouble is told. */
void allow_for_upstream(sekali_options *options);

#endif
