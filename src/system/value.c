/* The growable buffer that carries values. */
#include "system/value.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

bool value_grow(sekali_value *value, size_t capacity)
{
    void *data = value->resize ? value->resize(value, capacity) : realloc(value->data, capacity);
    if (!data) {
        errno = ENOMEM;
        return false;
    }
    value->data = data;
    value->capacity = capacity;
    return true;
}

void *value_resize_mapping(sekali_value *value, size_t capacity)
{
    void *data = malloc(capacity);
    if (!data)
        return NULL;
    memcpy(data, value->data, value->size);
    munmap(value->data, value->capacity);
    value->resize = NULL;
    return data;
}

void value_adopt_mapping(sekali_value *value, void *data, size_t size)
{
    sekali_value_free(value);
    *value = (sekali_value){.data = data, .capacity = size, .resize = value_resize_mapping};
}

sekali_result sekali_value_append(sekali_value *value, const void *data, size_t size)
{
    size_t needed = value->size + size;
    if (size == 0)
        return SEKALI_OK;
    size_t doubled = 2 * value->capacity;
    if (needed < size ||
        (needed > value->capacity && !value_grow(value, needed > doubled ? needed : doubled))) {
        value->incomplete = 1;
        return SEKALI_NO_MEMORY;
    }
    memcpy((char *)value->data + value->size, data, size);
    value->size = needed;
    return SEKALI_OK;
}

void sekali_value_free(sekali_value *value)
{
    if (!value || (value->resize && value->resize != value_resize_mapping))
        return;
    if (value->resize)
        munmap(value->data, value->capacity);
    else
        free(value->data);
    *value = (sekali_value)SEKALI_VALUE_INIT;
}
