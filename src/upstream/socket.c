#include "upstream/socket.h"

#include "system/clock.h"
#include "upstream/resolve.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static bool owns_descriptor(const struct socket *self)
{
    struct stat status;
    return self->fd >= 0 && fstat(self->fd, &status) == 0 && S_ISSOCK(status.st_mode) &&
           status.st_ino == self->inode;
}

void socket_close(struct socket *self)
{
    if (owns_descriptor(self))
        close(self->fd);
    self->fd = -1;
}

/* The server says nothing unasked, so a socket that can be read has been closed. */
bool socket_is_open(const struct socket *self)
{
    return owns_descriptor(self) && poll(&(struct pollfd){self->fd, POLLIN, 0}, 1, 0) == 0;
}

/* What is ready counts even past the deadline, since it may be this process that was held up. */
static bool await(const struct socket *self, short event, struct attempt *attempt)
{
    for (;;) {
        int64_t left_ns = attempt->deadline_ns - clock_ns(CLOCK_MONOTONIC);
        left_ns = left_ns > 0 ? left_ns : 0;
        struct timespec left = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
        int ready = ppoll(&(struct pollfd){self->fd, event, 0}, 1, &left, NULL);
        if (ready >= 0 || errno != EINTR)
            return ready > 0 || attempt_fail(attempt, "it did not answer in time");
    }
}

/* After a send or receive has failed: whether it is worth another try. */
static bool await_retry(const struct socket *self, short event, struct attempt *attempt)
{
    return errno == EAGAIN ? await(self, event, attempt) : attempt_fail(attempt, strerror(errno));
}

bool socket_send(const struct socket *self, const void *data, size_t size, struct attempt *attempt)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(self->fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if (!await_retry(self, POLLOUT, attempt))
            return false;
    }
    return true;
}

size_t socket_receive(const struct socket *self, void *data, size_t room, struct attempt *attempt)
{
    ssize_t size;
    while ((size = recv(self->fd, data, room, 0)) < 0) {
        if (!await_retry(self, POLLIN, attempt))
            return 0;
    }
    if (size == 0)
        attempt_fail(attempt, "it closed the connection");
    return (size_t)size;
}

/* It never has the number of a standard stream that the application has closed. */
static bool create(struct socket *self, int family)
{
    struct stat status;
    int fd = self->fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && fd <= STDERR_FILENO) {
        self->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(fd);
    }
    if (self->fd < 0 || fstat(self->fd, &status) != 0)
        return false;
    self->inode = status.st_ino;
    if (family != AF_UNIX)
        setsockopt(self->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return true;
}

static bool connect_to(struct socket *self, const void *endpoint, socklen_t size,
                       struct attempt *attempt)
{
    sa_family_t family;
    int error = 0;
    memcpy(&family, endpoint, sizeof family);
    socket_close(self);
    if (!create(self, family) || (connect(self->fd, endpoint, size) != 0 && errno != EINPROGRESS))
        return attempt_fail(attempt, strerror(errno));
    if (!await(self, POLLOUT, attempt))
        return false;
    getsockopt(self->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error == 0 || attempt_fail(attempt, strerror(error));
}

bool socket_connect(struct socket *self, const struct address *address, struct attempt *attempt)
{
    self->fd = -1;
    if (address->kind == HOST_PATH) {
        struct sockaddr_un endpoint = {.sun_family = AF_UNIX};
        memcpy(endpoint.sun_path, address->host, sizeof endpoint.sun_path);
        return connect_to(self, &endpoint, sizeof endpoint, attempt);
    }
    if (address->kind == HOST_IPV4) {
        struct sockaddr_in endpoint = {.sin_family = AF_INET, .sin_port = htons(address->port)};
        inet_pton(AF_INET, address->host, &endpoint.sin_addr);
        return connect_to(self, &endpoint, sizeof endpoint, attempt);
    }
    if (address->kind == HOST_IPV6) {
        struct sockaddr_in6 endpoint = {.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
        inet_pton(AF_INET6, address->host, &endpoint.sin6_addr);
        return connect_to(self, &endpoint, sizeof endpoint, attempt);
    }
    struct endpoints found;
    if (!resolve(address, &found, attempt))
        return false;
    for (unsigned i = 0; i < found.count; i++) {
        if (connect_to(self, &found.addresses[i], found.sizes[i], attempt))
            return true;
    }
    return false;
}
