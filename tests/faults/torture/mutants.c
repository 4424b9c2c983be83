/* What the linker puts in place of a safeguard, to show that the torture notices its absence. */
#include "store/session.h"
#include "system/checksum.h"

__typeof__(checksum_extend) __wrap_checksum_extend;
__typeof__(session_is_alive) __wrap_session_is_alive;

uint64_t __wrap_checksum_extend(uint64_t sum, const void *data, size_t size)
{
    (void)data;
    (void)size;
    return sum;
}

bool __wrap_session_is_alive(const struct store *store, uint32_t session)
{
    (void)store;
    return session != 0;
}
