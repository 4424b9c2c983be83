#include "store/markers.h"

#include "store/counters.h"
#include "store/gate.h"
#include "store/pages.h"
#include "store/session.h"
#include "system/futex.h"
#include "system/host.h"

#include <limits.h>

enum {
    /* A key's markers lie within this many positions of its home. */
    WINDOW = 64,
    /* A state is a serial number, two flags and a landing. */
    STATE_LANDING = 7,
    STATE_PENDING = 1 << 3,
    STATE_SLEEPERS = 1 << 4,
    SERIAL_STEP = 1 << 5,
    /* Waiters share one probe of the owner in this time. */
    PROBE_INTERVAL_MS = 8,
};

static uint32_t tag_of(const unsigned char *digest)
{
    return (uint32_t)(read_u64(digest) >> 32) | 1;
}

static uint32_t home_of(const unsigned char *digest)
{
    return (uint32_t)(read_u64(digest + 8) % (MARKERS - WINDOW + 1));
}

static struct marker *marker_at(const struct store *store, uint32_t position)
{
    return &store->control->markers[position];
}

static uint32_t state_at(const struct store *store, uint32_t position)
{
    return marker_at(store, position)->state & ~(uint32_t)STATE_SLEEPERS;
}

static struct ticket ticket_at(const struct store *store, uint32_t position)
{
    return (struct ticket){store->generation, position, state_at(store, position)};
}

static bool is_pending(const struct store *store, const struct ticket *ticket)
{
    return ticket->generation == store->generation && ticket->state & STATE_PENDING &&
           state_at(store, ticket->position) == ticket->state;
}

static bool land(const struct store *store, const struct ticket *ticket, enum landing landing)
{
    struct marker *marker = marker_at(store, ticket->position);
    uint32_t landed = (ticket->state & ~(uint32_t)(SERIAL_STEP - 1)) | landing;
    while (is_pending(store, ticket)) {
        uint32_t state = ticket->state | (marker->state & STATE_SLEEPERS);
        if (!atomic_compare_exchange_strong(&marker->state, &state, landed))
            continue;
        if (state & STATE_SLEEPERS)
            futex_wake(&marker->state, INT_MAX);
        return true;
    }
    return false;
}

void marker_land(const struct store *store, const struct ticket *ticket, enum landing landing)
{
    land(store, ticket, landing);
}

/* Steps `position` to the key's next pending marker. */
static bool next_of_key(const struct store *store, const unsigned char *digest, uint32_t *position,
                        struct ticket *ticket)
{
    const _Atomic uint32_t *tags = store->control->marker_tags;
    uint32_t tag = tag_of(digest);
    for (uint32_t end = home_of(digest) + WINDOW, at = *position; at < end; at++) {
        if (load_relaxed(&tags[at]) != tag)
            continue;
        const struct marker *marker = marker_at(store, at);
        *ticket = ticket_at(store, at);
        *position = at + 1;
        if (ticket->state & STATE_PENDING && marker->digest[0] == read_u64(digest) &&
            marker->digest[1] == read_u64(digest + 8))
            return true;
    }
    return false;
}

static bool owner_has_died(const struct store *store, const struct ticket *ticket)
{
    struct marker *marker = marker_at(store, ticket->position);
    uint32_t now_ms = (uint32_t)clock_ms(CLOCK_MONOTONIC);
    if (now_ms - marker->probed_ms < PROBE_INTERVAL_MS)
        return false;
    marker->probed_ms = now_ms;
    if (session_is_alive(store, marker->session))
        return false;
    unsigned space = marker->space;
    if (land(store, ticket, LANDING_DIED))
        count(store, space, SEKALI_TAKEOVERS);
    return true;
}

bool marker_find(const struct store *store, const unsigned char *digest, struct ticket *ticket)
{
    for (uint32_t at = home_of(digest); next_of_key(store, digest, &at, ticket);) {
        if (!owner_has_died(store, ticket))
            return true;
    }
    return false;
}

static uint64_t reap(const struct store *store, uint32_t first, uint32_t end, bool dry_run)
{
    uint64_t dead = 0;
    for (uint32_t at = first; at < end; at++) {
        struct ticket ticket = ticket_at(store, at);
        if (ticket.state & STATE_PENDING && !session_is_alive(store, marker_at(store, at)->session))
            dead += dry_run || land(store, &ticket, LANDING_DIED);
    }
    return dead;
}

uint64_t markers_reap(const struct store *store, bool dry_run)
{
    return reap(store, 0, MARKERS, dry_run);
}

/* A marker that waiters have yet to read the landing of is taken last. */
static uint32_t free_position(const struct store *store, uint32_t home)
{
    uint32_t fallback = MARKERS;
    for (uint32_t at = home; at < home + WINDOW; at++) {
        if (state_at(store, at) & STATE_PENDING)
            continue;
        if (marker_at(store, at)->waiters == 0)
            return at;
        fallback = at;
    }
    return fallback;
}

static sekali_result place(struct store *store, const unsigned char *digest, unsigned space,
                           bool spawns, struct ticket *ticket)
{
    uint32_t home = home_of(digest);
    uint32_t at = free_position(store, home);
    if (at == MARKERS && reap(store, home, home + WINDOW, false) > 0)
        at = free_position(store, home);
    if (at == MARKERS)
        return SEKALI_BYPASS;

    const struct thread_identity *thread = host_this_thread();
    struct marker *marker = marker_at(store, at);
    store_relaxed(&marker->session, store->session);
    store_relaxed(&marker->digest[0], read_u64(digest));
    store_relaxed(&marker->digest[1], read_u64(digest + 8));
    store_relaxed(&marker->thread_token, thread->token);
    store_relaxed(&marker->started_ns, clock_ns(CLOCK_MONOTONIC));
    store_relaxed(&marker->probed_ms, 0);
    store_relaxed(&marker->pid_space, thread->pid_space);
    store_relaxed(&marker->pid, thread->pid);
    store_relaxed(&marker->waiters, 0);
    store_relaxed(&marker->space, (uint8_t)space);
    store_relaxed(&marker->spawns, spawns);
    store_relaxed(&store->control->marker_tags[at], tag_of(digest));
    uint32_t state = ((marker->state | (SERIAL_STEP - 1)) + 1) | STATE_PENDING;
    store_release(&marker->state, state);
    *ticket = (struct ticket){store->generation, at, state};
    return SEKALI_OK;
}

sekali_result marker_claim(struct store *store, const unsigned char *digest, unsigned space,
                           bool exclusive, bool spawns, struct ticket *ticket)
{
    struct gate *gate = &store->control->write_gate;
    sekali_result result = gate_enter(store, gate);
    if (result != SEKALI_OK)
        return result;
    uint32_t at = home_of(digest);
    result = exclusive && next_of_key(store, digest, &at, ticket)
                 ? SEKALI_MISS
                 : place(store, digest, space, spawns, ticket);
    gate_leave(gate);
    return result;
}

bool marker_is_mine(const struct store *store, const struct ticket *ticket)
{
    return is_pending(store, ticket) &&
           marker_at(store, ticket->position)->session == store->session;
}

bool marker_would_deadlock(const struct store *store, const struct ticket *ticket)
{
    const struct marker *marker = marker_at(store, ticket->position);
    const struct thread_identity *thread = host_this_thread();
    return marker->thread_token == thread->token ||
           (marker->spawns && marker->pid_space == thread->pid_space &&
            host_is_ancestor(marker->pid));
}

void markers_settle(const struct store *store, const unsigned char *digest,
                    const struct ticket *ticket)
{
    int64_t latest_ns = ticket ? marker_at(store, ticket->position)->started_ns : INT64_MAX;
    struct ticket found;
    for (uint32_t at = home_of(digest); next_of_key(store, digest, &at, &found);) {
        if (marker_at(store, found.position)->started_ns <= latest_ns)
            land(store, &found, LANDING_SETTLED);
    }
}

enum landing marker_wait(const struct store *store, const struct ticket *ticket, int64_t timeout_ns)
{
    struct marker *marker = marker_at(store, ticket->position);
    uint32_t state = ticket->state;
    if (is_pending(store, ticket) && !owner_has_died(store, ticket)) {
        atomic_compare_exchange_strong(&marker->state, &state, ticket->state | STATE_SLEEPERS);
        futex_wait(&marker->state, ticket->state | STATE_SLEEPERS, timeout_ns);
    }
    if (is_pending(store, ticket))
        return LANDING_NOT_YET;
    state = marker->state;
    bool same_use =
        ticket->generation == store->generation && (state ^ ticket->state) < SERIAL_STEP;
    return same_use && state & STATE_LANDING ? (enum landing)(state & STATE_LANDING)
                                             : LANDING_SETTLED;
}

void marker_count_waiter(const struct store *store, const struct ticket *ticket, int change)
{
    struct marker *marker = marker_at(store, ticket->position);
    if (ticket->generation == store->generation && (marker->state ^ ticket->state) < SERIAL_STEP)
        atomic_fetch_add(&marker->waiters, (uint16_t)change);
}

unsigned marker_describe(const struct store *store, uint32_t position, sekali_flight_info *info)
{
    const struct marker *marker = marker_at(store, position);
    double age_ns = (double)clock_ns(CLOCK_MONOTONIC) - (double)marker->started_ns;
    uint16_t waiters = marker->waiters;
    info->owner_pid = marker->pid;
    info->age_seconds = age_ns > 0 ? age_ns / NS_PER_SECOND : 0;
    info->waiters = waiters > INT16_MAX ? 0 : waiters;
    return marker->space;
}

bool marker_is_pending(const struct store *store, uint32_t position)
{
    return state_at(store, position) & STATE_PENDING &&
           session_is_alive(store, marker_at(store, position)->session);
}

void markers_abandon_thread(const struct store *store)
{
    uint64_t token = host_this_thread()->token;
    for (uint32_t at = 0; at < MARKERS; at++) {
        struct ticket ticket = ticket_at(store, at);
        if (ticket.state & STATE_PENDING && marker_at(store, at)->thread_token == token)
            land(store, &ticket, LANDING_FAILED);
    }
}
