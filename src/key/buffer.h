/* A growable run of bytes, and the varint that frames names. A zeroed buffer is empty. */
#ifndef SEKALI_KEY_BUFFER_H
#define SEKALI_KEY_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

enum {
    VARINT_MAX_BYTES = 10
};

/* Unsigned LEB128. Returns the end of what it wrote. */
static inline unsigned char *put_varint(unsigned char *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (unsigned char)(number | 0x80);
    *out++ = (unsigned char)number;
    return out;
}

#endif
