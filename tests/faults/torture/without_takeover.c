/* Linked in so that the owner of a computation never seems dead, to show that the torture notices.
 * Gates still pass on, or nothing else would work. */
#include "store/gate.h"
#include "store/session.h"

__typeof__(session_is_alive) __wrap_session_is_alive, __real_session_is_alive;

bool __wrap_session_is_alive(const struct store *store, uint32_t session)
{
    bool holds_a_gate = session == gate_holder(&store->control->write_gate) ||
                        session == gate_holder(&store->control->upload_gate);
    return !holds_a_gate || __real_session_is_alive(store, session);
}
