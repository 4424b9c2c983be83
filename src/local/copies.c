#include "local/copies.h"

enum { MOST_COPIED_TAGS = 127 };

void copies_admit(const struct store *store, sekali_keeper *keeper, const struct short_key *key,
                  const struct query *query)
{
    const struct entry *entry = &query->entry;
    const struct head *head = &entry->head;
    struct sekali_table *table = table_note_hit(keeper, entry, store->max_size);
    uint64_t tags[MOST_COPIED_TAGS + 1];
    size_t tag_count = head_tag_count(head);
    if (!table || (query->maps && head_has_file(head)) || tag_count > MOST_COPIED_TAGS ||
        table_find(table, head->id.locator) ||
        (tag_count > 0 && !tags_read(store, entry->position, head, tags)))
        return;
    struct proof proof = proof_of(store, query);

    /* Nothing below reads the store, so no fault can cut it off. */
    table_set_allowance(table, proof.origin, store->max_size);
    struct copy *copy =
        table_allocate(table, sizeof *copy + tag_count * sizeof *tags + key->size + head->size);
    if (!copy)
        return;
    copy->proof = proof;
    copy->head = *head;
    copy->tag_count = (uint8_t)tag_count;
    copy->key_size = (uint16_t)key->size;
    memcpy(copy->tags, tags, tag_count * sizeof *tags);
    memcpy(copy_key(copy), key->bytes, key->size);
    if (head->size > 0)
        memcpy(copy_key(copy) + key->size, query->out->data, head->size);
    table_add(table, copy);
}

void copies_offer(sekali_keeper *keeper, void *context, const struct query *query)
{
    const struct head *head = &query->entry.head;
    /* Decoding may have run the application's code, and so any other lookup. */
    struct copy *copy = table_find(keeper->table, head->id.locator);
    if (!copy || copy->was_offered || copy->head.check != head->check ||
        copy->head.version != head->version || copy->head.value_sum != head->value_sum ||
        copy->head.tag != head->tag)
        return;
    copy->was_offered = true;
    size_t bytes = 0;
    void *kept = keeper->keep(context, query->out, &bytes);
    if (kept)
        table_keep(keeper->table, copy,
                   (size_t)(copy_key(copy) + copy->key_size - (unsigned char *)copy), kept, bytes);
}
