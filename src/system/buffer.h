/* A growable run of bytes, and the varint that frames names. A zeroed buffer is empty. */
#ifndef SEKALI_KEY_BUFFER_H
#define SEKALI_KEY_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    unsigned char *data;
    size_t size;
    size_t capacity;
};

/* All of these give false when memory runs out, and leave the buffer as it was. */
bool buffer_grow(struct buffer *buffer, size_t extra);
bool buffer_append(struct buffer *buffer, const void *data, size_t size);

static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
    return extra <= buffer->capacity - buffer->size || buffer_grow(buffer, extra);
}

/* memcpy() for the few bytes of a name or a field, where the call would cost more than the copy. */
static inline void copy_short(unsigned char *out, const void *data, size_t size)
{
    const unsigned char *in = data;
    if (size >= 16) {
        for (size_t at = 0; at + 16 < size; at += 16) {
            __asm__("" : "+r"(at)); /* or gcc makes the loop a slow `rep movs` */
            memcpy(out + at, in + at, 16);
        }
        memcpy(out + size - 16, in + size - 16, 16);
    } else if (size >= 8) {
        memcpy(out, in, 8);
        memcpy(out + size - 8, in + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, in, 4);
        memcpy(out + size - 4, in + size - 4, 4);
    } else if (size > 0) {
        out[0] = in[0];
        out[size / 2] = in[size / 2];
        out[size - 1] = in[size - 1];
    }
}

enum { VARINT_MAX_BYTES = 10 };

/* Unsigned LEB128. Returns the end of what it wrote. */
static inline unsigned char *put_varint(unsigned char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (unsigned char)(number | 0x80);
    *out++ = (unsigned char)number;
    return out;
}

#endif
