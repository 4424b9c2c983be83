/* The write gate: a lock between processes that outlives no holder and waits for no stopped one.
 *
 * It covers the log, the ledger, the set of files, the shape of the index and making a slot live.
 * It passes from a dead holder to the next in line, so what it covers must be valid at every
 * instruction. */
#ifndef SEKALI_GATE_H
#define SEKALI_GATE_H

#include "store/store.h"
#include "system/clock.h"

/* With the call's own work, this keeps it under 100 ms. */
#define USUAL_PATIENCE_NS (80 * NS_PER_MS)
/* A delete wants the gate only to free a large value's memory. */
#define DELETE_PATIENCE_NS (10 * NS_PER_MS)

/* One call that writes. */
struct writer {
    struct store *store;
    int64_t patience_ns; /* what it may still spend waiting for others */
    bool skips_syncs;    /* the caller syncs the whole filesystem afterwards */
    bool insists; /* for a lock or a counter: it waits longer for writers who are only slow */
    bool holds_gate;
    int unlinked_fd; /* of a large file, whose memory is freed outside the gate; or 0 */
};

/* SEKALI_OK, or SEKALI_BUSY, STORE_MOVED or trouble with the session. In RAM it makes no system
 * call while the gate is free. */
sekali_result gate_enter(struct writer *writer);

/* Gives the step up as damaged if another thread has got in, which only a damaged word allows. */
void gate_confirm(const struct store *store);

/* Does nothing unless the writer holds the gate. Returns whether anyone was asleep at it. */
bool gate_leave(struct writer *writer);

/* For long jobs: leaves, and lets those who wait go first. */
void gate_give_way(struct writer *writer);

/* After a fault, so these need no guard: whether this thread holds the gate, and leaving it if so.
 */
bool gate_is_mine(const struct store *store);
void gate_abandon(const struct store *store);

/* Whether someone has waited in vain for its present holder. */
bool gate_is_stalled(const struct store *store);

static inline sekali_result writer_sync(const struct writer *writer)
{
    return writer->skips_syncs ? SEKALI_OK : store_sync(writer->store);
}

#endif
