/* Linked in place of the checksum of values, to show that the torture notices its absence. */
#include "system/checksum.h"

__typeof__(checksum_extend) __wrap_checksum_extend;
__typeof__(checksum_of_buffers) __wrap_checksum_of_buffers;

uint64_t __wrap_checksum_extend(uint64_t sum, const void *data, size_t size)
{
    (void)data;
    (void)size;
    return sum;
}

/* The torture stores each value from one buffer. */
uint64_t __wrap_checksum_of_buffers(const sekali_buffer *buffers, size_t count)
{
    (void)count;
    return checksum_of(buffers->data, buffers->size);
}
