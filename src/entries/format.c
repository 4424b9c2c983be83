#include "entries/format.h"

#include "system/clock.h"

int64_t head_age_ms(const struct head *head, clockid_t wall_clock)
{
    bool coarse = wall_clock == CLOCK_REALTIME_COARSE;
    int64_t by_wall = clock_ms(wall_clock) - (int64_t)head->created_ms;
    /* After a reboot this is meaningless, but never more than the true age. */
    int64_t by_uptime =
        (int64_t)((uint64_t)clock_ms(coarse ? CLOCK_MONOTONIC_COARSE : CLOCK_MONOTONIC) &
                  UPTIME_MASK) -
        (int64_t)head->uptime_ms;
    /* From the future by both clocks, its age is unknown. */
    if (by_wall < -COARSE_CLOCK_LAG_MS && by_uptime < -COARSE_CLOCK_LAG_MS)
        return TTL_NONE;
    int64_t age = by_wall > by_uptime ? by_wall : by_uptime;
    return age > 0 ? age : 0;
}

int64_t head_lifetime_ms(const struct head *head)
{
    if (head->ttl_ms == TTL_NONE || head->stale_seconds == STALE_UNBOUNDED)
        return SEKALI_FOREVER;
    return (int64_t)head->ttl_ms + (int64_t)head->stale_seconds * 1000;
}

bool head_expiry_key(const struct head *head, struct tree_key *key)
{
    int64_t lifetime = head_lifetime_ms(head);
    if (lifetime == SEKALI_FOREVER)
        return false;
    *key = (struct tree_key){region_start(REGION_EXPIRY) | ((uint64_t)head->created_ms + lifetime),
                             head->sequence};
    return true;
}

static uint64_t divide_up(uint64_t dividend, uint64_t divisor)
{
    return (dividend + divisor - 1) / divisor;
}

struct layout layout_of(const struct store *store, uint64_t value_size)
{
    uint32_t capacity = store->page_size - PAGE_HEADER_BYTES;
    uint64_t total = HEAD_BYTES + value_size;
    if (total <= capacity / 3 - NODE_OVERHEAD_BYTES)
        return (struct layout){total, 1, 1, (uint32_t)total, (uint32_t)total, capacity};

    struct layout layout = {.total = total, .page_capacity = capacity};
    uint32_t remainder = total % capacity;
    /* Leaves are about 80% full, so a page that full loses nothing. */
    if (remainder >= HEAD_BYTES && remainder < capacity * 8 / 10) {
        layout.small_total = remainder;
        layout.small_pieces = (uint32_t)divide_up(remainder, capacity / 6);
        layout.small_size = (uint32_t)divide_up(remainder, layout.small_pieces);
    }
    layout.pieces = layout.small_pieces + divide_up(total - layout.small_total, capacity);
    return layout;
}

uint64_t layout_offset(const struct layout *layout, uint64_t number)
{
    if (number < layout->small_pieces)
        return number * layout->small_size;
    uint64_t offset = layout->small_total + (number - layout->small_pieces) * layout->page_capacity;
    return offset < layout->total ? offset : layout->total;
}
