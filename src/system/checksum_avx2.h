/* XXH3, compiled with -mavx2: the static libxxhash has no run-time dispatch of its own. */
#ifndef SEKALI_CHECKSUM_AVX2_H
#define SEKALI_CHECKSUM_AVX2_H

#include <stddef.h>
#include <stdint.h>

uint64_t checksum_block_avx2(const void *data, size_t size);

#endif
