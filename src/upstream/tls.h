/* TLS over a socket. The server's certificate and name are always verified. */
#ifndef SEKALI_UPSTREAM_TLS_H
#define SEKALI_UPSTREAM_TLS_H

#include "upstream/socket.h"

/* The authorities that may vouch for a server. */
struct trust;

/* Reads them from a PEM file, or takes the system's if the path is empty. Gives NULL, with the
 * reason in the attempt, if it cannot. */
struct trust *trust_new(const char *path, struct attempt *attempt);
void trust_free(struct trust *trust);

struct tls;

/* Shakes hands, and gives NULL if that fails. The socket must outlive the result. */
struct tls *tls_start(struct trust *trust, const struct socket *socket,
                      const struct address *address, struct attempt *attempt);

/* It sends nothing, and accepts NULL. */
void tls_free(struct tls *tls);

/* As socket_send() and socket_receive(). */
bool tls_send(struct tls *tls, const void *data, size_t size, struct attempt *attempt);
size_t tls_receive(struct tls *tls, void *data, size_t room, struct attempt *attempt);

#endif
