/* Connections to the server, which are kept for reuse. One thread uses a link at a time, with
 * cancellation disabled.
 *
 * hiredis writes the commands and parses the replies. The socket is ours, since hiredis has no
 * deadline for a whole request, raises SIGPIPE, and takes a reply of any size. */
#ifndef SEKALI_UPSTREAM_LINK_H
#define SEKALI_UPSTREAM_LINK_H

#include "upstream/settings.h"

#include <hiredis.h>

struct link;

/* The caller gives it room for its words. */
struct command {
    const char **words;
    size_t *sizes;
    int count;
};

/* Both keep the pointer. */
void command_add(struct command *command, const void *data, size_t size);
void command_add_text(struct command *command, const char *text);

/* An idle link, or else a new one. NULL if the server cannot be reached. */
struct link *link_take(const struct upstream *upstream, struct attempt *attempt);

/* True the first time that it is asked of a link. */
bool link_is_first_use(struct link *link);

/* NULL if there is no reply, and then close the link. The attempt also gets an error's code. */
redisReply *link_call(struct link *link, const struct command *command, struct attempt *attempt);

void link_give_back(struct link *link);
void link_close(struct link *link);

/* None may be taken. */
void links_close_all(const struct upstream *upstream);

#endif
