#include "system/checksum.h"

#include "system/checksum_avx2.h"
#include "system/numbers.h"

#include <features.h>

/* glibc has already asked the CPU. The compiler's way asks again at each start, which is slow in a
 * virtual machine. */
#if defined __x86_64__ && __GLIBC_PREREQ(2, 34)
#include <sys/platform/x86.h>
#define HAS_AVX2 CPU_FEATURE_ACTIVE(AVX2)
#elif defined __x86_64__
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#endif

static uint64_t sum_block(const void *data, size_t size)
{
#ifdef HAS_AVX2
    if (size > XXH3_MIDSIZE_MAX && HAS_AVX2)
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

uint64_t checksum_of_buffers(const sekali_buffer *buffers, size_t count)
{
    unsigned char block[CHECKSUM_BLOCK_BYTES];
    size_t filled = 0;
    uint64_t sum = 0;
    if (count == 1)
        return checksum_of(buffers->data, buffers->size);
    for (size_t i = 0; i < count; i++) {
        const sekali_buffer *buffer = &buffers[i];
        for (size_t done = 0, size; done < buffer->size; done += size) {
            const char *next = (const char *)buffer->data + done;
            size = filled ? 0 : (buffer->size - done) / sizeof block * sizeof block;
            sum = checksum_extend(sum, next, size);
            if (size > 0)
                continue;
            size = min_u64(buffer->size - done, sizeof block - filled);
            memcpy(block + filled, next, size);
            filled = (filled + size) % sizeof block;
            sum = checksum_extend(sum, block, filled ? 0 : sizeof block);
        }
    }
    return checksum_extend(sum, block, filled);
}
