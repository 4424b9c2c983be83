#include "support/sample.h"

#include "support/dice.h"

#include <string.h>

enum { BLOCK_WORDS = 128 };

void sample_key(sekali_key *key, uint64_t number)
{
    sekali_key_reset(key, "sample");
    sekali_key_int(key, "number", (int64_t)number);
}

/* Fills `block` with the bytes from `offset` on, and gives how many of them count. */
static size_t block_at(const struct sample *sample, size_t offset, uint64_t block[BLOCK_WORDS])
{
    uint64_t state = sample->version << 24 ^ sample->number << 44 ^ (uint64_t)sample->ttl_ms;
    state = dice_roll(&state) + offset;
    size_t left = sample->size - offset;
    size_t size = left < BLOCK_WORDS * sizeof *block ? left : BLOCK_WORDS * sizeof *block;
    for (size_t i = 0; i * sizeof *block < size; i++)
        block[i] = dice_roll(&state);
    return size;
}

bool sample_write(struct sample sample, sekali_value *value)
{
    uint64_t block[BLOCK_WORDS];
    value->size = 0;
    bool whole = sekali_value_append(value, &sample, sizeof sample) == SEKALI_OK;
    while (whole && value->size < sample.size)
        whole =
            sekali_value_append(value, block, block_at(&sample, value->size, block)) == SEKALI_OK;
    return whole;
}

bool sample_read(const sekali_value *value, uint64_t number, struct sample *sample)
{
    uint64_t block[BLOCK_WORDS];
    if (value->size < sizeof *sample)
        return false;
    memcpy(sample, value->data, sizeof *sample);
    bool whole = sample->number == number && sample->size == value->size;
    for (size_t offset = sizeof *sample; whole && offset < value->size; offset += sizeof block)
        whole = !memcmp((const char *)value->data + offset, block, block_at(sample, offset, block));
    return whole;
}
