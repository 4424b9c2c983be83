/* What a key holds. docs/keys.md gives the encoding, which is a stored format.
 *
 * `encoded` has the namespace, then each field in the order of arrival. `fields` links them in name
 * order; while that is also their order of arrival, `encoded` is the very message to hash. */
#ifndef SEKALI_KEY_LAYOUT_H
#define SEKALI_KEY_LAYOUT_H

#include "sekali.h"
#include "system/buffer.h"

#include <stdatomic.h>

enum item_type {
    ITEM_NULL = 'n',
    ITEM_BOOL = 'b',
    ITEM_INT = 'i',
    ITEM_FLOAT = 'f',
    ITEM_STR = 's',
    ITEM_BYTES = 'y',
    ITEM_LIST = 'l',
    ITEM_MAP = 'm',
    ITEM_OBJECT = 'o',
    ITEM_FILE = 'F',
    ITEM_GLOB = 'G',
    ITEM_DIGESTED = 0x80 /* added to the type where a content digest stands for the payload */
};

enum {
    ITEM_HEADER_BYTES = 2, /* the type, and the payload's size */
    ITEM_MAX_PAYLOAD_BYTES = 255,
    KEY_MAX_DEPTH = 64
};

#define NO_FIELD UINT32_MAX

/* Positions are offsets into `encoded`, and links are indexes into `fields`. */
struct field {
    uint32_t start;
    uint32_t name;
    uint32_t item; /* where the name ends */
    int32_t lead;  /* the name's first two bytes, which settle most comparisons */
    uint32_t next; /* in name order */
    uint32_t left, right, level;
};

struct field_order {
    uint32_t first, last;
    uint32_t root;    /* of a search tree that only large, shuffled keys need */
    uint32_t indexed; /* fields in that tree */
    bool shuffled;
};

struct group {
    size_t item; /* its offset in `encoded` */
    bool odd;    /* number of items so far */
};

struct key_error {
    sekali_result status;
    char text[SEKALI_TEXT_SIZE];
};

/* Room for a digest of the stat results of everything that a file field covers. */
struct stat_hash {
    uint64_t low, high;
};

/* A file or glob field. */
struct input {
    size_t item; /* in `encoded`; the payload is the digest as last read */
    size_t path; /* in `paths` */
    uint64_t max_files, max_bytes;
    struct stat_hash stat_hash;
    bool is_missing; /* at the last use */
};

struct sekali_key {
    struct buffer encoded;
    struct buffer fields; /* of struct field */
    struct field_order order;
    uint32_t namespace_start, namespace_end;
    unsigned depth;
    atomic_bool used_with_open_group;

    struct buffer tags;
    bool has_too_many_tags; /* unlike `error`, it lets the fields be completed */
    struct buffer inputs;   /* of struct input */
    struct buffer paths;    /* NUL-terminated, as are the next two */
    struct buffer excluded; /* paths */
    struct buffer cwd;      /* at the last resolve; empty if no path is relative */
    bool noted;             /* the inputs hold a resolve that is yet to be confirmed */

    struct key_error error;       /* stays until a reset */
    struct key_error input_error; /* of the last use */
    struct group groups[KEY_MAX_DEPTH];
};

static inline struct field *fields_of(const sekali_key *key)
{
    return (struct field *)key->fields.data;
}

static inline uint32_t field_count(const sekali_key *key)
{
    return (uint32_t)(key->fields.size / sizeof(struct field));
}

/* Records the error unless there is one already. Returns false, for use in a return statement. */
__attribute__((cold, format(printf, 3, 4))) bool
key_fail(struct key_error *error, sekali_result status, const char *format, ...);
__attribute__((cold)) bool key_fail_memory(struct key_error *error);

/* For a field that its first two bytes do not place last. */
bool key_link_by_name(sekali_key *key, uint32_t added);

/* Links the newest field into the name order; false if its name is taken. */
static inline bool key_link_field(sekali_key *key, uint32_t added)
{
    struct field_order *order = &key->order;
    struct field *fields = fields_of(key);
    if (added > 0 && fields[order->last].lead >= fields[added].lead)
        return key_link_by_name(key, added);
    fields[added].next = NO_FIELD;
    *(added > 0 ? &fields[order->last].next : &order->first) = added;
    order->last = added;
    return true;
}

#endif
