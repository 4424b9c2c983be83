/* The tags that a result inherits. */
#ifndef SEKALI_TAGS_H
#define SEKALI_TAGS_H

#include "entries/head.h"

/* Gives the tags of the entry that a lookup found to the computation that uses it. */
void tags_note_use(sekali *cache, const struct head *head, sekali_inputs *used_by);

/* Tags mean nothing in another store than their own, even in a later one at the same path. */
uint64_t tags_store_of(const sekali *cache);

#endif
