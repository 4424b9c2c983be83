/* Allocation for programs that have nothing to save: running out of memory ends them. */
#ifndef SEKALI_COMMON_ALLOCATE_H
#define SEKALI_COMMON_ALLOCATE_H

#include <stdlib.h>

#include "message.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((returns_nonnull)) static inline void *allocated(void *memory)
{
    if (!memory) {
        say("out of memory");
        exit(EXIT_FAILURE);
    }
    return memory;
}

/* Room for one more item after `count`. The capacity is implied: it doubles at powers of two. */
static inline void *grown(void *items, size_t count, size_t item_size)
{
    if (count & (count - 1))
        return items;
    return allocated(reallocarray(items, count ? 2 * count : 1, item_size));
}

#endif
