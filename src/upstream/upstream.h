/* The tier that several hosts share, as the public calls use it. Apart from the first three, these
 * calls are for handles that have one. None may be made from a step.
 *
 * A value from the server enters the store as a computed one does, under a marker. That is claimed
 * before the store applies any event that the value does not reflect, so such an event ends it. */
#ifndef SEKALI_UPSTREAM_H
#define SEKALI_UPSTREAM_H

#include "cache/lookup.h"
#include "entries/update.h"
#include "entries/write.h"
#include "upstream/events.h"
#include "upstream/protocol.h"

/* Gives a new handle the upstream that its options ask for, if any. It does not connect. */
sekali_result upstream_open(sekali *cache, char why[SEKALI_TEXT_SIZE]);

/* Accepts NULL. */
void upstream_close(struct upstream *upstream);

/* For a removal by a handle with no upstream. If the store has ever followed a server, the next
 * request of another handle delivers it, or the server's value would return. `key` may be NULL. */
void upstream_leave_removal(sekali *cache, const sekali_key *key, struct event event);

/* ---- Lookups ---- */

/* What one lookup, and then its computation, knows of the server. It starts as zeroes. */
struct upstream_claim {
    struct owner owner;  /* zeroes unless the key is claimed */
    uint64_t since;      /* the last event before the computation */
    int64_t refused;     /* the revision of an entry that was tried */
    int64_t waits_since; /* on the server's clock */
    int64_t spent_ns;    /* of the timeout, when the computation began */
    unsigned restarts;
};

enum upstream_outcome {
    UPSTREAM_FOUND,     /* the lookup has a value or a manifest */
    UPSTREAM_STALE,     /* serve the stale value, which another host is refreshing */
    UPSTREAM_AGAIN,     /* the marker has ended: look and claim again */
    UPSTREAM_COMPUTE,   /* end the claim with one of the two calls below */
    UPSTREAM_TIMED_OUT, /* the same, after waiting for another host in vain */
    UPSTREAM_INTERRUPTED,
};

/* For the owner of the key's marker. It waits for another host's computation, unless it goes ahead.
 * The marker is still pending only if the caller is to compute. */
enum upstream_outcome upstream_begin(struct lookup *lookup, const struct ticket *ticket,
                                     uint64_t version, bool goes_ahead,
                                     struct upstream_claim *claim);

/* Shares a result. A forced one ends the other hosts' copies. */
void upstream_commit(sekali *cache, const sekali_key *key, struct upstream_claim *claim,
                     const struct new_entry *new_entry, const struct buffer *list, bool is_forced);

/* If it is declined, the other hosts' waiters all go ahead. Does nothing without a claim. */
void upstream_release(sekali *cache, const struct key_id *id, struct upstream_claim *claim,
                      bool is_declined);

/* After a local miss: gives the lookup the server's value, and true, if it has one that holds. */
bool upstream_get(struct lookup *lookup);

/* Fills in what a query with no value would have found of the server's fresh one. */
void upstream_describe(sekali *cache, struct query *query);

/* ---- Changes. They give what the public calls do. ---- */

sekali_result upstream_put(sekali *cache, const sekali_key *key, struct new_entry *new_entry);
sekali_result upstream_add(sekali *cache, const sekali_key *key, struct new_entry *new_entry);
sekali_result upstream_increment(sekali *cache, const sekali_key *key, const sekali_policy *policy,
                                 struct update *update);
sekali_result upstream_remove_if_equal(sekali *cache, sekali_key *key, const sekali_buffer *bytes);

/* These two follow the same change in the store, whose result is `local`. The second gives
 * SEKALI_HIT if it removed a key's fresh value. `key` may be NULL. */
sekali_result upstream_touch(sekali *cache, const sekali_key *key, const struct update *update,
                             sekali_result local);
sekali_result upstream_remove(sekali *cache, const sekali_key *key, struct event event,
                              sekali_result local);

#endif
