#ifndef SEKALI_COPY_PIECE_H
#define SEKALI_COPY_PIECE_H

#include <string.h>

/* memcpy() for up to a page. From about 2 KB glibc uses `rep movsb`, which on AMD processors is
 * several times slower when both addresses lie at nearly the same place in their pages. */
static inline void copy_piece(void *to, const void *from, size_t size)
{
    enum { SLICE_BYTES = 2048 };
    for (size_t done = 0; done < size; done += SLICE_BYTES) {
        size_t slice = size - done < SLICE_BYTES ? size - done : SLICE_BYTES;
        /* Hides the bound, or the compiler would put a `rep movs` of its own here. */
        __asm__("" : "+r"(slice));
        memcpy((char *)to + done, (const char *)from + done, slice);
    }
}

#endif
