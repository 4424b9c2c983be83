/* Buffers grow by doubling, so appending is linear overall. */
#include "system/buffer.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY_BYTES = 256 };

bool buffer_grow(struct buffer *buffer, size_t extra)
{
    if (extra > SIZE_MAX / 4 || buffer->size > SIZE_MAX / 4)
        return false;
    size_t capacity = buffer->capacity ? buffer->capacity * 2 : FIRST_CAPACITY_BYTES;
    if (capacity < buffer->size + extra)
        capacity = buffer->size + extra;
    unsigned char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return true;
    if (!buffer_reserve(buffer, size))
        return false;
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}
