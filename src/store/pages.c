/* The offsets are those of LMDB's data format 1 on 64-bit little-endian machines. Each number is
 * read from the map once, since it can change between a check and a use. */
#include "store/pages.h"

#include "system/checksum.h"

#define LMDB_MAGIC UINT32_C(0xBEEFC0DE)
#define NO_PAGE UINT64_MAX
#define NO_END ((struct tree_key){UINT64_MAX, UINT64_MAX})

enum { PAGE_BRANCH = 1, PAGE_LEAF = 2, NODE_OVERFLOWS = 1, META_PAGES = 2, DEEPEST_TREE = 16 };

struct page_header {
    uint64_t number;
    uint16_t padding, flags, lower, upper;
};

struct tree_summary {
    uint32_t page_size;
    uint16_t flags, depth;
    uint64_t branch_pages, leaf_pages, overflow_pages, records, root;
};

struct meta {
    uint32_t magic, version;
    uint64_t address, map_size;
    struct tree_summary free_list, main;
    uint64_t last_page, txn;
};

/* The free list's keys are native numbers of 8 bytes. */
enum tree { MAIN_TREE, FREE_LIST };

static uint16_t read_u16(const unsigned char *even_address)
{
    return *(const volatile uint16_t *)(const void *)even_address;
}

static uint64_t read_once(const unsigned char *bytes)
{
    uint64_t number = read_u64(bytes);
    atomic_signal_fence(memory_order_seq_cst);
    return number;
}

static uint64_t tree_pages(const struct tree_summary *tree)
{
    return tree->branch_pages + tree->leaf_pages + tree->overflow_pages;
}

static struct meta read_meta(const struct store *store, uint64_t txn)
{
    struct meta meta;
    memcpy(&meta,
           store->maps[MAP_DATA].start + txn % META_PAGES * store->page_size + PAGE_HEADER_BYTES,
           sizeof meta);
    return meta;
}

static uint32_t sum_of(const struct meta *meta)
{
    return (uint32_t)XXH3_64bits((const char *)meta + offsetof(struct meta, free_list),
                                 sizeof *meta - offsetof(struct meta, free_list)) |
           1;
}

uint32_t snapshot_meta_sum(const struct store *store, uint64_t txn)
{
    struct meta meta = read_meta(store, txn);
    return sum_of(&meta);
}

sekali_result snapshot_take(const struct store *store, struct snapshot *snapshot)
{
    const struct mapping *data = &store->maps[MAP_DATA];
    const _Atomic uint64_t *published = &store->control->ledger.published_txn;
    *snapshot = (struct snapshot){store, *published, NO_PAGE, NO_PAGE, 0, 0, 0, 0};
    if (!data->start)
        return SEKALI_OK;

    struct meta meta;
    uint32_t sum;
    do {
        snapshot->txn = *published;
        meta = read_meta(store, snapshot->txn);
        sum = store->control->ledger.meta_sums[snapshot->txn % META_PAGES];
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } while (snapshot->txn != *published);

    snapshot->root = meta.main.root;
    snapshot->free_root = meta.free_list.root;
    snapshot->page_count = meta.last_page + 1;
    snapshot->used_pages = META_PAGES + tree_pages(&meta.main) + tree_pages(&meta.free_list);
    snapshot->records = meta.main.records;
    snapshot->depth = meta.main.depth;
    bool sound = meta.magic == LMDB_MAGIC && meta.txn == snapshot->txn &&
                 (!sum || sum == sum_of(&meta)) && meta.free_list.page_size == store->page_size &&
                 meta.main.flags == 0 && meta.last_page < data->size / store->page_size &&
                 snapshot->used_pages <= snapshot->page_count && snapshot->depth <= DEEPEST_TREE;
    return sound ? SEKALI_OK : SEKALI_DAMAGED;
}

/* LMDB reuses a page no sooner than in the second transaction after the one that freed it. */
bool snapshot_holds(const struct snapshot *snapshot)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return snapshot->store->control->ledger.published_txn - snapshot->txn <= 1 &&
           !store_has_moved(snapshot->store);
}

/* The number of nodes, or 0 if that cannot be. */
static unsigned node_count(const struct store *store, const unsigned char *page)
{
    unsigned lower = read_u16(page + offsetof(struct page_header, lower));
    return lower < PAGE_HEADER_BYTES || lower > store->page_size ? 0
                                                                 : (lower - PAGE_HEADER_BYTES) / 2;
}

static size_t key_bytes(enum tree tree)
{
    return tree == MAIN_TREE ? KEY_BYTES : sizeof(uint64_t);
}

static unsigned node_offset(const unsigned char *page, unsigned position)
{
    return read_u16(page + PAGE_HEADER_BYTES + 2 * (size_t)position);
}

static const unsigned char *node_at(const struct store *store, const unsigned char *page,
                                    unsigned position, size_t key_size)
{
    unsigned offset = node_offset(page, position);
    return offset + NODE_HEADER_BYTES + key_size <= store->page_size ? page + offset : NULL;
}

static struct tree_key key_of(const unsigned char *node, enum tree tree)
{
    const unsigned char *key = node + NODE_HEADER_BYTES;
    return tree == MAIN_TREE ? key_decode(key) : (struct tree_key){read_u64(key), 0};
}

/* The first position from `low` whose key is not before `key`; past `count` on damage. */
static unsigned search(const struct store *store, const unsigned char *page, unsigned low,
                       unsigned count, struct tree_key key, enum tree tree)
{
    for (unsigned high = count; low < high;) {
        unsigned middle = (low + high) / 2;
        /* Either of the next two nodes may be a cache miss; start both now. */
        __builtin_prefetch(page + node_offset(page, (low + middle) / 2) + NODE_HEADER_BYTES);
        __builtin_prefetch(page + node_offset(page, (middle + high) / 2) + NODE_HEADER_BYTES);
        const unsigned char *node = node_at(store, page, middle, key_bytes(tree));
        if (!node)
            return count + 1;
        if (key_before(key_of(node, tree), key))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool read_node(const struct store *store, uint64_t address, enum tree tree,
                      struct record *record)
{
    const struct mapping *data = &store->maps[MAP_DATA];
    uint64_t page_end = (address | (store->page_size - 1)) + 1;
    uint64_t start = address + NODE_HEADER_BYTES + key_bytes(tree);
    if (page_end > data->size || start > page_end)
        return false;
    const unsigned char *node = data->start + address;
    uint64_t header = read_once(node);
    uint64_t size = (uint32_t)header;
    uint16_t flags = (uint16_t)(header >> 32);
    if (header >> 48 != key_bytes(tree) || flags > NODE_OVERFLOWS)
        return false;

    uint64_t end = page_end;
    if (flags == NODE_OVERFLOWS) {
        if (start + sizeof(uint64_t) > page_end)
            return false;
        uint64_t number = read_once(data->start + start);
        if (number >= data->size / store->page_size)
            return false;
        start = number * store->page_size + PAGE_HEADER_BYTES;
        end = tree == MAIN_TREE ? (number + 1) * store->page_size : data->size;
    }
    *record = (struct record){key_of(node, tree), data->start + start, size, address};
    return start + size <= end;
}

bool pages_record_at(const struct store *store, uint64_t address, struct record *record)
{
    return read_node(store, address, MAIN_TREE, record);
}

static sekali_result read_current(const struct store *store, const struct cursor *cursor,
                                  enum tree tree, struct record *record)
{
    const unsigned char *node = node_at(store, cursor->leaf, cursor->position, key_bytes(tree));
    return node && read_node(store, node - store->maps[MAP_DATA].start, tree, record)
               ? SEKALI_OK
               : SEKALI_DAMAGED;
}

/* The child of a branch that covers `key`. Narrows the cursor's fence. */
static uint64_t choose_child(const struct store *store, const unsigned char *page,
                             struct cursor *cursor, struct tree_key key, enum tree tree)
{
    struct tree_key successor = {key.major + (key.minor == UINT64_MAX), key.minor + 1};
    unsigned after = search(store, page, 1, cursor->count, successor, tree);
    if (after > cursor->count)
        return NO_PAGE;
    if (after < cursor->count) {
        const unsigned char *next = node_at(store, page, after, key_bytes(tree));
        if (!next)
            return NO_PAGE;
        cursor->fence = key_of(next, tree);
        cursor->has_fence = true;
    }
    const unsigned char *node = node_at(store, page, after - 1, after > 1 ? key_bytes(tree) : 0);
    if (node && after > 1)
        cursor->floor = key_of(node, tree);
    return node ? read_once(node) & ((UINT64_C(1) << 48) - 1) : NO_PAGE;
}

static sekali_result descend(const struct snapshot *snapshot, struct cursor *cursor,
                             struct tree_key key, enum tree tree)
{
    const struct store *store = snapshot->store;
    uint64_t number = tree == MAIN_TREE ? snapshot->root : snapshot->free_root;
    *cursor = (struct cursor){0};
    if (number == NO_PAGE)
        return SEKALI_MISS;
    for (int depth = 0; depth < DEEPEST_TREE && number < snapshot->page_count; depth++) {
        const unsigned char *page = store->maps[MAP_DATA].start + number * store->page_size;
        unsigned flags = read_u16(page + offsetof(struct page_header, flags));
        cursor->count = node_count(store, page);
        if (read_u64(page) != number || cursor->count == 0)
            break;
        if (flags == PAGE_LEAF) {
            cursor->leaf = page;
            cursor->position = search(store, page, 0, cursor->count, key, tree);
            return cursor->position <= cursor->count ? SEKALI_OK : SEKALI_DAMAGED;
        }
        number = flags == PAGE_BRANCH ? choose_child(store, page, cursor, key, tree) : NO_PAGE;
    }
    return SEKALI_DAMAGED;
}

static sekali_result seek(const struct snapshot *snapshot, struct cursor *cursor,
                          struct tree_key key, enum tree tree, struct record *record)
{
    for (;;) {
        sekali_result result = descend(snapshot, cursor, key, tree);
        if (result != SEKALI_OK)
            return result;
        if (cursor->position < cursor->count) {
            result = read_current(snapshot->store, cursor, tree, record);
            return result == SEKALI_OK && key_before(record->key, key) ? SEKALI_DAMAGED : result;
        }
        if (!cursor->has_fence)
            return SEKALI_MISS;
        if (!key_before(key, cursor->fence))
            return SEKALI_DAMAGED;
        key = cursor->fence;
    }
}

sekali_result pages_seek(const struct snapshot *snapshot, struct cursor *cursor,
                         struct tree_key key, struct record *record)
{
    return seek(snapshot, cursor, key, MAIN_TREE, record);
}

bool pages_last_key(const struct snapshot *snapshot, struct tree_key *key)
{
    struct cursor cursor;
    struct record record;
    if (descend(snapshot, &cursor, (struct tree_key){UINT64_MAX, 0}, MAIN_TREE) != SEKALI_OK)
        return false;
    cursor.position = cursor.count - 1;
    if (read_current(snapshot->store, &cursor, MAIN_TREE, &record) != SEKALI_OK)
        return false;
    *key = record.key;
    return true;
}

/* LMDB moves memory by these numbers unchecked. And a key out of order hides its neighbours from a
 * delete, only for a later change to bring them back. */
bool pages_leaf_is_sound(const struct snapshot *snapshot, struct tree_key key,
                         struct sound_leaf *leaf)
{
    const size_t page_size = snapshot->store->page_size;
    struct cursor cursor;
    sekali_result result = descend(snapshot, &cursor, key, MAIN_TREE);
    *leaf = (struct sound_leaf){cursor.floor, cursor.has_fence ? cursor.fence : NO_END, 0};
    if (result != SEKALI_OK)
        return result == SEKALI_MISS;

    size_t upper = read_u16(cursor.leaf + offsetof(struct page_header, upper));
    size_t filled = upper;
    size_t largest = 1;
    struct tree_key next = leaf->end;
    for (size_t position = cursor.count; position-- > 0;) {
        size_t offset = read_u16(cursor.leaf + PAGE_HEADER_BYTES + 2 * position);
        if (offset < upper || offset + NODE_HEADER_BYTES + KEY_BYTES > page_size)
            return false;
        uint64_t header = read_u64(cursor.leaf + offset);
        uint64_t flags = header >> 32 ^ (uint64_t)KEY_BYTES << 16;
        size_t size = NODE_HEADER_BYTES + KEY_BYTES + (flags ? sizeof(uint64_t) : (uint32_t)header);
        struct tree_key own = key_of(cursor.leaf + offset, MAIN_TREE);
        if (flags > NODE_OVERFLOWS || offset + size > page_size || !key_before(own, next))
            return false;
        filled += size + size % 2;
        largest = size > largest ? size : largest;
        next = own;
    }
    /* LMDB evens out a leaf that is under a quarter full. */
    leaf->safe_deletes =
        ((int64_t)(page_size - upper) - (int64_t)page_size / 4) / (int64_t)(largest + 1);
    return filled == page_size && !key_before(next, leaf->first) &&
           PAGE_HEADER_BYTES + 2 * (size_t)cursor.count <= upper;
}

bool pages_neighbours_are_sound(const struct snapshot *snapshot, const struct sound_leaf *leaf)
{
    struct sound_leaf other;
    struct tree_key before = {leaf->first.major - (leaf->first.minor == 0), leaf->first.minor - 1};
    return (key_equal(leaf->first, (struct tree_key){0}) ||
            pages_leaf_is_sound(snapshot, before, &other)) &&
           (key_equal(leaf->end, NO_END) || pages_leaf_is_sound(snapshot, leaf->end, &other));
}

/* Keys must rise from step to step, or a damaged page could send a walk in circles. */
static sekali_result rising(sekali_result result, struct tree_key previous,
                            const struct record *record)
{
    return result == SEKALI_OK && !key_before(previous, record->key) ? SEKALI_DAMAGED : result;
}

sekali_result pages_next_leaf(const struct snapshot *snapshot, struct cursor *cursor,
                              struct record *record)
{
    struct tree_key previous = record->key;
    if (!cursor->has_fence)
        return SEKALI_MISS;
    return rising(pages_seek(snapshot, cursor, cursor->fence, record), previous, record);
}

sekali_result pages_next(const struct snapshot *snapshot, struct cursor *cursor,
                         struct record *record)
{
    struct tree_key previous = record->key;
    if (++cursor->position >= cursor->count)
        return pages_next_leaf(snapshot, cursor, record);
    return rising(read_current(snapshot->store, cursor, MAIN_TREE, record), previous, record);
}

size_t pages_leaf_bytes(const struct store *store, const struct cursor *cursor)
{
    uint16_t gap = read_u16(cursor->leaf + offsetof(struct page_header, upper)) -
                   read_u16(cursor->leaf + offsetof(struct page_header, lower));
    return gap < store->page_size ? store->page_size - gap : store->page_size;
}

struct cursor pages_leaf_at(const struct store *store, uint64_t address)
{
    const unsigned char *leaf =
        store->maps[MAP_DATA].start + (address & ~(uint64_t)(store->page_size - 1));
    struct cursor cursor = {.leaf = leaf, .count = node_count(store, leaf)};
    /* The offsets lie together, while a search by key would visit nodes all over the page. */
    while (cursor.position < cursor.count &&
           node_offset(leaf, cursor.position) != (address & (store->page_size - 1)))
        cursor.position++;
    return cursor;
}

static bool is_at(const struct store *store, const struct cursor *cursor, struct tree_key key,
                  struct record *record)
{
    return cursor->position < cursor->count &&
           read_current(store, cursor, MAIN_TREE, record) == SEKALI_OK &&
           key_equal(record->key, key);
}

bool pages_find_in_leaf(const struct store *store, struct cursor *cursor, struct tree_key key,
                        struct record *record)
{
    cursor->position++;
    if (is_at(store, cursor, key, record))
        return true;
    cursor->position = search(store, cursor->leaf, 0, cursor->count, key, MAIN_TREE);
    return is_at(store, cursor, key, record);
}

sekali_result pages_freed_since(const struct snapshot *snapshot, uint64_t *txn,
                                const unsigned char **numbers, size_t *count)
{
    struct cursor cursor;
    struct record record;
    sekali_result result = seek(snapshot, &cursor, (struct tree_key){*txn, 0}, FREE_LIST, &record);
    if (result != SEKALI_OK)
        return result;
    if (record.size < sizeof(uint64_t))
        return SEKALI_DAMAGED;
    *txn = record.key.major;
    *count = read_once(record.data);
    *numbers = record.data + sizeof(uint64_t);
    return *count < record.size / sizeof(uint64_t) ? SEKALI_OK : SEKALI_DAMAGED;
}
