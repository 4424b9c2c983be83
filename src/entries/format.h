/* How entries lie in LMDB's one tree. This is the stored format.
 *
 *   major                 minor      data
 *   DEBRIS                sequence   none: these pieces have no head, yet or any more
 *   EXPIRY    | time      sequence   none
 *   PROBATION | rank      sequence   none
 *   PROVEN    | rank      sequence   none
 *   NAMES     | prefix    sequence   none
 *   LOG       | sequence  0          the head, and the value's first bytes
 *   LOG       | sequence  number     a further piece of the value
 *
 * Each stored value gets the next sequence number, so values are appended: their leaves are full,
 * and a put moves no other entry. The prefix is 61 bits of the digest. A name or a place in a queue
 * whose sequence has no head means nothing, and is dropped when met. */
#ifndef SEKALI_FORMAT_H
#define SEKALI_FORMAT_H

#include "key/key.h"
#include "store/index.h"
#include "store/pages.h"
#include "system/checksum.h"

#include <time.h>

/* LMDB splits a leaf by the count of its records. So the names lie between the queues, which grow
 * at their ends, and the large records that would crowd them out of those leaves. */
enum region {
    REGION_DEBRIS,
    REGION_EXPIRY,
    REGION_PROBATION,
    REGION_PROVEN,
    REGION_JOURNAL, /* see copy.h */
    REGION_NAMES,
    REGION_LOG
};
enum { REGION_SHIFT = 61 };

#define TTL_NONE ((UINT64_C(1) << 46) - 1)
#define STALE_UNBOUNDED ((UINT32_C(1) << 24) - 1)
#define UPTIME_MASK ((UINT64_C(1) << 40) - 1)

struct head {
    uint32_t check; /* of the rest of the head */
    float compute_seconds;
    uint64_t value_sum;
    struct key_id id;
    uint64_t created_ms : 48, space : 8, tag : 8;
    uint64_t uptime_ms : 40,
        stale_seconds : 24; /* the writer's: how long to keep it past its TTL */
    uint64_t ttl_ms : 46, computed : 1, ever_hit : 1, unused : 16;
    uint64_t size : 37, stamp : 27;
    uint64_t queue_major; /* of its record in an eviction queue */

    uint64_t sequence; /* not stored here, but in the record's key */
};
#define HEAD_BYTES offsetof(struct head, sequence)
_Static_assert(HEAD_BYTES == 96, "the head has no padding");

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
    return major & (region_start(REGION_EXPIRY) - 1);
}

static inline uint64_t prefix_of(const struct key_id *id)
{
    return within_region(read_u64(id->digest));
}

static inline struct tree_key piece_key(uint64_t sequence, uint64_t number)
{
    return (struct tree_key){region_start(REGION_LOG) | sequence, number};
}

static inline struct tree_key name_key(uint64_t prefix, uint64_t sequence)
{
    return (struct tree_key){region_start(REGION_NAMES) | prefix, sequence};
}

static inline struct tree_key debris_key(uint64_t sequence)
{
    return (struct tree_key){region_start(REGION_DEBRIS), sequence};
}

/* In whole words, which the processor reads straight from a copy that it has just made. */
static inline uint32_t head_check(const struct head *head)
{
    uint32_t seed;
    memcpy(&seed, &head->compute_seconds, sizeof seed);
    return (uint32_t)XXH3_64bits_withSeed((const char *)head + offsetof(struct head, value_sum),
                                          HEAD_BYTES - offsetof(struct head, value_sum), seed);
}

/* Copies a record's head; false if it is none, or not whole. */
static inline bool head_read(const struct record *record, struct head *head)
{
    if (record->size < HEAD_BYTES)
        return false;
    memcpy(head, record->data, HEAD_BYTES);
    atomic_signal_fence(memory_order_seq_cst);
    head->sequence = within_region(record->key.major);
    return head->check == head_check(head) &&
           key_equal(record->key, piece_key(head->sequence, 0)) &&
           head->stamp == (head->sequence & STAMP_MASK);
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
    return HEAD_BYTES + head->size + 3 * NODE_OVERHEAD_BYTES;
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
