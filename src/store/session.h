/* Sessions say whether the owner of the gate, a marker or a draft is alive.
 *
 * A session is a random number, and an OFD lock on the control file's byte at that offset. The
 * kernel drops the lock with the process, in any PID namespace and across a reboot. A mapping that
 * fork() does not copy keeps the lock, so no child prolongs it and the application may close every
 * descriptor. Overlayfs maps another file than the one it locks, so on a disk the descriptor stays
 * open too. */
#ifndef SEKALI_SESSION_H
#define SEKALI_SESSION_H

#include "store/store.h"

#include <pthread.h>

/* Held while a session changes. Whoever forks must hold it too. */
extern pthread_mutex_t session_mutex;

/* Sets store->session.number, of 31 bits, unless it is set. */
sekali_result session_start(struct store *store);

/* Moves the session to a newer attachment of the same store, so that its markers stay alive. */
void session_hand_over(struct store *from, struct store *to);

void session_end(struct store *store);

/* To be called in the child of a fork. */
void session_forget(struct store *store);

/* True also when it cannot tell. */
bool session_is_alive(const struct store *store, uint32_t session);

#endif
