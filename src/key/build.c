/* Builds a key: the calls of sekali.h that add to one. Each encodes its field at once, and a key
 * that is reset keeps its buffers, so a reused key allocates nothing. After an error they do
 * nothing. */
#include "content.h"
#include "layout.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHOWN_NAME_BYTES = 200 };

bool key_fail(struct key_error *error, sekali_result status, const char *format, ...)
{
    if (error->status != SEKALI_OK)
        return false;
    error->status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

bool key_fail_memory(struct key_error *error)
{
    return key_fail(error, SEKALI_NO_MEMORY, "no memory for the key");
}

/* An error that names the newest field, which is the one being built. */
__attribute__((cold)) static bool fail_field(sekali_key *key, const char *problem)
{
    const struct field *field = &fields_of(key)[field_count(key) - 1];
    uint32_t size = field->item - field->name;
    return key_fail(&key->error, SEKALI_INVALID, "field \"%.*s\" %s",
                    (int)(size < SHOWN_NAME_BYTES ? size : SHOWN_NAME_BYTES),
                    (const char *)key->encoded.data + field->name, problem);
}

static inline bool usable(const sekali_key *key)
{
    return key && key->error.status == SEKALI_OK;
}

/* Appends a length and a name, and leaves room for any one item after it. */
__attribute__((always_inline)) static inline bool put_name(sekali_key *key, const char *name,
                                                           uint32_t *start, uint32_t *end)
{
    struct buffer *encoded = &key->encoded;
    size_t size = strlen(name);
    if ((uint64_t)encoded->size + size > UINT32_MAX - VARINT_MAX_BYTES)
        return key_fail(&key->error, SEKALI_INVALID, "the key's names and fields pass 4 GiB");
    if (!buffer_reserve(encoded,
                        VARINT_MAX_BYTES + size + ITEM_HEADER_BYTES + ITEM_MAX_PAYLOAD_BYTES))
        return key_fail_memory(&key->error);
    unsigned char *text = put_varint(encoded->data + encoded->size, size);
    *start = (uint32_t)(text - encoded->data);
    *end = *start + (uint32_t)size;
    encoded->size = *end;
    copy_short(text, name, size);
    return true;
}

__attribute__((always_inline)) static inline bool start_field(sekali_key *key, const char *name)
{
    if (!name)
        return key_fail(&key->error, SEKALI_INVALID, "a field's name is NULL");
    if (!buffer_reserve(&key->fields, sizeof(struct field)))
        return key_fail_memory(&key->error);
    uint32_t added = field_count(key);
    struct field *field = &fields_of(key)[added];
    field->start = (uint32_t)key->encoded.size;
    field->lead = name[0] ? (unsigned char)name[0] << 8 | (unsigned char)name[1] : 0;
    if (!put_name(key, name, &field->name, &field->item))
        return false;
    key->fields.size += sizeof *field;
    return key_link_field(key, added) || fail_field(key, "is used twice");
}

/* Starts a field, or an item of the open group. Returns where its payload goes, or NULL. */
__attribute__((always_inline)) static inline unsigned char *
start_item(sekali_key *key, const char *name, enum item_type type)
{
    if (!usable(key))
        return NULL;
    if (key->depth == 0) {
        if (!start_field(key, name))
            return NULL;
    } else if (buffer_reserve(&key->encoded, ITEM_HEADER_BYTES + ITEM_MAX_PAYLOAD_BYTES)) {
        key->groups[key->depth - 1].odd ^= true;
    } else {
        key_fail_memory(&key->error);
        return NULL;
    }
    unsigned char *item = key->encoded.data + key->encoded.size;
    item[0] = (unsigned char)type;
    return item + ITEM_HEADER_BYTES;
}

static inline void end_item(sekali_key *key, unsigned char *payload, size_t size)
{
    key->encoded.size = (size_t)(payload - key->encoded.data) + size;
    payload[-1] = (unsigned char)size;
}

static void end_long_item(sekali_key *key, unsigned char *payload, const void *data, size_t size)
{
    payload[-ITEM_HEADER_BYTES] |= ITEM_DIGESTED;
    content_digest(data, size, payload);
    end_item(key, payload, SEKALI_DIGEST_SIZE);
}

static void add_item(sekali_key *key, const char *name, enum item_type type, const void *data,
                     size_t size)
{
    unsigned char *payload = start_item(key, name, type);
    if (!payload)
        return;
    if (size == 0) {
        end_item(key, payload, 0);
    } else if (!data) {
        fail_field(key, "has a size but no data");
    } else if (size > ITEM_MAX_PAYLOAD_BYTES) {
        end_long_item(key, payload, data, size);
    } else {
        end_item(key, payload, size);
        copy_short(payload, data, size);
    }
}

sekali_key *sekali_key_new(const char *name_space)
{
    sekali_key *key = malloc(sizeof *key);
    if (key)
        memset(key, 0, offsetof(sekali_key, error));
    sekali_key_reset(key, name_space);
    return key;
}

void sekali_key_reset(sekali_key *key, const char *name_space)
{
    if (!key)
        return;
    key->encoded.size = key->fields.size = key->tags.size = 0;
    key->inputs.size = key->paths.size = key->excluded.size = key->cwd.size = 0;
    key->order = (struct field_order){.first = NO_FIELD, .last = NO_FIELD, .root = NO_FIELD};
    key->namespace_start = key->namespace_end = 0;
    key->depth = 0;
    key->noted = key->has_too_many_tags = false;
    atomic_store_explicit(&key->used_with_open_group, false, memory_order_relaxed);
    key->error.status = key->input_error.status = SEKALI_OK;
    if (name_space)
        put_name(key, name_space, &key->namespace_start, &key->namespace_end);
    else
        key_fail(&key->error, SEKALI_INVALID, "the namespace is NULL");
}

void sekali_key_str(sekali_key *key, const char *name, const char *text)
{
    add_item(key, name, text ? ITEM_STR : ITEM_NULL, text, text ? strlen(text) : 0);
}

void sekali_key_strn(sekali_key *key, const char *name, const char *text, size_t size)
{
    add_item(key, name, ITEM_STR, text, size);
}

void sekali_key_bytes(sekali_key *key, const char *name, const void *data, size_t size)
{
    add_item(key, name, ITEM_BYTES, data, size);
}

void sekali_key_int(sekali_key *key, const char *name, int64_t number)
{
    unsigned char *payload = start_item(key, name, ITEM_INT);
    if (!payload)
        return;
    uint64_t zigzag = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
    end_item(key, payload, (size_t)(put_varint(payload, zigzag) - payload));
}

void sekali_key_float(sekali_key *key, const char *name, double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    bits = htobe64(bits);
    add_item(key, name, ITEM_FLOAT, &bits, sizeof bits);
}

void sekali_key_bool(sekali_key *key, const char *name, int truth)
{
    unsigned char byte = truth != 0;
    add_item(key, name, ITEM_BOOL, &byte, 1);
}

void sekali_key_null(sekali_key *key, const char *name)
{
    add_item(key, name, ITEM_NULL, NULL, 0);
}

static void open_group(sekali_key *key, const char *name, enum item_type type)
{
    unsigned char *payload = start_item(key, name, type);
    if (!payload)
        return;
    if (key->depth == KEY_MAX_DEPTH) {
        fail_field(key, "nests more than 64 deep");
        return;
    }
    key->groups[key->depth++] = (struct group){.item = key->encoded.size};
    end_item(key, payload, 0);
}

void sekali_key_list(sekali_key *key, const char *name)
{
    open_group(key, name, ITEM_LIST);
}

void sekali_key_map(sekali_key *key, const char *name)
{
    open_group(key, name, ITEM_MAP);
}

void sekali_key_object(sekali_key *key, const char *name, const char *type)
{
    open_group(key, name, ITEM_OBJECT);
    sekali_key_str(key, "", type);
}

void sekali_key_end(sekali_key *key)
{
    if (!usable(key))
        return;
    if (key->depth == 0) {
        key_fail(&key->error, SEKALI_INVALID, "sekali_key_end() with no group open");
        return;
    }
    const struct group *group = &key->groups[--key->depth];
    unsigned char *item = key->encoded.data + group->item;
    unsigned char *payload = item + ITEM_HEADER_BYTES;
    size_t size = key->encoded.size - group->item - ITEM_HEADER_BYTES;
    if (item[0] == ITEM_MAP && group->odd)
        fail_field(key, "has a map with a key but no value");
    else if (size > ITEM_MAX_PAYLOAD_BYTES)
        end_long_item(key, payload, payload, size);
    else
        end_item(key, payload, size);
}

static void add_input(sekali_key *key, const char *name, enum item_type type, const char *path,
                      uint64_t max_files, uint64_t max_bytes)
{
    unsigned char *payload = start_item(key, name, type);
    if (!payload)
        return;
    if (key->depth > 0 || !path) {
        fail_field(key, path ? "has a file inside a group" : "has a NULL path");
        return;
    }
    struct input input = {.item = key->encoded.size,
                          .path = key->paths.size,
                          .max_files = max_files,
                          .max_bytes = max_bytes};
    memset(payload, 0, SEKALI_DIGEST_SIZE);
    end_item(key, payload, SEKALI_DIGEST_SIZE);
    key->noted = key->has_too_many_tags = false;
    if (!buffer_append(&key->paths, path, strlen(path) + 1) ||
        !buffer_append(&key->inputs, &input, sizeof input))
        key_fail_memory(&key->error);
}

void sekali_key_file(sekali_key *key, const char *name, const char *path)
{
    add_input(key, name, ITEM_FILE, path, UINT64_MAX, UINT64_MAX);
}

void sekali_key_file_bounded(sekali_key *key, const char *name, const char *path,
                             uint64_t max_files, uint64_t max_bytes)
{
    add_input(key, name, ITEM_FILE, path, max_files, max_bytes);
}

void sekali_key_glob(sekali_key *key, const char *name, const char *pattern)
{
    add_input(key, name, ITEM_GLOB, pattern, UINT64_MAX, UINT64_MAX);
}

void sekali_key_exclude(sekali_key *key, const char *path)
{
    if (!usable(key))
        return;
    if (!path)
        key_fail(&key->error, SEKALI_INVALID, "an excluded path is NULL");
    else if (!buffer_append(&key->excluded, path, strlen(path) + 1))
        key_fail_memory(&key->error);
}

void sekali_key_reject(sekali_key *key, const char *reason)
{
    if (key)
        key_fail(&key->error, SEKALI_INVALID, "%s", reason ? reason : "the key was rejected");
}
