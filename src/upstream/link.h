/* Connections to the server, which are kept for reuse. One thread uses a link at a time.
 *
 * hiredis writes the commands and parses the replies. The socket is ours, since hiredis has no
 * deadline for a whole request, raises SIGPIPE, and takes a reply of any size. */
#ifndef SEKALI_UPSTREAM_LINK_H
#define SEKALI_UPSTREAM_LINK_H

#include "sekali.h"
#include "upstream/address.h"

#include <hiredis.h>
#include <pthread.h>
#include <sys/types.h>

enum { LINK_NAME_SIZE = 48, LINK_WHY_SIZE = 128, MOST_ARGUMENTS = 20 };

enum link_role {
    LINK_REQUESTS,
    LINK_PRESENCE, /* stays subscribed to a channel of its own, to show that an owner is alive */
};

struct link {
    char script[LINK_NAME_SIZE];  /* its name on the server */
    char server[LINK_NAME_SIZE];  /* changes when the server restarts; empty if it does not say */
    char channel[LINK_NAME_SIZE]; /* of a presence */

    const struct address *address;
    enum link_role role;
    bool is_taken;
    pthread_t taker;
    int fd;
    ino_t inode; /* the application may close the descriptor, and its number be used again */
    redisReader *reader;
    redisReplyObjectFunctions builders;
    struct link *next;
};

struct attempt {
    int64_t deadline_ns; /* on CLOCK_MONOTONIC */
    char why[LINK_WHY_SIZE];
};

struct command {
    int count;
    const char *words[MOST_ARGUMENTS];
    size_t sizes[MOST_ARGUMENTS];
    char numbers[MOST_ARGUMENTS][24];
};

/* The first two keep the pointer. */
void command_add(struct command *command, const void *data, size_t size);
void command_add_text(struct command *command, const char *text);
void command_add_number(struct command *command, int64_t number);

/* NULL if none is idle. */
struct link *link_take_idle(const struct address *address, enum link_role role);

/* These two give NULL with a reason in the attempt. After a failed call, close the link. */
struct link *link_open(const struct address *address, enum link_role role, struct attempt *attempt);
redisReply *link_call(struct link *link, struct command *command, struct attempt *attempt);

/* Both accept NULL. */
void link_give_back(struct link *link);
void link_close(struct link *link);

/* Whether the process holds as many presences as it may. */
bool links_are_crowded(void);

void links_close_all(const struct address *address);

/* Ends the claims of a thread that exits. */
void links_abandon_thread(void);

#endif
