#include "system/checksum_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum_block_avx2(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}
