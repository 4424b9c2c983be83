/* Gates: locks between processes that outlive no holder and wait for no stopped one.
 *
 * The write gate covers LMDB transactions, the ledger, the shape of the index and new markers. The
 * upload gate lets one large value at a time be written in many transactions; it is taken first.
 * A gate passes from a dead holder to the next in line, so what it covers must be valid at every
 * instruction. */
#ifndef SEKALI_GATE_H
#define SEKALI_GATE_H

#include "store/store.h"

/* SEKALI_OK, or SEKALI_BUSY, STORE_MOVED or trouble with the session. Makes no system call while
 * the gate is free. */
sekali_result gate_enter(struct store *store, struct gate *gate);

/* Gives the step up as damaged if another thread has got in, which only a damaged word allows. */
void gate_confirm(const struct gate *gate);

/* Returns whether anyone was asleep at the gate. */
bool gate_leave(struct gate *gate);

/* For long jobs: leaves, and lets those who wait go first. */
void gate_give_way(struct gate *gate);

/* After a fault: leaves the gates that this thread still holds. */
void gates_abandon(const struct store *store);

/* Tells those who wait that a long holder is getting on. */
void gate_show_progress(struct gate *gate);

/* The holder's session, or 0. */
static inline uint32_t gate_holder(const struct gate *gate)
{
    return gate->word >> 1;
}

bool gate_is_held(const struct store *store, const struct gate *gate);

#endif
