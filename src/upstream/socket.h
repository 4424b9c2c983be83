/* A socket to the server, whose every wait ends at a deadline. It raises no SIGPIPE. */
#ifndef SEKALI_UPSTREAM_SOCKET_H
#define SEKALI_UPSTREAM_SOCKET_H

#include "upstream/address.h"
#include "upstream/attempt.h"

#include <sys/types.h>

struct socket {
    int fd;      /* -1 once it is closed */
    ino_t inode; /* the application may close the descriptor, and its number be used again */
};

/* Close it even if this fails. */
bool socket_connect(struct socket *self, const struct address *address, struct attempt *attempt);
void socket_close(struct socket *self);

/* Whether it is still open at both ends. The server must owe no reply. */
bool socket_is_open(const struct socket *self);

bool socket_send(const struct socket *self, const void *data, size_t size, struct attempt *attempt);

/* Waits for some bytes and gives their number, or 0 on failure. */
size_t socket_receive(const struct socket *self, void *data, size_t room, struct attempt *attempt);

#endif
