#include "entries/head.h"

#include "system/clock.h"

void head_set_created(struct head *head)
{
    head_set_age(head, 0);
}

void head_set_age(struct head *head, int64_t age_ms)
{
    head->created_ms = minus_or_zero((uint64_t)clock_ms(CLOCK_REALTIME), (uint64_t)age_ms);
    head->uptime_ms = (uint64_t)(clock_ms(CLOCK_MONOTONIC) - age_ms) & UPTIME_MASK;
}

void head_set_lifetime(struct head *head, int64_t ttl_ms, int64_t stale_ms)
{
    head->ttl_ms = ttl_ms > 0 ? min_u64((uint64_t)ttl_ms, TTL_NONE) : 0;
    head->stale_seconds =
        stale_ms > 0 ? min_u64(divide_up((uint64_t)stale_ms, 1000), STALE_UNBOUNDED) : 0;
}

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

bool head_has_reached(const struct head *head, int64_t age_ms)
{
    int64_t coarse_ms = head_age_ms(head, CLOCK_REALTIME_COARSE);
    return coarse_ms >= age_ms || (coarse_ms + COARSE_CLOCK_LAG_MS >= age_ms &&
                                   head_age_ms(head, CLOCK_REALTIME) >= age_ms);
}

int64_t head_ttl_left_ms(const struct head *head)
{
    if (head->ttl_ms == TTL_NONE)
        return SEKALI_FOREVER;
    return (int64_t)minus_or_zero(head->ttl_ms, (uint64_t)head_age_ms(head, CLOCK_REALTIME));
}

int64_t head_lifetime_ms(const struct head *head)
{
    if (head->ttl_ms == TTL_NONE || head->stale_seconds == STALE_UNBOUNDED)
        return SEKALI_FOREVER;
    return (int64_t)head->ttl_ms + (int64_t)head->stale_seconds * 1000;
}

uint64_t version_next(const struct store *store)
{
    _Atomic uint64_t *last = &store->control->last_version;
    for (uint64_t word = *last;;) {
        uint64_t version = store_checked(word) + 1;
        if (atomic_compare_exchange_weak(last, &word, with_check(version)))
            return version;
    }
}
