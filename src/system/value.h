#ifndef SEKALI_VALUE_H
#define SEKALI_VALUE_H

#include "sekali.h"

#include <stdbool.h>

bool value_grow(sekali_value *value, size_t capacity);

static inline bool value_reserve(sekali_value *value, size_t capacity)
{
    return capacity <= value->capacity || value_grow(value, capacity);
}

/* The `resize` of a value whose data is a mapping of `capacity` bytes. */
void *value_resize_mapping(sekali_value *value, size_t capacity);

/* For a value whose memory is the library's. */
void value_adopt_mapping(sekali_value *value, void *data, size_t size);

static inline void value_clear(sekali_value *value)
{
    if (value->resize == value_resize_mapping)
        sekali_value_free(value);
    value->size = 0;
    value->tag = SEKALI_TAG_RAW;
    value->incomplete = 0;
}

#endif
