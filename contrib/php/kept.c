/* Values of plain data are kept decoded in the library's local table, and scripts get them with no
 * copy. They are immutable, as OPcache's constants are, so a script that changes one changes a
 * copy.
 *
 * Immutable values count no references. So one that a script was given is not freed before the
 * request has ended, as is true of any interned string. None of this is the script's memory. */
#include "php_sekali.h"

enum {
    DEEPEST_KEPT = 32,
    LARGEST_KEPT = 4 << 20,
    /* Past this, a worker that never ends its request leaves the table's room to undecoded copies.
     */
    MOST_PENDING_BYTES = 2 << 20,
};

static size_t string_bytes(size_t length)
{
    return ZEND_MM_ALIGNED_SIZE(_ZSTR_STRUCT_SIZE(length));
}

static size_t items_bytes(const HashTable *array)
{
    return HT_IS_PACKED(array) ? HT_PACKED_USED_SIZE(array) : HT_USED_SIZE(array);
}

static const HashTable *array_in(const zval *value)
{
    return Z_TYPE_P(value) == IS_ARRAY ? Z_ARRVAL_P(value) : NULL;
}

static zend_string *label_at(const HashTable *array, uint32_t at)
{
    bool has_label = array && !HT_IS_PACKED(array) && at < array->nNumUsed &&
                     Z_TYPE(array->arData[at].val) != IS_UNDEF;
    return has_label ? array->arData[at].key : NULL;
}

/* The rows of a query have the same labels, which would take a third of their memory. So an array
 * shares a label with the array before it, if that has the same one in the same place. */
static zend_string *shared_label(const HashTable *before, uint32_t at, const zend_string *label)
{
    zend_string *other = label_at(before, at);
    return other && zend_string_equals(other, label) ? other : NULL;
}

/* Adds the memory that a copy takes. False for a value with an object or a reference. */
static bool measure(const zval *value, const HashTable *before, unsigned depth, size_t *bytes)
{
    const HashTable *array = array_in(value);
    if (Z_TYPE_P(value) == IS_STRING)
        *bytes += string_bytes(Z_STRLEN_P(value));
    if (!array)
        return Z_TYPE_P(value) <= IS_STRING;
    if (depth == DEEPEST_KEPT || *bytes > LARGEST_KEPT)
        return false;
    *bytes += sizeof(HashTable) + items_bytes(array);
    const HashTable *item_before = NULL;
    for (uint32_t at = 0; at < array->nNumUsed; at++) {
        const zend_string *label = label_at(array, at);
        const zval *item = ZEND_HASH_ELEMENT(array, at);
        if (label && !shared_label(before, at, label))
            *bytes += string_bytes(ZSTR_LEN(label));
        if (!measure(item, item_before, depth + 1, bytes))
            return false;
        item_before = array_in(item);
    }
    return true;
}

static void *take(char **room, size_t size)
{
    *room += size;
    return *room - size;
}

static zend_string *copy_string(const char *text, size_t length, char **room)
{
    zend_string *copy = take(room, string_bytes(length));
    GC_SET_REFCOUNT(copy, 2);
    GC_TYPE_INFO(copy) = GC_STRING | IS_STR_INTERNED << GC_FLAGS_SHIFT;
    ZSTR_LEN(copy) = length;
    *(char *)mempcpy(ZSTR_VAL(copy), text, length) = '\0';
    ZSTR_H(copy) = zend_hash_func(text, length);
    return copy;
}

static void freeze(zval *value, const HashTable *before, char **room);

static HashTable *copy_array(const HashTable *array, const HashTable *before, char **room)
{
    HashTable *copy = memcpy(take(room, sizeof *copy), array, sizeof *copy);
    size_t size = items_bytes(array);
    HT_SET_DATA_ADDR(copy, memcpy(take(room, size), HT_GET_DATA_ADDR(array), size));
    GC_SET_REFCOUNT(copy, 2);
    GC_TYPE_INFO(copy) = GC_ARRAY | (IS_ARRAY_IMMUTABLE | GC_NOT_COLLECTABLE) << GC_FLAGS_SHIFT;
    HT_FLAGS(copy) |= HASH_FLAG_STATIC_KEYS;
    const HashTable *item_before = NULL;
    for (uint32_t at = 0; at < copy->nNumUsed; at++) {
        const zend_string *label = label_at(copy, at);
        zval *item = ZEND_HASH_ELEMENT(copy, at);
        if (label) {
            zend_string *shared = shared_label(before, at, label);
            copy->arData[at].key =
                shared ? shared : copy_string(ZSTR_VAL(label), ZSTR_LEN(label), room);
        }
        freeze(item, item_before, room);
        item_before = array_in(item);
    }
    return copy;
}

/* Makes `value`, which is borrowed, stand for an immutable copy in the room. */
static void freeze(zval *value, const HashTable *before, char **room)
{
    if (Z_TYPE_P(value) == IS_STRING) {
        ZVAL_INTERNED_STR(value, copy_string(Z_STRVAL_P(value), Z_STRLEN_P(value), room));
    } else if (Z_TYPE_P(value) == IS_ARRAY && zend_hash_num_elements(Z_ARRVAL_P(value)) == 0) {
        ZVAL_EMPTY_ARRAY(value);
    } else if (Z_TYPE_P(value) == IS_ARRAY) {
        Z_ARR_P(value) = copy_array(Z_ARRVAL_P(value), before, room);
        Z_TYPE_INFO_P(value) = IS_ARRAY;
    }
}

struct ext_kept *ext_keep(const sekali_value *stored, const zval *decoded, size_t *bytes)
{
    bool is_raw = stored->tag == SEKALI_TAG_RAW;
    *bytes = sizeof(struct ext_kept) + (is_raw ? string_bytes(stored->size) : 0);
    if (SEKALI_G(keeper).pending_bytes > MOST_PENDING_BYTES ||
        (!is_raw && !measure(decoded, NULL, 0, bytes)))
        return NULL;
    struct ext_kept *kept = malloc(*bytes);
    if (!kept)
        return NULL;
    char *room = (char *)(kept + 1);
    *kept = (struct ext_kept){.bytes = *bytes};
    if (is_raw) {
        ZVAL_INTERNED_STR(&kept->value, copy_string(stored->data, stored->size, &room));
    } else {
        ZVAL_COPY_VALUE(&kept->value, decoded);
        freeze(&kept->value, NULL, &room);
    }
    return kept;
}

void ext_release_kept(void *released)
{
    struct ext_kept *kept = released;
    if (kept->given_in != SEKALI_G(request) || Z_TYPE(kept->value) < IS_STRING) {
        free(kept);
        return;
    }
    kept->next = SEKALI_G(released);
    SEKALI_G(released) = kept;
    SEKALI_G(keeper).pending_bytes += kept->bytes;
}

void ext_free_released(zend_sekali_globals *globals)
{
    for (struct ext_kept *kept; (kept = globals->released); free(kept))
        globals->released = kept->next;
    globals->keeper.pending_bytes = 0;
    globals->request++;
}
