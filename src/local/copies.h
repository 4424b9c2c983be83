/* Reads through the local table. A copy is used only after shared memory has shown, at that very
 * moment, that its entry is still the key's current one and is fresh. */
#ifndef SEKALI_COPIES_H
#define SEKALI_COPIES_H

#include "local/table.h"
#include "system/value.h"

/* What a copy is found by: a binding's alias, a short key's own bytes, or else, with a size of 0,
 * the key's digest. The first two spare SHA-256. */
struct copy_name {
    const void *bytes;
    size_t size;
    uint64_t hash; /* the locator, unless it is an alias */
    bool is_alias;
};

static inline struct copy_name name_of_alias(const sekali_alias *alias)
{
    return (struct copy_name){alias->data, alias->size, alias->hash, true};
}

static inline unsigned char *copy_name_bytes(struct copy *copy)
{
    return (unsigned char *)(copy->tags + copy->tag_count);
}

static inline struct copy *copy_of_bytes(const struct sekali_table *table, struct copy_name name)
{
    struct copy *copy = table_find(table, name.hash);
    return copy && copy->name_size == name.size && copy->has_alias == name.is_alias &&
                   memcmp(copy_name_bytes(copy), name.bytes, name.size) == 0
               ? copy
               : NULL;
}

static inline struct copy *copy_of_id(const struct sekali_table *table, const struct key_id *id)
{
    struct copy *copy = table_find(table, id->locator);
    return copy && memcmp(copy->head.id.digest, id->digest, sizeof id->digest) == 0 ? copy : NULL;
}

/* Whether the copy may be served now. If so, that is a use of it and of its entry. If not, it may
 * have been freed. */
__attribute__((always_inline)) static inline bool
copy_holds(const struct store *store, struct sekali_table *table, struct copy *copy, int64_t ttl_ms)
{
    if (!proof_holds(store, &copy->proof, &copy->head,
                     (struct tags){copy->tags, copy->tag_count})) {
        table_remove(table, copy->hash);
        return false;
    }
    copy->was_hit = true;
    return head_judge(&copy->head, ttl_ms, 0) == FOUND_FRESH;
}

/* Fills the query as entry_read() would. `out` stays empty if the copy has a keeper's value. False
 * if the copy will not do, and then it may have been freed. */
__attribute__((always_inline)) static inline bool copy_read(const struct store *store,
                                                            struct sekali_table *table,
                                                            struct copy *copy, struct query *query)
{
    const struct head *head = &copy->head;
    sekali_value *out = query->out;
    size_t size = copy->kept ? 0 : head->size;
    if (!copy_holds(store, table, copy, query->ttl_ms) || (query->maps && size > LARGEST_IN_LOG) ||
        !value_reserve(out, size))
        return false;
    if (size > 0)
        memcpy(out->data, copy_name_bytes(copy) + copy->name_size, size);
    out->size = size;
    out->tag = (sekali_tag)head->encoding;
    query->found = FOUND_FRESH;
    query->entry.head = *head;
    return true;
}

/* After entry_read() has given a fresh value: copies it if it was hit before, and says whether it
 * did. An alias stands for the caller's `tags` too, so its copy ends when one of those does. */
bool copies_admit(const struct store *store, sekali_keeper *keeper, const struct copy_name *name,
                  struct tags tags, const struct query *query);

/* After a hit on an entry whose copy was not offered yet: lets the keeper keep what it decoded. */
void copies_offer(sekali_keeper *keeper, void *context, uint64_t hash, const struct query *query);

#endif
