/* The system calls that are watched. */
#ifndef SEKALI_WATCH_CALLS_H
#define SEKALI_WATCH_CALLS_H

#include <stdbool.h>
#include <stddef.h>

typedef enum call_kind {
    CALL_PATH, /* does `access` to one path */
    CALL_REMOVE,
    CALL_OPEN,     /* without flags, it is creat() */
    CALL_OPEN_HOW, /* its flags are in a struct open_how */
    CALL_STATX,
    CALL_TRUNCATE,
    CALL_EXECUTE,
    CALL_RENAME, /* the second path follows the first, as does its directory */
    CALL_LINK,
    CALL_CONNECT,
    CALL_SEND_TO,
    CALL_SEND_MESSAGE,
    CALL_BIND,
    CALL_LISTEN,
    CALL_POLL,
    CALL_SELECT,
    CALL_EPOLL_ADD, /* reported only for descriptor 0 */
    CALL_IOCTL,     /* reported only for FIONREAD */
    CALL_KILL,
    CALL_SIGNAL_ACTION,
    CALL_PTRACE,
    CALL_OUTSIDE,  /* not reported for a first argument of 0, which is IPC_PRIVATE */
    CALL_NEW_VIEW, /* after it, a path may mean another file to the command than to us */

    /* These are reported only for the descriptors that the command inherits. */
    CALL_DESCRIPTOR,
    CALL_READ,
    CALL_WRITE,
    CALL_SPLICE,
    CALL_FCNTL
} call_kind;

enum { NO_ARGUMENT = -1, MAX_CALLS = 160 };

typedef struct call {
    const char *name;
    call_kind kind;
    signed char directory, path, flags; /* positions of arguments; no path means the descriptor */
    unsigned access;                    /* SEKALI_PATH_* */
} call;

static inline bool is_for_inherited_only(const call *row)
{
    return row->kind >= CALL_DESCRIPTOR;
}

/* The row for a call of our own architecture, or NULL. calls_prepare() comes first. */
void calls_prepare(void);
const call *calls_find(unsigned architecture, int number);

/* Each row in turn, and then NULL. The number is negative where our architecture lacks the call. */
const call *calls_at(size_t index, int *number);

unsigned calls_architecture(void);

#endif
