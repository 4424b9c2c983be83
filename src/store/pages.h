/* Reads LMDB's pages with no lock and no reader slot.
 *
 * LMDB's own readers register in a table, where a stopped one pins pages until the store is full,
 * and they trust each page, so a damaged one crashes them. These readers leave no trace and check
 * every offset. In exchange a writer may reuse a page under them, so what they return is a guess
 * until a checksum or snapshot_holds() confirms it. */
#ifndef SEKALI_PAGES_H
#define SEKALI_PAGES_H

#include "store/store.h"

#include <endian.h>
#include <string.h>

enum {
    PAGE_HEADER_BYTES = 16,
    NODE_HEADER_BYTES = 8,
    KEY_BYTES = 16,
    /* What a record takes in a leaf beside its data. */
    NODE_OVERHEAD_BYTES = NODE_HEADER_BYTES + KEY_BYTES + 2,
};

struct snapshot {
    const struct store *store;
    uint64_t txn;
    uint64_t root;
    uint64_t free_root;
    uint64_t page_count; /* that the file has ever used */
    uint64_t used_pages;
    uint64_t records;
    unsigned depth;
};

struct record {
    struct tree_key key;
    const unsigned char *data;
    size_t size;
    uint64_t address; /* of its node in the file */
};

/* A place in a leaf. All zeroes is no place. */
struct cursor {
    const unsigned char *leaf;
    unsigned position;
    unsigned count;
    bool has_fence;
    struct tree_key floor; /* where this leaf begins; zero for the first */
    struct tree_key fence; /* where the next leaf begins */
};

/* Calls below give SEKALI_OK, SEKALI_MISS if there is no such record, or SEKALI_DAMAGED for pages
 * that make no sense. */

sekali_result snapshot_take(const struct store *store, struct snapshot *snapshot);

/* A checksum of a transaction's meta page. A damaged root could lead to an older tree that is
 * whole. */
uint32_t snapshot_meta_sum(const struct store *store, uint64_t txn);

/* Whether no page of the snapshot can have been reused yet. */
bool snapshot_holds(const struct snapshot *snapshot);

/* The first record at or after `key`. */
sekali_result pages_seek(const struct snapshot *snapshot, struct cursor *cursor,
                         struct tree_key key, struct record *record);
sekali_result pages_next(const struct snapshot *snapshot, struct cursor *cursor,
                         struct record *record);

/* A leaf that LMDB can safely change. */
struct sound_leaf {
    struct tree_key first; /* it covers the keys from here up to, but without, `end` */
    struct tree_key end;
    int64_t safe_deletes; /* after these, LMDB may take records from a neighbour */
};

/* Check the leaf where `key` belongs, and the two beside a leaf. */
bool pages_leaf_is_sound(const struct snapshot *snapshot, struct tree_key key,
                         struct sound_leaf *leaf);
bool pages_neighbours_are_sound(const struct snapshot *snapshot, const struct sound_leaf *leaf);

bool pages_last_key(const struct snapshot *snapshot, struct tree_key *key);

/* Steps to the first record of the next leaf. */
sekali_result pages_next_leaf(const struct snapshot *snapshot, struct cursor *cursor,
                              struct record *record);
size_t pages_leaf_bytes(const struct store *store, const struct cursor *cursor);

/* Looks in the cursor's leaf alone, which needs no snapshot. */
bool pages_find_in_leaf(const struct store *store, struct cursor *cursor, struct tree_key key,
                        struct record *record);

/* The record whose node was once at this address. */
bool pages_record_at(const struct store *store, uint64_t address, struct record *record);

/* A cursor at such an address. */
struct cursor pages_leaf_at(const struct store *store, uint64_t address);

/* The pages that were freed by the first transaction at or after `*txn`, highest first. They are
 * unaligned numbers of 64 bits. */
sekali_result pages_freed_since(const struct snapshot *snapshot, uint64_t *txn,
                                const unsigned char **numbers, size_t *count);

static inline bool key_equal(struct tree_key a, struct tree_key b)
{
    return a.major == b.major && a.minor == b.minor;
}

static inline bool key_before(struct tree_key a, struct tree_key b)
{
    return a.major < b.major || (a.major == b.major && a.minor < b.minor);
}

static inline uint64_t read_u64(const unsigned char *bytes)
{
    uint64_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

/* Keys are stored big-endian, so that LMDB's byte order is their numeric order. */
static inline struct tree_key key_decode(const unsigned char *bytes)
{
    return (struct tree_key){be64toh(read_u64(bytes)), be64toh(read_u64(bytes + 8))};
}

static inline struct tree_key key_encode(struct tree_key key)
{
    return (struct tree_key){htobe64(key.major), htobe64(key.minor)};
}

#endif
