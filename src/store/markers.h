/* Pending markers: who is computing which key.
 *
 * They live in the control file and change only by compare-and-swap, so they need no gate, cost no
 * transaction and work in a full store. A marker counts only while its session is alive. It ends
 * once, and anyone may end it. A key has more than one when callers have given up waiting. */
#ifndef SEKALI_MARKERS_H
#define SEKALI_MARKERS_H

#include "store/store.h"

enum ending {
    ENDING_NOT_YET,
    ENDING_SETTLED,  /* look again: the key was stored or deleted */
    ENDING_FAILED,   /* one waiter takes over */
    ENDING_DIED,     /* the same */
    ENDING_DECLINED, /* all waiters go ahead */
};

/* One use of one marker. All zeroes is none. */
struct ticket {
    uint64_t generation;
    uint64_t state;
    uint32_t position;
};

struct claimant {
    const unsigned char *digest;
    unsigned space;
    bool is_exclusive; /* it yields to an owner who came first */
    bool spawns;
};

enum claim {
    CLAIM_WON,  /* the ticket is the caller's */
    CLAIM_LOST, /* the ticket is that of a living owner */
    CLAIM_NO_MARKER,
};

/* The session must have been started. */
enum claim marker_claim(const struct store *store, const struct claimant *claimant,
                        struct ticket *ticket);

/* Takes EXTRA_MARKER_BYTES of memory, for good. Needs the write gate. */
sekali_result markers_add_extra(const struct store *store);

/* Whether it is still pending, and this process's. */
bool marker_is_mine(const struct store *store, const struct ticket *ticket);

/* Whether its owner is this thread, or a process that waits for this one. */
bool marker_would_deadlock(const struct store *store, const struct ticket *ticket);

/* Notes, on each marker whose owner waits for this thread, which one this thread waits for; or
 * given NULL, that it waits no more. */
void markers_note_wait(const struct store *store, const struct ticket *ticket);

/* Whether its owner waits, through any number of other owners, for this thread or for a file lock
 * that this process holds. It reads /proc, so it is for waits that have lasted a while. */
bool marker_is_deadlocked(const struct store *store, const struct ticket *ticket);

bool marker_owner_is_stopped(const struct store *store, const struct ticket *ticket);

void marker_end(const struct store *store, const struct ticket *ticket, enum ending ending);

/* Ends the key's markers, or given a ticket, that one and the older ones. */
void markers_settle(const struct store *store, const unsigned char *digest,
                    const struct ticket *ticket);

/* Ends the markers of the spaces from `first` up to `end`. */
void markers_settle_spaces(const struct store *store, unsigned first, unsigned end);

/* Sleeps until the marker ends or the time is up, and notices a dead owner. */
enum ending marker_wait(const struct store *store, const struct ticket *ticket, int64_t timeout_ns);

void marker_count_waiter(const struct store *store, const struct ticket *ticket, int change);

/* Fills all of `info` but the name, and gives the space. */
unsigned marker_describe(const struct store *store, uint32_t position, sekali_flight_info *info);

/* Positions are below this. */
uint32_t markers_count(const struct store *store);

/* Whether the marker at this position has a living owner. Changes nothing. */
bool marker_is_pending(const struct store *store, uint32_t position);

/* Returns how many have dead owners, and ends those unless it is a dry run. */
uint64_t markers_reap(const struct store *store, bool dry_run);

void markers_abandon_thread(const struct store *store);

#endif
