/* Compiled with -mavx2: the static libxxhash has no run-time dispatch of its own. */
#include "system/checksum.h"

uint64_t checksum_block_avx2(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}
