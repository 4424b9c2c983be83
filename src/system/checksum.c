#include "system/checksum.h"

#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

static uint64_t sum_block(const void *data, size_t size)
{
#ifdef __x86_64__
    if (size > XXH3_MIDSIZE_MAX && CPU_FEATURE_ACTIVE(AVX2))
        return checksum_block_avx2(data, size);
#endif
    return XXH3_64bits(data, size);
}

uint64_t checksum_extend(uint64_t sum, const void *data, size_t size)
{
    const uint64_t odd_multiplier = 0x9E3779B97F4A7C15;
    const unsigned char *next = data;
    while (size > 0) {
        size_t block = size < CHECKSUM_BLOCK_BYTES ? size : CHECKSUM_BLOCK_BYTES;
        sum = sum * odd_multiplier + sum_block(next, block);
        next += block;
        size -= block;
    }
    return sum;
}
