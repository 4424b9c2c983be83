#include "cache/tags.h"

#include "cache/handle.h"
#include "entries/cutoffs.h"
#include "entries/read.h"
#include "inputs/found.h"

#include <stdlib.h>

uint64_t tags_store_of(const sekali *cache)
{
    const char *path = sekali_path(cache);
    return XXH3_64bits_withSeed(path, strlen(path), handle_generation(cache));
}

struct reading {
    const struct head *head;
    uint64_t *words;
};

/* SEKALI_MISS if the entry is gone. */
static sekali_result read_tags(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    enum { TRIES = 32 };
    const struct reading *reading = argument;
    const struct head *head = reading->head;
    struct query query = {.id = &head->id, .ttl_ms = SEKALI_FOREVER, .stale_ms = SEKALI_FOREVER};
    for (int tries = 0; tries < TRIES; tries++) {
        sekali_result result = entry_read(store, &query);
        if (result != SEKALI_OK || query.found > FOUND_EXPIRED ||
            query.entry.head.version != head->version)
            return result == SEKALI_OK ? SEKALI_MISS : result;
        if (tags_read(store, query.entry.position, head, reading->words))
            return SEKALI_OK;
    }
    return SEKALI_MISS;
}

void tags_note_use(sekali *cache, const struct head *head, sekali_inputs *used_by)
{
    if (head->tag_bytes == 0)
        return;
    struct reading reading = {head, malloc(head->tag_bytes)};
    if (reading.words && handle_run(cache, read_tags, &reading) == SEKALI_OK)
        list_add_tags(used_by, tags_store_of(cache),
                      (struct tags){reading.words, head_tag_count(head)});
    else
        sekali_inputs_reject(used_by, "a result that it used was removed meanwhile");
    free(reading.words);
}

void sekali_inputs_tag(sekali_inputs *inputs, sekali *cache, const char *tag, size_t size)
{
    if (!inputs)
        return;
    if (!tag && size > 0)
        sekali_inputs_reject(inputs, "a tag is NULL");
    else
        list_add_tags(inputs, tags_store_of(cache),
                      (struct tags){&(uint64_t){key_tag_hash(tag, size)}, 1});
}
