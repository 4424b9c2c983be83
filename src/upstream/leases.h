/* A claim lapses on the server unless it is renewed, so a host that dies holds up the others for a
 * few seconds at most. One thread renews all of a process's claims, and runs only while it has any.
 */
#ifndef SEKALI_UPSTREAM_LEASES_H
#define SEKALI_UPSTREAM_LEASES_H

#include "upstream/protocol.h"
#include "upstream/settings.h"

/* If memory or threads run out, the claim lapses, and another host may compute too. */
void lease_start(const struct upstream *upstream, const struct key_id *id, struct owner owner);

/* Does nothing if it has ended already. */
void lease_end(struct owner owner);

void leases_end_for_thread(void);

/* On return, the renewing thread no longer uses these settings. */
void leases_end_all(const struct upstream *upstream);

#endif
