/* Finding a server's socket addresses within a deadline. */
#ifndef SEKALI_UPSTREAM_RESOLVE_H
#define SEKALI_UPSTREAM_RESOLVE_H

#include "upstream/address.h"

#include <stdint.h>
#include <sys/socket.h>

enum { MOST_ENDPOINTS = 4 };

struct endpoints {
    unsigned count;
    socklen_t sizes[MOST_ENDPOINTS];
    struct sockaddr_storage addresses[MOST_ENDPOINTS];
};

/* Gives none if the name is unknown, or at the deadline, which is on CLOCK_MONOTONIC. */
void resolve(const struct address *address, int64_t deadline_ns, struct endpoints *endpoints);

#endif
