/* The system calls that are watched, and the seccomp filter that reports them. */
#ifndef SEKALI_WATCH_CALLS_H
#define SEKALI_WATCH_CALLS_H

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum call_kind {
    CALL_PATH, /* does `access` to one path */
    CALL_OPEN,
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
    CALL_KILL,
    CALL_SIGNAL_ACTION,
    CALL_DESCRIPTOR, /* reported only for the descriptors that the command inherits */
    CALL_OUTSIDE,
    CALL_NEW_VIEW /* after it, a path may mean another file to the command than to us */
} call_kind;

enum { NO_ARGUMENT = -1 };

typedef struct call {
    const char *name;
    call_kind kind;
    signed char directory, path, flags; /* positions of arguments; no path means the descriptor */
    unsigned access;                    /* SEKALI_PATH_* */
} call;

/* A sendmsg() with this unused fourth argument is not reported: it carries the listener to us. */
#define UNWATCHED_SEND 0x5e4a1105UL

/* The row for a call of our own architecture, or NULL. calls_prepare() comes first. */
void calls_prepare(void);
const call *calls_find(unsigned architecture, int number);

/* The caller frees `filter->filter`. False, with errno set, if it cannot be built. */
bool calls_build_filter(const int *inherited, size_t count, struct sock_fprog *filter);

/* Puts the filter on this process. Returns the listener, or -1 with errno set. */
int calls_install_filter(const struct sock_fprog *filter);

#endif
