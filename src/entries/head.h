/* How an entry lies in the log. This is the stored format.
 *
 * An entry is a head, its tags and its value, padded to a multiple of eight bytes. A large
 * value is a file instead, named after the head. */
#ifndef SEKALI_HEAD_H
#define SEKALI_HEAD_H

#include "key/key.h"
#include "store/index.h"
#include "system/checksum.h"
#include "system/numbers.h"

#include <time.h>

#define TTL_NONE ((UINT64_C(1) << 46) - 1)
#define STALE_UNBOUNDED ((UINT32_C(1) << 24) - 1)
#define UPTIME_MASK ((UINT64_C(1) << 40) - 1)

enum {
    LARGEST_IN_LOG = 64 * 1024, /* of tags and value together */
    ONE_USE = 256,
};

struct head {
    uint32_t check; /* of the rest of the head, and of its position */
    float compute_seconds;
    uint64_t value_sum;
    struct key_id id;
    uint64_t created_ms : 48, space : 8, encoding : 8;
    /* `stale_seconds` is the writer's: how long to keep it past its TTL. */
    uint64_t uptime_ms : 40, stale_seconds : 24;
    /* `uses` counts hits in ONE_USE, and fades. */
    uint64_t ttl_ms : 46, uses : 16, is_computed : 1, was_hit : 1;
    /* A version is unique for its key, stays the same when the entry moves or is updated, and is
     * taken before the value is computed, unless the entry was fetched from the upstream. */
    uint64_t version : 48, idle_laps : 6, was_spared : 1, is_pinned : 1, was_fetched : 1,
        is_in_manifest : 1, unused_flags : 6;
    uint64_t size : 40, tag_bytes : 24;
};
_Static_assert(sizeof(struct head) == 96, "the head has no padding");

/* In whole words, which the processor reads straight from a copy that it has just made. The
 * generation keeps the bytes of a value from passing for a head. */
static inline uint32_t head_check(const struct store *store, const struct head *head,
                                  uint64_t position)
{
    uint32_t cost;
    memcpy(&cost, &head->compute_seconds, sizeof cost);
    return (uint32_t)XXH3_64bits_withSeed(&head->value_sum,
                                          sizeof *head - offsetof(struct head, value_sum),
                                          (store->generation + position) ^ (uint64_t)cost << 32);
}

static inline bool head_has_file(const struct head *head)
{
    return (uint64_t)head->tag_bytes + head->size > LARGEST_IN_LOG;
}

static inline uint64_t head_log_bytes(const struct head *head)
{
    return round_up(sizeof *head + head->tag_bytes + (head_has_file(head) ? 0 : head->size),
                    POSITION_ALIGNMENT);
}

/* About what it takes of the store. */
static inline uint64_t head_footprint(const struct head *head)
{
    return head_log_bytes(head) + (head_has_file(head) ? head->size : 0);
}

/* The compute time that a hit on it saves. */
static inline uint64_t head_saved_microseconds(const struct head *head)
{
    double seconds = head->compute_seconds;
    return seconds > 0 && seconds < 1e9 ? (uint64_t)(seconds * 1e6) : 0;
}

static inline bool head_is_cleared(const struct store *store, const struct head *head)
{
    return head->version < store_checked(store->control->cutoffs[head->space]);
}

void head_set_created(struct head *head);
void head_set_age(struct head *head, int64_t age_ms);
void head_set_lifetime(struct head *head, int64_t ttl_ms, int64_t stale_ms);

/* By whichever of the wall clock and the uptime says more, so setting the clock back never makes
 * an entry younger. `wall_clock` is CLOCK_REALTIME or its coarse twin. */
int64_t head_age_ms(const struct head *head, clockid_t wall_clock);

/* Whether it has reached an age. It reads the precise clocks only near that age. */
bool head_has_reached(const struct head *head, int64_t age_ms);

/* SEKALI_FOREVER, or 0 once it has expired. */
int64_t head_ttl_left_ms(const struct head *head);

/* How long it is of any use: its TTL and its stale period. SEKALI_FOREVER if it has no end. */
int64_t head_lifetime_ms(const struct head *head);

uint64_t version_next(const struct store *store);

#endif
