/* What the rest of the library needs from a key. A key without file fields is never written by
 * these calls, so threads may share one. */
#ifndef SEKALI_KEY_H
#define SEKALI_KEY_H

#include "sekali.h"

#include <stdbool.h>
#include <string.h>

/* Both parts depend on the key's encoding alone, and are stored. */
struct key_id {
    unsigned char digest[SEKALI_DIGEST_SIZE];
    /* A quick hash, known long before the digest, that says where in memory to look. */
    uint64_t locator;
};

/* For a digest that is not a short key's. */
static inline void key_id_locate(struct key_id *id)
{
    memcpy(&id->locator, id->digest + sizeof id->locator, sizeof id->locator);
}

/* Part of the stored format, since it decides how the locator is made. */
enum { SHORT_KEY_BYTES = 240 };

/* The message that SHA-256 is given. */
struct short_key {
    const unsigned char *bytes;
    size_t size;
    unsigned char gathered[SHORT_KEY_BYTES];
};

/* SEKALI_OK if the key is complete and has no error. `key` may be NULL. */
sekali_result key_finish(sekali_key *key);

/* These need a finished key whose file fields are read. The first is false if it is not short. */
bool key_as_short(const sekali_key *key, struct short_key *message);
uint64_t key_locate_short(const struct short_key *message);
void key_identify(const sekali_key *key, struct key_id *id);

bool key_has_files(const sekali_key *key);

/* A copy, with the noted state of its files. NULL when memory runs out. */
sekali_key *key_clone(const sekali_key *key);

/* Not NUL-terminated. Also works on a key with an error; empty for NULL. */
const char *key_namespace(const sekali_key *key, size_t *size);

/* The hashes of tags. */
struct tags {
    const uint64_t *hashes;
    size_t count;
};

struct buffer;
struct key_error;

/* The top bit tells the two kinds of tag apart: a caller's, and the one that clearing a namespace
 * invalidates. A result inherits that of each namespace that it looks in. */
uint64_t key_tag_hash(const char *tag, size_t size);
uint64_t namespace_hash(const char *name, size_t size); /* always odd */
enum { ALL_NAMESPACES = 0 };                            /* in place of such a hash */
uint64_t key_namespace_tag(const sekali_key *key);

static inline uint64_t tag_of_namespace(uint64_t name_hash)
{
    return name_hash >> 1 | UINT64_C(1) << 63;
}

/* A second tag that such a result inherits. No entry of the namespace itself has it. */
static inline uint64_t tag_of_dependents(uint64_t namespace_tag)
{
    return namespace_tag ^ UINT64_C(0x5555555555555555);
}

static inline bool tag_is_of_namespace(uint64_t tag)
{
    return tag >> 63;
}

struct tags tags_in(const struct buffer *set);
bool tags_include(struct tags tags, struct tags wanted);
bool tags_add(struct buffer *set, struct tags added, struct key_error *error);

struct tags key_tags(const sekali_key *key);
void key_add_tags(sekali_key *key, struct tags tags);

/* A copy that can name its entry, of a key that was given too many tags. NULL for any other. */
sekali_key *key_without_excess_tags(const sekali_key *key);

struct key_field {
    const char *name; /* not NUL-terminated */
    size_t name_size;
    uint64_t value_hash;       /* of the type and content */
    const unsigned char *item; /* its encoding */
};

/* Fills up to `room` fields of a resolved key, in name order; returns how many it has in all. */
size_t key_fields(const sekali_key *key, struct key_field *fields, size_t room);

#endif
