#ifndef SEKALI_VALUE_H
#define SEKALI_VALUE_H

#include "sekali.h"

#include <stdbool.h>

bool value_grow(sekali_value *value, size_t capacity);

static inline bool value_reserve(sekali_value *value, size_t capacity)
{
    return capacity <= value->capacity || value_grow(value, capacity);
}

static inline void value_clear(sekali_value *value)
{
    value->size = 0;
    value->tag = SEKALI_TAG_RAW;
    value->incomplete = 0;
}

#endif
