/* Spells a call's namespace, fields and tags as an alias, which is far cheaper to make than a key:
 * strings are copied in whole words, and nothing is sorted.
 *
 * Two calls may have the same alias only if they have the same key and tags. That holds because an
 * alias can be read back from its end. The top byte of each value's last word gives the value's
 * type, and with it the number of words before that belong to the value. */
#include "php_sekali.h"

enum {
    WORD_BYTES = sizeof(zend_ulong),
    MARK_SHIFT = 8 * (WORD_BYTES - 1),
    /* A string's mark is this plus its length. The other marks are PHP's types. */
    STRING_MARK = 16,
    LONGEST_STRING = UINT8_MAX - STRING_MARK,
    STRING_WORDS = LONGEST_STRING / WORD_BYTES + 1,
    DEEPEST_ARRAY = 4,
    /* Room is checked before each item of an array. This much can follow one check: the item's
     * label and value, the marks of the arrays that end there, and a tag. */
    SPARE_WORDS = 3 * STRING_WORDS + DEEPEST_ARRAY + 1,
};
_Static_assert(EXT_ALIAS_BYTES / WORD_BYTES >= 2 * STRING_WORDS + SPARE_WORDS, "room to start");

#define HASH_FACTOR UINT64_C(0x9E3779B97F4A7C15)

/* The functions below give false for what has no alias: what is too long or too deep, an object,
 * and a reference, which PHP code could change between the making of the alias and of the key. */
struct writer {
    zend_ulong *next;
    uint64_t hash;
};

/* The products do not wait for each other. */
static zend_always_inline void mix(struct writer *writer, uint64_t word)
{
    writer->hash = (writer->hash << 23 | writer->hash >> 41) + word * HASH_FACTOR;
}

static zend_always_inline void put_word(struct writer *writer, zend_ulong word, bool is_hashed)
{
    *writer->next++ = word;
    if (is_hashed)
        mix(writer, word);
}

static zend_always_inline zend_ulong marked(zend_ulong mark, zend_ulong rest)
{
    return mark << MARK_SHIFT | rest;
}

/* PHP pads a string and its NUL to whole words, but does not clear the padding. */
static zend_always_inline bool put_string(struct writer *writer, const zend_string *text,
                                          bool is_hashed)
{
    size_t length = ZSTR_LEN(text), left = length;
    const char *bytes = ZSTR_VAL(text);
    zend_ulong word;
    memcpy(&word, bytes, WORD_BYTES);
    for (; left >= WORD_BYTES; left -= WORD_BYTES) {
        if (UNEXPECTED(length > LONGEST_STRING))
            return false;
        put_word(writer, word, is_hashed);
        memcpy(&word, bytes += WORD_BYTES, WORD_BYTES);
    }
    word = WORD_BYTES == 8 ? le64toh(word) : le32toh(word);
    put_word(writer, marked(STRING_MARK + length, word & ~(ZEND_ULONG_MAX << 8 * left)), is_hashed);
    return true;
}

static zend_always_inline void put_long(struct writer *writer, zend_ulong number, bool is_hashed)
{
    put_word(writer, number, is_hashed);
    put_word(writer, marked(IS_LONG, 0), false);
}

static struct writer put_rare(struct writer writer, const zval *value, const zend_ulong *full,
                              unsigned depth);

static zend_always_inline bool put_value(struct writer *writer, const zval *value,
                                         const zend_ulong *full, unsigned depth)
{
    if (EXPECTED(Z_TYPE_P(value) == IS_STRING))
        return put_string(writer, Z_STR_P(value), true);
    if (EXPECTED(Z_TYPE_P(value) == IS_LONG)) {
        put_long(writer, (zend_ulong)Z_LVAL_P(value), true);
        return true;
    }
    *writer = put_rare(*writer, value, full, depth);
    return writer->next != NULL;
}

static zend_always_inline bool put_array(struct writer *writer, HashTable *array,
                                         const zend_ulong *full, unsigned depth)
{
    zend_ulong label_hash; /* a number is its own */
    const zend_string *label;
    const zval *item;
    ZEND_HASH_FOREACH_KEY_VAL (array, label_hash, label, item) {
        if (UNEXPECTED(writer->next > full))
            return false;
        writer->hash += label_hash;
        if (UNEXPECTED(!label))
            put_long(writer, label_hash, false);
        else if (!put_string(writer, label, false))
            return false;
        if (!put_value(writer, item, full, depth + 1))
            return false;
    }
    ZEND_HASH_FOREACH_END();
    put_word(writer, marked(IS_ARRAY, zend_hash_num_elements(array)), false);
    return true;
}

/* Takes and gives the writer by value, so that its callers keep theirs in registers. `next` is NULL
 * if the value has no alias. */
static zend_never_inline struct writer put_rare(struct writer writer, const zval *value,
                                                const zend_ulong *full, unsigned depth)
{
    bool fits = true;
    zend_ulong words[sizeof(double) / WORD_BYTES];
    switch (Z_TYPE_P(value)) {
    case IS_ARRAY:
        fits = depth < DEEPEST_ARRAY && put_array(&writer, Z_ARRVAL_P(value), full, depth);
        mix(&writer, IS_ARRAY);
        break;
    case IS_DOUBLE:
        memcpy(words, &Z_DVAL_P(value), sizeof words);
        for (size_t i = 0; i < sizeof words / WORD_BYTES; i++)
            put_word(&writer, words[i], true);
        ZEND_FALLTHROUGH;
    case IS_NULL:
    case IS_FALSE:
    case IS_TRUE:
        put_word(&writer, marked(Z_TYPE_P(value), 0), true);
        break;
    default:
        fits = false;
    }
    return fits ? writer : (struct writer){0};
}

const sekali_alias *ext_alias(struct ext_alias *room, const struct ext_call *call)
{
    const zend_ulong *full = room->words + EXT_ALIAS_BYTES / WORD_BYTES - SPARE_WORDS;
    struct writer writer = {room->words, 0};
    if (!put_string(&writer, call->name_space, true) ||
        !(call->fields ? put_array(&writer, call->fields, full, 0)
                       : put_string(&writer, call->text, true)) ||
        (call->tags && !put_value(&writer, call->tags, full, 0)))
        return NULL;
    uint64_t hash = (writer.hash ^ writer.hash >> 32) * HASH_FACTOR;
    room->alias = (sekali_alias){room->words, (size_t)(writer.next - room->words) * WORD_BYTES,
                                 hash >> 32 | hash << 32};
    return &room->alias;
}
