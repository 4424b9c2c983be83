/* getaddrinfo() has no time limit, so a name is looked up by a thread that can be left behind. */
#include "upstream/resolve.h"

#include "system/clock.h"
#include "system/compat.h"

#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

struct search {
    atomic_int users;
    char host[sizeof((struct address){0}).host];
    unsigned port;
    struct endpoints found;
};

static void look_up(const char *host, unsigned port, int flags, struct endpoints *endpoints)
{
    char service[16];
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = flags | AI_NUMERICSERV};
    struct addrinfo *first;
    snprintf(service, sizeof service, "%u", port);
    if (getaddrinfo(host, service, &hints, &first) != 0)
        return;
    for (struct addrinfo *at = first; at && endpoints->count < MOST_ENDPOINTS; at = at->ai_next) {
        memcpy(&endpoints->addresses[endpoints->count], at->ai_addr, at->ai_addrlen);
        endpoints->sizes[endpoints->count++] = at->ai_addrlen;
    }
    freeaddrinfo(first);
}

static void let_go(struct search *search)
{
    if (--search->users == 0)
        free(search);
}

static void *run_search(void *argument)
{
    struct search *search = argument;
    look_up(search->host, search->port, 0, &search->found);
    let_go(search);
    return NULL;
}

static void look_up_name(const struct address *address, int64_t deadline_ns,
                         struct endpoints *endpoints)
{
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return;
    search->users = 2;
    search->port = address->port;
    memcpy(search->host, address->host, sizeof search->host);
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, run_search, search);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(search);
        return;
    }
    struct timespec until = {deadline_ns / NS_PER_SECOND, deadline_ns % NS_PER_SECOND};
    if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) == 0)
        *endpoints = search->found;
    else
        pthread_detach(thread);
    let_go(search);
}

void resolve(const struct address *address, int64_t deadline_ns, struct endpoints *endpoints)
{
    endpoints->count = 0;
    if (address->is_unix) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        memcpy(local.sun_path, address->host, sizeof local.sun_path);
        memcpy(endpoints->addresses, &local, sizeof local);
        endpoints->sizes[endpoints->count++] = sizeof local;
        return;
    }
    look_up(address->host, address->port, AI_NUMERICHOST, endpoints);
    if (endpoints->count == 0)
        look_up_name(address, deadline_ns, endpoints);
}
