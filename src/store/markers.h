/* Pending markers: who is computing which key.
 *
 * They are claimed under the write gate, like an LMDB write, but live in the control file, so they
 * cost no transaction, work in a full store and are never synced. A marker counts only while its
 * session is alive. It lands, once, by a compare-and-swap that anyone may do with no gate. A key
 * has more than one when callers have given up waiting. */
#ifndef SEKALI_MARKERS_H
#define SEKALI_MARKERS_H

#include "store/store.h"

enum landing {
    LANDING_NOT_YET,
    LANDING_SETTLED,  /* look again: the key was stored or deleted */
    LANDING_FAILED,   /* one waiter takes over */
    LANDING_DIED,     /* the same */
    LANDING_DECLINED, /* all waiters go ahead */
};

/* One use of one marker. All zeroes is none. */
struct ticket {
    uint64_t generation;
    uint32_t position;
    uint32_t state;
};

/* The key's marker, if its owner is alive. */
bool marker_find(const struct store *store, const unsigned char *digest, struct ticket *ticket);

/* SEKALI_OK with the caller's own ticket; SEKALI_MISS, if `exclusive`, with the ticket of an owner
 * who came first; else trouble. */
sekali_result marker_claim(struct store *store, const unsigned char *digest, unsigned space,
                           bool exclusive, bool spawns, struct ticket *ticket);

/* Whether it is still pending, and this process's. */
bool marker_is_mine(const struct store *store, const struct ticket *ticket);

/* Whether its owner is this thread, or a process that waits for this one. */
bool marker_would_deadlock(const struct store *store, const struct ticket *ticket);

void marker_land(const struct store *store, const struct ticket *ticket, enum landing landing);

/* With the write gate: lands the key's markers, or given a ticket, that one and the older ones. */
void markers_settle(const struct store *store, const unsigned char *digest,
                    const struct ticket *ticket);

/* Sleeps until the marker lands or the time is up, and notices a dead owner. */
enum landing marker_wait(const struct store *store, const struct ticket *ticket,
                         int64_t timeout_ns);

void marker_count_waiter(const struct store *store, const struct ticket *ticket, int change);

/* Fills all of `info` but the name, and gives the space. */
unsigned marker_describe(const struct store *store, uint32_t position, sekali_flight_info *info);

/* Whether the marker at this position has a living owner. Changes nothing. */
bool marker_is_pending(const struct store *store, uint32_t position);

/* Returns how many have dead owners, and lands those unless it is a dry run. */
uint64_t markers_reap(const struct store *store, bool dry_run);

void markers_abandon_thread(const struct store *store);

#endif
