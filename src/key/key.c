/* Uses a built key: its digest, status, fields and copies. */
#include "key.h"

#include "layout.h"
#include "sha256.h"

#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static const size_t buffer_offsets[] = {
    offsetof(sekali_key, encoded), offsetof(sekali_key, fields),   offsetof(sekali_key, inputs),
    offsetof(sekali_key, paths),   offsetof(sekali_key, excluded), offsetof(sekali_key, cwd),
    offsetof(sekali_key, tags),
};
#define BUFFER_COUNT (sizeof buffer_offsets / sizeof *buffer_offsets)

static struct buffer *buffer_of(sekali_key *key, size_t index)
{
    return (struct buffer *)((char *)key + buffer_offsets[index]);
}

void sekali_key_free(sekali_key *key)
{
    for (size_t index = 0; key && index < BUFFER_COUNT; index++)
        free(buffer_of(key, index)->data);
    free(key);
}

sekali_key *key_clone(const sekali_key *key)
{
    sekali_key *copy = key ? malloc(sizeof *copy) : NULL;
    if (!copy)
        return NULL;
    memcpy(copy, key, sizeof *copy);
    bool copied = true;
    for (size_t index = 0; index < BUFFER_COUNT; index++) {
        struct buffer *buffer = buffer_of(copy, index), original = *buffer;
        *buffer = (struct buffer){0};
        copied = copied && buffer_append(buffer, original.data, original.size);
    }
    if (copied)
        return copy;
    sekali_key_free(copy);
    return NULL;
}

static const struct key_error *error_of(const sekali_key *key)
{
    static const struct key_error no_key = {SEKALI_NO_MEMORY, "no memory for the key"};
    static const struct key_error open_group = {SEKALI_INVALID, "a group lacks sekali_key_end()"};
    static const struct key_error many_tags = {SEKALI_INVALID, "it has more than 4096 tags"};
    _Static_assert(SEKALI_MAX_TAGS == 4096, "the text gives the limit");
    if (!key)
        return &no_key;
    if (key->error.status != SEKALI_OK)
        return &key->error;
    if (key->has_too_many_tags)
        return &many_tags;
    if (key->depth > 0 && atomic_load(&key->used_with_open_group))
        return &open_group;
    return &key->input_error;
}

sekali_result sekali_key_status(const sekali_key *key)
{
    return error_of(key)->status;
}

const char *sekali_key_status_text(const sekali_key *key)
{
    const struct key_error *error = error_of(key);
    return error->status == SEKALI_OK ? "ok" : error->text;
}

static size_t field_end(const sekali_key *key, const struct field *field)
{
    return (size_t)field->item + ITEM_HEADER_BYTES + key->encoded.data[field->item + 1];
}

/* Copies the fields in name order to `gathered`, or else adds them to `hash`. Returns their size.
 */
static inline size_t put_in_order(const sekali_key *key, unsigned char *gathered,
                                  struct sha256 *hash)
{
    size_t start = 0, size = key->namespace_end, done = 0;
    for (uint32_t at = key->order.first;; at = fields_of(key)[at].next) {
        if (gathered)
            copy_short(gathered + done, key->encoded.data + start, size);
        else
            key_sha256_add(hash, key->encoded.data + start, size);
        done += size;
        if (at == NO_FIELD)
            return done;
        start = fields_of(key)[at].start;
        size = field_end(key, &fields_of(key)[at]) - start;
    }
}

static void identify_long(const sekali_key *key, struct key_id *id)
{
    struct sha256 hash;
    key_sha256_start(&hash);
    put_in_order(key, NULL, &hash);
    key_sha256_finish(&hash, id->digest);
    key_id_locate(id);
}

bool key_as_short(const sekali_key *key, struct short_key *message)
{
    if (key->encoded.size > SHORT_KEY_BYTES)
        return false;
    message->bytes = key->order.shuffled ? message->gathered : key->encoded.data;
    message->size =
        key->order.shuffled ? put_in_order(key, message->gathered, NULL) : key->encoded.size;
    return true;
}

uint64_t key_locate_short(const struct short_key *message)
{
    return XXH3_64bits(message->bytes, message->size);
}

void key_identify(const sekali_key *key, struct key_id *id)
{
    struct short_key message;
    if (!key_as_short(key, &message)) {
        identify_long(key, id);
        return;
    }
    id->locator = key_locate_short(&message);
    key_sha256(message.bytes, message.size, id->digest);
}

sekali_result key_finish(sekali_key *key)
{
    if (!key || key->error.status != SEKALI_OK || key->has_too_many_tags)
        return sekali_key_status(key);
    if (key->depth > 0) {
        atomic_store(&key->used_with_open_group, true);
        return SEKALI_INVALID;
    }
    return SEKALI_OK;
}

bool key_has_files(const sekali_key *key)
{
    return key && key->inputs.size > 0;
}

const char *key_namespace(const sekali_key *key, size_t *size)
{
    *size = key ? key->namespace_end - key->namespace_start : 0;
    return *size ? (const char *)key->encoded.data + key->namespace_start : "";
}

size_t key_fields(const sekali_key *key, struct key_field *fields, size_t room)
{
    if (!key || key->error.status != SEKALI_OK || key->depth > 0)
        return 0;
    const char *encoded = (const char *)key->encoded.data;
    uint32_t at = key->order.first;
    for (size_t filled = 0; filled < room && at != NO_FIELD; filled++) {
        const struct field *field = &fields_of(key)[at];
        fields[filled] = (struct key_field){
            .name = encoded + field->name,
            .name_size = field->item - field->name,
            .value_hash = XXH3_64bits(encoded + field->item, field_end(key, field) - field->item),
            .item = key->encoded.data + field->item,
        };
        at = field->next;
    }
    return field_count(key);
}
