/* Takes the place of resolve.c and tls.c in the static command, which cannot load what they need.
 * That command hands over to the dynamic one first, so these are reached only if it is missing. */
#include "upstream/resolve.h"
#include "upstream/tls.h"

#include <netdb.h>

bool resolve(const struct address *address, struct endpoints *endpoints, struct attempt *attempt)
{
    (void)address, (void)endpoints;
    return attempt_fail(attempt, "a host name needs " DYNAMIC_COMMAND " beside the command");
}

/* These keep glibc's out of the link. hiredis refers to them where it connects, which is unused. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    (void)name, (void)service, (void)req, (void)pai;
    return EAI_FAIL;
}

void freeaddrinfo(struct addrinfo *ai)
{
    (void)ai;
}

static bool lack_tls(struct attempt *attempt)
{
    return attempt_fail(attempt, "TLS needs " DYNAMIC_COMMAND " beside the command");
}

struct trust *trust_new(const char *path, struct attempt *attempt)
{
    (void)path;
    lack_tls(attempt);
    return NULL;
}

void trust_free(struct trust *trust)
{
    (void)trust;
}

struct tls *tls_start(struct trust *trust, const struct socket *socket,
                      const struct address *address, struct attempt *attempt)
{
    (void)trust, (void)socket, (void)address;
    lack_tls(attempt);
    return NULL;
}

void tls_free(struct tls *tls)
{
    (void)tls;
}

bool tls_send(struct tls *tls, const void *data, size_t size, struct attempt *attempt)
{
    (void)tls, (void)data, (void)size;
    return lack_tls(attempt);
}

size_t tls_receive(struct tls *tls, void *data, size_t room, struct attempt *attempt)
{
    (void)tls, (void)data, (void)room;
    lack_tls(attempt);
    return 0;
}
