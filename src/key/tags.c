/* Sets of tags, kept as sorted hashes. */
#include "key.h"

#include "layout.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t key_tag_hash(const char *tag, size_t size)
{
    return XXH3_64bits(tag, size) >> 1;
}

uint64_t namespace_hash(const char *name, size_t size)
{
    return XXH3_64bits(name, size) | 1;
}

uint64_t key_namespace_tag(const sekali_key *key)
{
    size_t size;
    const char *name = key_namespace(key, &size);
    return tag_of_namespace(namespace_hash(name, size));
}

struct tags tags_in(const struct buffer *set)
{
    return (struct tags){(const uint64_t *)set->data, set->size / sizeof(uint64_t)};
}

bool tags_include(struct tags tags, struct tags wanted)
{
    /* Each search goes on from the last, since the two are mostly in the same order. */
    for (size_t i = 0, at = 0; i < wanted.count; i++) {
        size_t left = tags.count;
        for (; left > 0 && tags.hashes[at] != wanted.hashes[i]; left--)
            at = at + 1 < tags.count ? at + 1 : 0;
        if (left == 0)
            return false;
    }
    return true;
}

static size_t place_of(struct tags tags, uint64_t hash)
{
    size_t low = 0;
    for (size_t high = tags.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (tags.hashes[middle] < hash)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool tags_add(struct buffer *set, struct tags added, struct key_error *error)
{
    for (size_t next = 0; next < added.count; next++) {
        const uint64_t *hash = &added.hashes[next];
        struct tags tags = tags_in(set);
        size_t at = place_of(tags, *hash);
        if (at < tags.count && tags.hashes[at] == *hash)
            continue;
        if (tags.count == SEKALI_MAX_TAGS)
            return key_fail(error, SEKALI_INVALID, "it has more than %d tags", SEKALI_MAX_TAGS);
        if (!buffer_append(set, hash, sizeof *hash))
            return key_fail_memory(error);
        uint64_t *hashes = (uint64_t *)set->data;
        memmove(hashes + at + 1, hashes + at, (tags.count - at) * sizeof *hashes);
        hashes[at] = *hash;
    }
    return true;
}

void key_add_tags(sekali_key *key, struct tags tags)
{
    struct key_error error;
    error.status = SEKALI_OK;
    if (!key || tags_add(&key->tags, tags, &error))
        return;
    if (error.status == SEKALI_INVALID)
        key->has_too_many_tags = true;
    else
        key_fail_memory(&key->error);
}

sekali_key *key_without_excess_tags(const sekali_key *key)
{
    sekali_key *copy = key && key->has_too_many_tags ? key_clone(key) : NULL;
    if (copy)
        copy->has_too_many_tags = false;
    return copy;
}

void sekali_key_tag(sekali_key *key, const char *tag, size_t size)
{
    if (key && !tag && size > 0)
        key_fail(&key->error, SEKALI_INVALID, "a tag is NULL");
    else
        key_add_tags(key, (struct tags){&(uint64_t){key_tag_hash(tag, size)}, 1});
}

struct tags key_tags(const sekali_key *key)
{
    return key ? tags_in(&key->tags) : (struct tags){0};
}
