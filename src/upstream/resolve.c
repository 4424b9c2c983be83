/* getaddrinfo() has no time limit, so a name is looked up by a thread that can be left behind. */
#include "upstream/resolve.h"

#include "system/clock.h"
#include "system/compat.h"
#include "system/thread.h"

#include <errno.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct search {
    atomic_int users;
    char host[sizeof((struct address){0}).host];
    unsigned port;
    struct endpoints found;
};

static void look_up(const char *host, unsigned port, struct endpoints *endpoints)
{
    char service[16];
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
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
    look_up(search->host, search->port, &search->found);
    let_go(search);
    return NULL;
}

bool resolve(const struct address *address, struct endpoints *endpoints, struct attempt *attempt)
{
    pthread_t thread;
    struct search *search = malloc(sizeof *search);
    if (!search)
        return attempt_fail(attempt, strerror(ENOMEM));
    *search = (struct search){.users = 2, .port = address->port};
    memcpy(search->host, address->host, sizeof search->host);
    if (!thread_start(&thread, NULL, run_search, search)) {
        free(search);
        return attempt_fail(attempt, "no thread could be started to find its name");
    }
    struct timespec until = {attempt->deadline_ns / NS_PER_SECOND,
                             attempt->deadline_ns % NS_PER_SECOND};
    bool is_in_time = pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &until) == 0;
    if (is_in_time)
        *endpoints = search->found;
    else
        pthread_detach(thread);
    let_go(search);
    if (!is_in_time)
        return attempt_fail(attempt, "its name was not found in time");
    return endpoints->count > 0 || attempt_fail(attempt, "its name is unknown");
}
