#include "store/markers.h"

#include "store/counters.h"
#include "store/session.h"
#include "system/file_locks.h"
#include "system/futex.h"
#include "system/host.h"
#include "system/numbers.h"

#include <limits.h>

enum {
    /* A state is a session, a serial number, three flags and an ending. */
    STATE_ENDING = 7,
    STATE_TAKEN = 1 << 3,
    STATE_PENDING = 1 << 4, /* taken, and its fields are filled in */
    STATE_SLEEPERS = 1 << 5,
    SERIAL_STEP = 1 << 6,
    SESSION_SHIFT = 32,
    /* Waiters share one probe of the owner in this time. */
    PROBE_INTERVAL_MS = 8,
};

/* A position is a group, plus MARKER_GROUPS times the marker's number in it. */
static uint32_t group_of(const unsigned char *digest)
{
    return (uint32_t)(read_u64(digest + 8) % MARKER_GROUPS);
}

static uint16_t fingerprint_of(const unsigned char *digest)
{
    return (uint16_t)read_u64(digest) | 1;
}

static struct marker *marker_at(const struct store *store, uint32_t position)
{
    uint32_t group = position % MARKER_GROUPS;
    uint32_t number = position / MARKER_GROUPS;
    return number < GROUP_MARKERS
               ? &store->control->marker_groups[group].markers[number]
               : &store->control->extra_marker_groups[group].markers[number - GROUP_MARKERS];
}

static _Atomic uint16_t *fingerprint_at(const struct store *store, uint32_t position)
{
    uint32_t group = position % MARKER_GROUPS;
    uint32_t number = position / MARKER_GROUPS;
    return number < GROUP_MARKERS
               ? &store->control->marker_groups[group].fingerprints[number]
               : &store->control->extra_marker_groups[group].fingerprints[number - GROUP_MARKERS];
}

uint32_t markers_count(const struct store *store)
{
    bool has_extra = store->control->identity.has_extra_markers == true;
    return MARKER_GROUPS * (GROUP_MARKERS + (has_extra ? GROUP_EXTRA_MARKERS : 0));
}

sekali_result markers_add_extra(const struct store *store)
{
    sekali_result result = store_reserve_control(store, CONTROL_FIXED_BYTES, EXTRA_MARKER_BYTES);
    if (result == SEKALI_OK)
        store->control->identity.has_extra_markers = true;
    return result;
}

static struct ticket ticket_at(const struct store *store, uint32_t position)
{
    uint64_t state = marker_at(store, position)->state & ~(uint64_t)STATE_SLEEPERS;
    return (struct ticket){store->generation, state, position};
}

static uint32_t session_of(const struct ticket *ticket)
{
    return (uint32_t)(ticket->state >> SESSION_SHIFT);
}

static bool is_taken(const struct store *store, const struct ticket *ticket)
{
    return ticket->generation == store->generation && ticket->state & STATE_TAKEN &&
           ticket_at(store, ticket->position).state == ticket->state;
}

static _Atomic uint32_t *futex_of(struct marker *marker)
{
    return (_Atomic uint32_t *)&marker->state;
}

static bool end_marker(const struct store *store, const struct ticket *ticket, enum ending ending)
{
    struct marker *marker = marker_at(store, ticket->position);
    /* Without its session, no flipped bit can make it pending again. */
    uint64_t ended = ((uint32_t)ticket->state & ~(uint32_t)(SERIAL_STEP - 1)) | ending;
    while (is_taken(store, ticket)) {
        uint64_t state = ticket->state | (marker->state & STATE_SLEEPERS);
        if (!atomic_compare_exchange_strong(&marker->state, &state, ended))
            continue;
        if (state & STATE_SLEEPERS)
            futex_wake(futex_of(marker), INT_MAX);
        return true;
    }
    return false;
}

void marker_end(const struct store *store, const struct ticket *ticket, enum ending ending)
{
    end_marker(store, ticket, ending);
}

/* Steps `position`, which starts at the key's group, past the key's next pending marker. */
static bool next_of_key(const struct store *store, const unsigned char *digest, uint32_t *position,
                        struct ticket *ticket)
{
    uint16_t fingerprint = fingerprint_of(digest);
    for (uint32_t at = *position, end = markers_count(store); at < end; at += MARKER_GROUPS) {
        if (*fingerprint_at(store, at) != fingerprint)
            continue;
        const struct marker *marker = marker_at(store, at);
        *ticket = ticket_at(store, at);
        *position = at + MARKER_GROUPS;
        if (ticket->state & STATE_PENDING && ticket->state & STATE_TAKEN &&
            marker->digest[0] == read_u64(digest) && marker->digest[1] == read_u64(digest + 8))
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
    if (session_is_alive(store, session_of(ticket)))
        return false;
    unsigned space = marker->space;
    if (end_marker(store, ticket, ENDING_DIED))
        count(store, space, SEKALI_TAKEOVERS);
    return true;
}

static uint64_t reap(const struct store *store, uint32_t first, uint32_t step, bool dry_run)
{
    uint64_t dead = 0;
    for (uint32_t at = first; at < markers_count(store); at += step) {
        struct ticket ticket = ticket_at(store, at);
        if (ticket.state & STATE_TAKEN && !session_is_alive(store, session_of(&ticket)))
            dead += dry_run || end_marker(store, &ticket, ENDING_DIED);
    }
    return dead;
}

uint64_t markers_reap(const struct store *store, bool dry_run)
{
    return reap(store, 0, 1, dry_run);
}

/* A marker whose ending waiters have yet to read is taken last. */
static bool take_free(const struct store *store, uint32_t group, struct ticket *ticket)
{
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t at = group; at < markers_count(store); at += MARKER_GROUPS) {
            struct marker *marker = marker_at(store, at);
            uint64_t state = marker->state;
            uint32_t serial = ((uint32_t)state | (SERIAL_STEP - 1)) + 1;
            uint64_t taken =
                (uint64_t)store->session.number << SESSION_SHIFT | serial | STATE_TAKEN;
            *ticket = (struct ticket){store->generation, taken, at};
            if (!(state & STATE_TAKEN) && (pass > 0 || marker->waiters == 0) &&
                atomic_compare_exchange_strong(&marker->state, &state, taken))
                return true;
        }
    }
    return false;
}

static void fill(const struct store *store, const struct claimant *claimant, struct ticket *ticket)
{
    const struct thread_identity *thread = host_this_thread();
    struct marker *marker = marker_at(store, ticket->position);
    store_relaxed(&marker->digest[0], read_u64(claimant->digest));
    store_relaxed(&marker->digest[1], read_u64(claimant->digest + 8));
    store_relaxed(&marker->thread_token, thread->token);
    store_relaxed(&marker->started_ns, clock_ns(CLOCK_MONOTONIC));
    store_relaxed(&marker->probed_ms, 0);
    store_relaxed(&marker->pid_space, thread->pid_space);
    store_relaxed(&marker->pid, thread->pid);
    store_relaxed(&marker->awaited, 0);
    store_relaxed(&marker->waiters, 0);
    store_relaxed(&marker->space, (uint8_t)claimant->space);
    store_relaxed(&marker->spawns, claimant->spawns);
    store_relaxed(fingerprint_at(store, ticket->position), fingerprint_of(claimant->digest));
    ticket->state |= STATE_PENDING;
    store_release(&marker->state, ticket->state);
}

/* A claim stands only if no other was made in its group since it looked for an owner. */
enum claim marker_claim(const struct store *store, const struct claimant *claimant,
                        struct ticket *ticket)
{
    uint32_t group = group_of(claimant->digest);
    _Atomic uint32_t *claims = &store->control->marker_groups[group].claims;
    for (;;) {
        uint32_t seen = *claims;
        for (uint32_t at = group;
             claimant->is_exclusive && next_of_key(store, claimant->digest, &at, ticket);) {
            if (!owner_has_died(store, ticket))
                return CLAIM_LOST;
        }
        if (!take_free(store, group, ticket) &&
            !(reap(store, group, MARKER_GROUPS, false) > 0 && take_free(store, group, ticket)))
            return CLAIM_NO_MARKER;
        fill(store, claimant, ticket);
        if (atomic_compare_exchange_strong(claims, &seen, seen + 1))
            return CLAIM_WON;
        end_marker(store, ticket, ENDING_SETTLED);
    }
}

bool marker_is_mine(const struct store *store, const struct ticket *ticket)
{
    return is_taken(store, ticket) && session_of(ticket) == store->session.number;
}

static bool is_in_sight(const struct marker *marker)
{
    return marker->pid_space == host_this_thread()->pid_space;
}

static bool waits_for_this_thread(const struct marker *marker)
{
    const struct thread_identity *thread = host_this_thread();
    return marker->thread_token == thread->token ||
           (marker->spawns && is_in_sight(marker) && host_descends_from(thread->pid, marker->pid));
}

bool marker_would_deadlock(const struct store *store, const struct ticket *ticket)
{
    return waits_for_this_thread(marker_at(store, ticket->position));
}

void markers_note_wait(const struct store *store, const struct ticket *ticket)
{
    for (uint32_t at = 0; at < markers_count(store); at++) {
        struct marker *marker = marker_at(store, at);
        if (marker->state & STATE_PENDING && (ticket || marker->awaited) &&
            waits_for_this_thread(marker))
            marker->awaited = ticket ? (uint16_t)(ticket->position + 1) : 0;
    }
}

/* A false alarm costs one more computation. */
bool marker_is_deadlocked(const struct store *store, const struct ticket *ticket)
{
    enum { LONGEST_CHAIN = 64 };
    uint32_t at = ticket->position;
    for (int links = 0; links < LONGEST_CHAIN && at < markers_count(store); links++) {
        const struct marker *marker = marker_at(store, at);
        if (!(marker->state & STATE_PENDING))
            return false;
        if (waits_for_this_thread(marker) || (is_in_sight(marker) && file_locks_block(marker->pid)))
            return true;
        at = (uint32_t)marker->awaited - 1;
    }
    return false;
}

bool marker_owner_is_stopped(const struct store *store, const struct ticket *ticket)
{
    const struct marker *marker = marker_at(store, ticket->position);
    return is_in_sight(marker) && host_process(marker->pid).is_stopped;
}

void markers_settle(const struct store *store, const unsigned char *digest,
                    const struct ticket *ticket)
{
    int64_t latest_ns = ticket ? marker_at(store, ticket->position)->started_ns : INT64_MAX;
    struct ticket found;
    for (uint32_t at = group_of(digest); next_of_key(store, digest, &at, &found);) {
        if (marker_at(store, found.position)->started_ns <= latest_ns)
            end_marker(store, &found, ENDING_SETTLED);
    }
}

void markers_settle_spaces(const struct store *store, unsigned first, unsigned end)
{
    for (uint32_t at = 0; at < markers_count(store); at++) {
        struct ticket ticket = ticket_at(store, at);
        unsigned space = marker_at(store, at)->space;
        if (ticket.state & STATE_PENDING && space >= first && space < end)
            end_marker(store, &ticket, ENDING_SETTLED);
    }
}

static bool is_same_use(const struct store *store, const struct ticket *ticket, uint64_t state)
{
    return ticket->generation == store->generation &&
           (uint32_t)(state ^ ticket->state) < SERIAL_STEP;
}

enum ending marker_wait(const struct store *store, const struct ticket *ticket, int64_t timeout_ns)
{
    if (ticket->generation != store->generation)
        return ENDING_SETTLED;
    struct marker *marker = marker_at(store, ticket->position);
    uint64_t state = ticket->state;
    if (is_taken(store, ticket) && !owner_has_died(store, ticket)) {
        atomic_compare_exchange_strong(&marker->state, &state, ticket->state | STATE_SLEEPERS);
        futex_wait(futex_of(marker), (uint32_t)ticket->state | STATE_SLEEPERS, timeout_ns);
    }
    if (is_taken(store, ticket))
        return ENDING_NOT_YET;
    state = marker->state;
    return is_same_use(store, ticket, state) && state & STATE_ENDING
               ? (enum ending)(state & STATE_ENDING)
               : ENDING_SETTLED;
}

void marker_count_waiter(const struct store *store, const struct ticket *ticket, int change)
{
    struct marker *marker = marker_at(store, ticket->position);
    if (ticket->generation == store->generation && is_same_use(store, ticket, marker->state))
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
    struct ticket ticket = ticket_at(store, position);
    return ticket.state & STATE_PENDING && session_is_alive(store, session_of(&ticket));
}

void markers_abandon_thread(const struct store *store)
{
    uint64_t token = host_this_thread()->token;
    for (uint32_t at = 0; at < markers_count(store); at++) {
        struct ticket ticket = ticket_at(store, at);
        if (ticket.state & STATE_PENDING && marker_at(store, at)->thread_token == token)
            end_marker(store, &ticket, ENDING_FAILED);
    }
}
