/* Builds the reason for one miss, in words and as names. */
#ifndef SEKALI_DIAGNOSIS_REASON_H
#define SEKALI_DIAGNOSIS_REASON_H

#include "diagnosis/types.h"

/* In the order in which they are added. */
enum change { CHANGED, ADDED, GONE, CHANGE_COUNT };

/* Starts afresh, with a text that names nothing. */
void reason_set(struct diagnosis_reason *reason, const char *text);

/* Appends "a changed" or "; a and b are new", unless there are no names. */
void reason_add(struct diagnosis_reason *reason, enum change change,
                char names[][DIAGNOSIS_NAME_SIZE], size_t count);

/* For a found input. The first `name_size` bytes of the text, if any, name what changed. */
void reason_set_found(struct diagnosis_reason *reason, const char *text, size_t name_size);

/* A name's bits in `involved`, from its id. */
uint64_t reason_filter_bits(uint32_t id);

#endif
