/* Checksums. They are part of the stored format. */
#ifndef SEKALI_CHECKSUM_H
#define SEKALI_CHECKSUM_H

#include "sekali.h"

#include <stddef.h>
#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A value is summed block by block, so that a reader can sum what it has just copied while that
 * is still in the processor's nearest cache. */
enum { CHECKSUM_BLOCK_BYTES = 8192 };

/* Continues `sum`, which starts at 0. Every call but the last takes whole blocks. */
uint64_t checksum_extend(uint64_t sum, const void *data, size_t size);

/* The same as checksum_extend(0, ...), without a call for a short value. */
static inline uint64_t checksum_of(const void *data, size_t size)
{
    return size > 0 && size <= XXH3_MIDSIZE_MAX ? XXH3_64bits(data, size)
                                                : checksum_extend(0, data, size);
}

/* The same as checksum_of() for the buffers' bytes in a row. */
uint64_t checksum_of_buffers(const sekali_buffer *buffers, size_t count);

#endif
