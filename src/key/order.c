/* Keeps a key's fields linked in the byte order of their names, and finds a name used twice.
 *
 * A field that arrives in order costs one comparison, and one that joins a small key a short walk.
 * Only a large key that arrives shuffled gets a search tree (an AA tree), so that no order of
 * arrival is quadratic. */
#include "layout.h"

enum { WALKED_FIELDS = 16 };

/* Names are short, so a loop beats a call to memcmp(). */
static int compare_whole_names(const sekali_key *key, const struct field *a, const struct field *b)
{
    const unsigned char *bytes = key->encoded.data;
    uint32_t in_a = a->name, in_b = b->name;
    for (; in_a < a->item && in_b < b->item; in_a++, in_b++)
        if (bytes[in_a] != bytes[in_b])
            return bytes[in_a] - bytes[in_b];
    return (in_a < a->item) - (in_b < b->item);
}

static inline int compare_names(const sekali_key *key, uint32_t left, uint32_t right)
{
    const struct field *a = &fields_of(key)[left], *b = &fields_of(key)[right];
    return a->lead != b->lead ? a->lead - b->lead : compare_whole_names(key, a, b);
}

static uint32_t rebalance(struct field *fields, uint32_t top)
{
    uint32_t left = fields[top].left;
    if (left != NO_FIELD && fields[left].level == fields[top].level) {
        fields[top].left = fields[left].right;
        fields[left].right = top;
        top = left;
    }
    uint32_t right = fields[top].right;
    if (right == NO_FIELD || fields[right].right == NO_FIELD ||
        fields[fields[right].right].level != fields[top].level)
        return top;
    fields[top].right = fields[right].left;
    fields[right].left = top;
    fields[right].level++;
    return right;
}

/* Returns the subtree's new top. `*before` becomes the last field passed that is not greater. */
static uint32_t tree_insert(const sekali_key *key, uint32_t top, uint32_t added, uint32_t *before)
{
    struct field *fields = fields_of(key);
    if (top == NO_FIELD) {
        fields[added].left = fields[added].right = NO_FIELD;
        fields[added].level = 0;
        return added;
    }
    if (compare_names(key, added, top) < 0) {
        fields[top].left = tree_insert(key, fields[top].left, added, before);
    } else {
        *before = top;
        fields[top].right = tree_insert(key, fields[top].right, added, before);
    }
    return rebalance(fields, top);
}

/* The greatest earlier field whose name is not greater than that of `added`, or NO_FIELD. */
static uint32_t find_predecessor(sekali_key *key, uint32_t added)
{
    struct field_order *order = &key->order;
    uint32_t before = NO_FIELD;
    if (added <= WALKED_FIELDS) {
        for (uint32_t at = order->first; at != NO_FIELD && compare_names(key, at, added) <= 0;
             at = fields_of(key)[at].next)
            before = at;
        return before;
    }
    for (; order->indexed <= added; order->indexed++) {
        before = NO_FIELD;
        order->root = tree_insert(key, order->root, order->indexed, &before);
    }
    return before;
}

bool key_link_by_name(sekali_key *key, uint32_t added)
{
    struct field_order *order = &key->order;
    struct field *fields = fields_of(key);
    uint32_t before = order->last;
    if (compare_names(key, before, added) < 0) {
        order->last = added;
    } else {
        before = find_predecessor(key, added);
        if (before != NO_FIELD && compare_names(key, before, added) == 0)
            return false;
        order->shuffled = true;
    }
    uint32_t *link = before == NO_FIELD ? &order->first : &fields[before].next;
    fields[added].next = *link;
    *link = added;
    return true;
}
