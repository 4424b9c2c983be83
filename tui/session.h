/* Connects the monitor to a store: chooses it, samples it, and shows the result. */
#ifndef TUI_SESSION_H
#define TUI_SESSION_H

#include "monitor.h"

struct session {
    struct monitor monitor;
    sekali *cache;
    const char *store; /* its name or path; NULL until one is named or chosen */
    char chosen_path[PATH_MAX];
    bool is_child; /* of a process that stays root, while this one is the store's owner */
};

void session_init(struct session *session, const char *store, const char *only_namespace);
void session_free(struct session *session);

/* Runs the screen until the user or a signal ends it. The terminal must be open. */
void session_watch(struct session *session);

/* Returns the exit status. */
int session_print_snapshot(struct session *session);

#endif
