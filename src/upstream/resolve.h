/* Finding the socket addresses of a host's name within a deadline. */
#ifndef SEKALI_UPSTREAM_RESOLVE_H
#define SEKALI_UPSTREAM_RESOLVE_H

#include "upstream/address.h"
#include "upstream/attempt.h"

#include <sys/socket.h>

enum { MOST_ENDPOINTS = 4 };

struct endpoints {
    unsigned count;
    socklen_t sizes[MOST_ENDPOINTS];
    struct sockaddr_storage addresses[MOST_ENDPOINTS];
};

bool resolve(const struct address *address, struct endpoints *endpoints, struct attempt *attempt);

#endif
