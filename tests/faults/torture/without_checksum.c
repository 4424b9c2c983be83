/* Linked in place of the checksum of values, to show that the torture notices its absence. */
#include "system/checksum.h"

__typeof__(checksum_extend) __wrap_checksum_extend;

uint64_t __wrap_checksum_extend(uint64_t sum, const void *data, size_t size)
{
    (void)data;
    (void)size;
    return sum;
}
