/* Reads through the local table. A copy is used only after shared memory has shown, at that very
 * moment, that its entry is still the key's current one and is fresh. */
#ifndef SEKALI_COPIES_H
#define SEKALI_COPIES_H

#include "local/table.h"
#include "system/value.h"

static inline unsigned char *copy_key(struct copy *copy)
{
    return (unsigned char *)(copy->tags + copy->tag_count);
}

/* The copy of a short key, by its bytes. That spares SHA-256. */
static inline struct copy *copy_of_bytes(const struct sekali_table *table, uint64_t locator,
                                         const struct short_key *key)
{
    struct copy *copy = table_find(table, locator);
    return copy && copy->key_size == key->size && memcmp(copy_key(copy), key->bytes, key->size) == 0
               ? copy
               : NULL;
}

static inline struct copy *copy_of_id(const struct sekali_table *table, const struct key_id *id)
{
    struct copy *copy = table_find(table, id->locator);
    return copy && memcmp(copy->head.id.digest, id->digest, sizeof id->digest) == 0 ? copy : NULL;
}

/* Fills the query as entry_read() would. `out` stays empty if the copy has a keeper's value. False
 * if the copy will not do, and then it may have been freed. */
static inline bool copy_read(const struct store *store, struct sekali_table *table,
                             struct copy *copy, struct query *query)
{
    const struct head *head = &copy->head;
    if (!proof_holds(store, &copy->proof, head, (struct tags){copy->tags, copy->tag_count})) {
        table_remove(table, head->id.locator);
        return false;
    }
    sekali_value *out = query->out;
    size_t size = copy->kept ? 0 : head->size;
    if (head_judge(head, query->ttl_ms, 0) != FOUND_FRESH ||
        (query->maps && size > LARGEST_IN_LOG) || !value_reserve(out, size))
        return false;
    if (size > 0)
        memcpy(out->data, copy_key(copy) + copy->key_size, size);
    out->size = size;
    out->tag = (sekali_tag)head->tag;
    query->found = FOUND_FRESH;
    query->entry.head = *head;
    copy->was_hit = true;
    return true;
}

/* After entry_read() has given a fresh value: copies it if it was hit before. The key's size is 0
 * unless it is short. */
void copies_admit(const struct store *store, sekali_keeper *keeper, const struct short_key *key,
                  const struct query *query);

/* After a hit from a copy that was not offered yet: lets the keeper keep what it decoded. */
void copies_offer(sekali_keeper *keeper, void *context, const struct query *query);

#endif
