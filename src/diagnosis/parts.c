/* A part's label comes from the field's value, so only one that looks like a programmer's word is
 * taken. The rest, such as an id or a token that serves as a map's key, stays in the field. */
#include "diagnosis/parts.h"

#include "diagnosis/block.h"
#include "key/layout.h"

#include <xxhash.h>

enum { LONGEST_LABEL = 24, MOST_LABEL_DIGITS = 2, DEEPEST_MAP = 3 };

struct text {
    const char *start;
    size_t size;
};

static size_t item_size(const unsigned char *item)
{
    return ITEM_HEADER_BYTES + (size_t)item[1];
}

static struct text payload_of(const unsigned char *item)
{
    return (struct text){(const char *)item + ITEM_HEADER_BYTES, item[1]};
}

static bool is_word(struct text label)
{
    size_t digits = 0;
    for (size_t i = 0; i < label.size; i++) {
        const char c = label.start[i];
        if (c >= '0' && c <= '9')
            digits++;
        else if (!((c | ' ') >= 'a' && (c | ' ') <= 'z') && c != '_' && c != '-')
            return false;
    }
    return digits < label.size && digits <= MOST_LABEL_DIGITS && label.size <= LONGEST_LABEL;
}

/* The part of that name, which is made if it is new. NULL if there can be none. */
static struct key_field *part_named(struct parts *parts, const struct key_field *whole, char opener,
                                    struct text label)
{
    char name[DIAGNOSIS_NAME_SIZE];
    const size_t size = whole->name_size + 1 + label.size + (opener == '[');
    if (size >= sizeof name || !is_word(label))
        return NULL;
    char *end = mempcpy(name, whole->name, whole->name_size);
    *end++ = opener;
    *(char *)mempcpy(end, label.start, label.size) = ']';
    for (size_t i = 0; i < parts->count; i++)
        if (parts->fields[i].name_size == size && !memcmp(parts->names[i], name, size))
            return &parts->fields[i];
    if (parts->count >= parts->room)
        return NULL;
    struct key_field *part = &parts->fields[parts->count];
    *part = (struct key_field){.name = memcpy(parts->names[parts->count++], name, size),
                               .name_size = size};
    return part;
}

static void split_query(struct key_field *field, struct parts *parts)
{
    const struct text url = payload_of(field->item);
    const char *end = url.start + url.size;
    const char *mark = memchr(url.start, '?', url.size);
    uint64_t rest = XXH3_64bits(url.start, (mark ? mark : end) - url.start);
    while (mark && mark < end) {
        const char *pair = mark + 1;
        mark = memchr(pair, '&', end - pair);
        const size_t size = (mark ? mark : end) - pair;
        const char *equals = memchr(pair, '=', size);
        struct key_field *part =
            equals ? part_named(parts, field, '?', (struct text){pair, equals - pair}) : NULL;
        uint64_t *hash = part ? &part->value_hash : &rest;
        *hash = mix(*hash, XXH3_64bits(pair, size));
    }
    field->value_hash = rest;
}

static void split(struct key_field *field, struct parts *parts, unsigned depth);

static void split_map(struct key_field *field, struct parts *parts, unsigned depth)
{
    const unsigned char *end = field->item + item_size(field->item);
    uint64_t rest = ITEM_MAP;
    for (const unsigned char *label = field->item + ITEM_HEADER_BYTES; label < end;) {
        const unsigned char *value = label + item_size(label), *next = value + item_size(value);
        struct key_field *part =
            label[0] == ITEM_STR ? part_named(parts, field, '[', payload_of(label)) : NULL;
        if (part && !part->value_hash) {
            part->item = value;
            part->value_hash = XXH3_64bits(value, item_size(value));
            split(part, parts, depth + 1);
        } else {
            rest = mix(rest, XXH3_64bits(label, next - label));
        }
        label = next;
    }
    field->value_hash = rest;
}

static void split(struct key_field *field, struct parts *parts, unsigned depth)
{
    if (field->item[0] == ITEM_STR)
        split_query(field, parts);
    else if (field->item[0] == ITEM_MAP && depth < DEEPEST_MAP)
        split_map(field, parts, depth);
}

void parts_split(struct key_field *field, struct parts *parts)
{
    split(field, parts, 0);
}
