/* How entries lie in LMDB's one tree. This is the stored format.
 *
 *   major                  minor             data
 *   ENTRIES   | prefix     0                 the head, and the value's first bytes
 *   ENTRIES   | prefix     stamp, number     a further piece of the value
 *   DEBRIS    | stamp      prefix            none: these pieces have no head, yet or any more
 *   EXPIRY    | time       prefix            none
 *   PROBATION | rank       prefix            none
 *   PROVEN    | rank       prefix            none
 *
 * The prefix is 61 bits of the digest. A record of the last three kinds that the entry's head does
 * not confirm means nothing, and is dropped when met. */
#ifndef SEKALI_FORMAT_H
#define SEKALI_FORMAT_H

#include "store/pages.h"
#include "system/checksum.h"

#include <time.h>

enum region {
    REGION_ENTRIES,
    REGION_DEBRIS,
    REGION_EXPIRY,
    REGION_PROBATION,
    REGION_PROVEN
};
enum {
    REGION_SHIFT = 61
};

#define TTL_NONE ((UINT64_C(1) << 46) - 1)
#define STALE_UNBOUNDED ((UINT32_C(1) << 24) - 1)
#define UPTIME_MASK ((UINT64_C(1) << 40) - 1)

struct head {
    uint32_t check; /* of the rest of the head */
    float compute_seconds;
    uint64_t value_sum;
    unsigned char digest[SEKALI_DIGEST_SIZE];
    uint64_t created_ms : 48, space : 8, tag : 8;
    uint64_t uptime_ms : 40,
        stale_seconds : 24; /* the writer's: how long to keep it past its TTL */
    uint64_t ttl_ms : 46, computed : 1, ever_hit : 1, unused : 16;
    uint64_t size : 37, stamp : 27;
    uint64_t queue_major; /* of its record in an eviction queue */
};
_Static_assert(sizeof(struct head) == 88, "the head has no padding");

static inline uint64_t region_start(enum region region)
{
    return (uint64_t)region << REGION_SHIFT;
}

static inline enum region region_of(uint64_t major)
{
    return (enum region)(major >> REGION_SHIFT);
}

static inline uint64_t within_region(uint64_t major)
{
    return major & (region_start(REGION_DEBRIS) - 1);
}

static inline uint64_t prefix_of(const unsigned char *digest)
{
    return within_region(read_u64(digest));
}

static inline struct tree_key piece_key(uint64_t prefix, uint32_t stamp, uint64_t number)
{
    return (struct tree_key){prefix, number ? (uint64_t)stamp << 32 | number : 0};
}

static inline struct tree_key debris_key(uint64_t prefix, uint32_t stamp)
{
    return (struct tree_key){region_start(REGION_DEBRIS) | stamp, prefix};
}

/* In whole words, which the processor reads straight from a copy that it has just made. */
static inline uint32_t head_check(const struct head *head)
{
    uint32_t seed;
    memcpy(&seed, &head->compute_seconds, sizeof seed);
    return (uint32_t)XXH3_64bits_withSeed((const char *)head + offsetof(struct head, value_sum),
                                          sizeof *head - offsetof(struct head, value_sum), seed);
}

/* Copies a record's head; false if it is none, or not whole. */
static inline bool head_read(const struct record *record, struct head *head)
{
    if (record->size < sizeof *head)
        return false;
    memcpy(head, record->data, sizeof *head);
    atomic_signal_fence(memory_order_seq_cst);
    return head->check == head_check(head) && record->key.minor == 0 &&
           record->key.major == prefix_of(head->digest);
}

/* By whichever of the wall clock and the uptime says more, so setting the clock back never makes
 * an entry younger. `wall_clock` is CLOCK_REALTIME or its coarse twin. */
int64_t head_age_ms(const struct head *head, clockid_t wall_clock);

/* How long it is of any use: its TTL and its stale period. SEKALI_FOREVER if it has no end. */
int64_t head_lifetime_ms(const struct head *head);

/* False for an entry with no end. */
bool head_expiry_key(const struct head *head, struct tree_key *key);

/* About what it takes of the store. */
static inline uint64_t head_footprint(const struct head *head)
{
    return sizeof *head + head->size + 2 * NODE_OVERHEAD_BYTES;
}

/* How the bytes of head and value are cut into records.
 *
 * LMDB gives a record over half a page whole pages of its own, and needs them adjacent, which a
 * churning file soon lacks. So no record is over one page, and a remainder that would waste much
 * of a page is cut small enough to share leaves. */
struct layout {
    uint64_t total;
    uint64_t pieces;
    uint32_t small_pieces;
    uint32_t small_size;
    uint32_t small_total;
    uint32_t page_capacity;
};

struct layout layout_of(const struct store *store, uint64_t value_size);

/* Where a piece begins among the total bytes. */
uint64_t layout_offset(const struct layout *layout, uint64_t number);

#endif
