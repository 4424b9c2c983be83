/* The fault guard: turns a fault on the store's memory into a return value.
 *
 * Guarded code must expect to be cut off at any access to the store, so whatever it allocates
 * belongs to its caller. */
#ifndef SEKALI_GUARD_H
#define SEKALI_GUARD_H

#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>

struct mapping {
    unsigned char *start;
    size_t size;
};

enum { GUARDED_MAPPINGS = 9 };

struct guard {
    sigjmp_buf recovery;
    const struct mapping *mappings; /* GUARDED_MAPPINGS of them */
    volatile bool anywhere;         /* damaged pages can send LMDB to any address */
    volatile bool defers_cancellation;
    struct guard *outer;
};

extern _Thread_local struct guard *guard_current __attribute__((tls_model("initial-exec")));

/* Installs the signal handlers, once for the process. */
void guard_install(void);

/* Use as `guard_enter(&guard, ...); if (sigsetjmp(guard.recovery, 0) == 0) work(); guard_leave()`.
 */
static inline void guard_enter(struct guard *guard, const struct mapping *mappings)
{
    guard->mappings = mappings;
    guard->anywhere = false;
    guard->defers_cancellation = false;
    guard->outer = guard_current;
    guard_current = guard;
}

static inline void guard_leave(const struct guard *guard)
{
    guard_current = guard->outer;
    if (guard->defers_cancellation)
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
}

/* Keeps the thread from being cancelled until the guard is left. A hit never pays for this. */
void guard_defer_cancellation(void);

/* Leaves the guarded code as a fault would. */
_Noreturn void guard_escape(void);

#endif
