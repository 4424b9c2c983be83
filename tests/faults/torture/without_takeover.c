/* Linked in so that the owner of a computation never seems dead, to show that the torture notices.
 * The gate still passes on, or nothing else would work. */
#include "store/gate.h"
#include "store/session.h"

__typeof__(session_is_alive) __wrap_session_is_alive, __real_session_is_alive;

bool __wrap_session_is_alive(const struct store *store, uint32_t session)
{
    const struct control *control = store->control;
    bool is_writer = session == control->gate.word >> 1 || session == 0 || gate_is_mine(store);
    return !is_writer || __real_session_is_alive(store, session);
}
