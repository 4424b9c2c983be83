/* Allocation for a program that has nothing to save: running out of memory ends it. */
#ifndef TUI_ALLOCATE_H
#define TUI_ALLOCATE_H

#include <err.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void *allocated(void *memory)
{
    if (!memory)
        err(EXIT_FAILURE, "cannot go on");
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
