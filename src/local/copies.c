#include "local/copies.h"

enum { MOST_COPIED_TAGS = 127 };

/* Adds those that the first `count` lack, and gives the new count. */
static size_t add_tags(uint64_t *hashes, size_t count, struct tags added)
{
    struct tags own = {hashes, count};
    for (size_t i = 0; i < added.count; i++) {
        if (!tags_include(own, (struct tags){&added.hashes[i], 1}))
            hashes[count++] = added.hashes[i];
    }
    return count;
}

bool copies_admit(const struct store *store, sekali_keeper *keeper, const struct copy_name *name,
                  struct tags tags, const struct query *query)
{
    const struct entry *entry = &query->entry;
    const struct head *head = &entry->head;
    struct sekali_table *table = table_note_hit(keeper, entry, store->max_size);
    uint64_t hashes[MOST_COPIED_TAGS + 1];
    size_t tag_count = head_tag_count(head);
    tags.count = name->is_alias ? tags.count : 0;
    if (!table || (query->maps && head_has_file(head)) || name->size > UINT16_MAX ||
        tag_count + tags.count > MOST_COPIED_TAGS || table_find(table, name->hash) ||
        (tag_count > 0 && !tags_read(store, entry->position, head, hashes)))
        return false;
    tag_count = add_tags(hashes, tag_count, tags);
    struct proof proof = proof_of(store, query);

    /* Nothing below reads the store, so no fault can cut it off. */
    table_set_allowance(table, proof.origin, store->max_size);
    struct copy *copy =
        table_allocate(table, sizeof *copy + tag_count * sizeof *hashes + name->size + head->size);
    if (!copy)
        return false;
    copy->hash = name->hash;
    copy->proof = proof;
    copy->head = *head;
    copy->tag_count = (uint8_t)tag_count;
    copy->name_size = (uint16_t)name->size;
    copy->has_alias = name->is_alias;
    memcpy(copy->tags, hashes, tag_count * sizeof *hashes);
    if (name->size > 0)
        memcpy(copy_name_bytes(copy), name->bytes, name->size);
    if (head->size > 0)
        memcpy(copy_name_bytes(copy) + name->size, query->out->data, head->size);
    table_add(table, copy);
    return true;
}

void copies_offer(sekali_keeper *keeper, void *context, uint64_t hash, const struct query *query)
{
    const struct head *head = &query->entry.head;
    /* Decoding may have run the application's code, and so any other lookup. */
    struct copy *copy = table_find(keeper->table, hash);
    if (!copy || copy->was_offered || copy->head.check != head->check ||
        copy->head.version != head->version || copy->head.value_sum != head->value_sum ||
        copy->head.encoding != head->encoding)
        return;
    copy->was_offered = true;
    size_t bytes = 0;
    void *kept = keeper->keep(context, query->out, &bytes);
    if (kept)
        table_keep(keeper->table, copy,
                   (size_t)(copy_name_bytes(copy) + copy->name_size - (unsigned char *)copy), kept,
                   bytes);
}
