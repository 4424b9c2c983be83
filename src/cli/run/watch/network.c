/* A connection is the outside world, unless it goes to a server that the command itself started, to
 * a socket that is absent, or to one of the local services that the C library asks by itself. */
#include "network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#include "descriptors.h"
#include "processes.h"
#include "resolve.h"

typedef struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char room[sizeof(struct sockaddr_un) + 1]; /* so that a path always ends */
    };
} address;

typedef struct server {
    address at;
    bool was_called; /* by the command; otherwise it serves the outside */
} server;

static bool is_internet(const address *at)
{
    return at->any.sa_family == AF_INET || at->any.sa_family == AF_INET6;
}

static bool is_this_host(const address *at)
{
    if (at->any.sa_family == AF_INET)
        return !at->v4.sin_addr.s_addr || ntohl(at->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&at->v6.sin6_addr) || IN6_IS_ADDR_UNSPECIFIED(&at->v6.sin6_addr);
}

static bool reaches(const address *target, const address *bound)
{
    if (is_internet(target))
        return is_internet(bound) && is_this_host(target) &&
               target->v4.sin_port == bound->v4.sin_port;
    return !memcmp(target->room, bound->room, sizeof target->room);
}

static bool calls_own_server(observer *self, const address *target)
{
    server *servers = self->servers.data;
    bool found = false;
    for (size_t i = 0; i < self->servers.size / sizeof *servers; i++)
        if (reaches(target, &servers[i].at))
            found = servers[i].was_called = true;
    return found;
}

static bool is_system_service(const char *path)
{
    static const char *const services[] = {
        "/run/nscd/",           "/var/run/nscd/", "/var/lib/sss/pipes/",
        "/run/systemd/userdb/", "/dev/log",       "/run/systemd/journal/"};
    for (size_t i = 0; i < sizeof services / sizeof *services; i++)
        if (!strncmp(path, services[i], strlen(services[i])))
            return true;
    return false;
}

static bool read_address(observer *self, uint64_t where, uint64_t size, address *at)
{
    memset(at, 0, sizeof *at);
    return where && observer_read(self, where, at, MIN((socklen_t)size, sizeof at->local));
}

static void see_target(observer *self, uint64_t where, uint64_t size)
{
    address target;
    char ours[PATH_MAX];
    if (!read_address(self, where, size, &target) || target.any.sa_family == AF_UNSPEC)
        return;
    const char *path = target.room + offsetof(struct sockaddr_un, sun_path);
    bool has_path = target.any.sa_family == AF_UNIX && *path;
    if (has_path)
        memset((char *)path + strlen(path), 0, sizeof target.local.sun_path - strlen(path));
    if (calls_own_server(self, &target) || (has_path && is_system_service(path)))
        return;
    if (!has_path) {
        observer_outside(self, "used", "the network");
        return;
    }
    observer_report(self, SEKALI_PATH_PROBE, AT_FDCWD, path, ours);
    if (access(ours, F_OK) == 0)
        observer_outside(self, "used the socket", path);
}

static void see_messages(observer *self, const call *row)
{
    const __u64 *arguments = self->call->data.args;
    size_t count = strcmp(row->name, "sendmmsg") ? 1 : MIN((unsigned)arguments[2], UIO_MAXIOV);
    struct msghdr message;
    for (size_t i = 0; i < count; i++)
        if (observer_read(self, arguments[1] + i * sizeof(struct mmsghdr), &message,
                          sizeof message))
            see_target(self, (uintptr_t)message.msg_name, message.msg_namelen);
}

static void see_bind(observer *self)
{
    const __u64 *arguments = self->call->data.args;
    address bound;
    char ours[PATH_MAX];
    if (!read_address(self, arguments[1], arguments[2], &bound))
        return;
    if (bound.any.sa_family == AF_UNIX && bound.local.sun_path[0])
        observer_report(self, SEKALI_PATH_PROBE | SEKALI_PATH_REPLACE | SEKALI_PATH_NOFOLLOW,
                        AT_FDCWD, bound.room + offsetof(struct sockaddr_un, sun_path), ours);
    /* A known port can be sent to without any listen(). */
    if (is_internet(&bound) && bound.v4.sin_port)
        sekali_value_append(&self->servers, &(server){.at = bound}, sizeof(server));
}

/* Only the socket knows the port that the kernel chose. */
static void see_listen(observer *self)
{
    server started;
    socklen_t size = sizeof started.at.local;
    memset(&started, 0, sizeof started);
    int socket = process_copy_descriptor(caller(self), (int)self->call->data.args[0]);
    if (getsockname(socket, &started.at.any, &size) != 0 ||
        sekali_value_append(&self->servers, &started, sizeof started) != SEKALI_OK)
        observer_outside(self, "used", "the network");
    close(socket);
}

void observe_network(observer *self, const call *row)
{
    const __u64 *arguments = self->call->data.args;
    observer_check_descriptor(self, (int)arguments[0]);
    if (row->kind == CALL_CONNECT)
        see_target(self, arguments[1], arguments[2]);
    else if (row->kind == CALL_SEND_TO)
        see_target(self, arguments[4], arguments[5]);
    else if (row->kind == CALL_SEND_MESSAGE)
        see_messages(self, row);
    else if (row->kind == CALL_BIND)
        see_bind(self);
    else
        see_listen(self);
}

void observe_unused_servers(observer *self)
{
    const server *servers = self->servers.data;
    for (size_t i = 0; i < self->servers.size / sizeof *servers; i++)
        if (!servers[i].was_called)
            observer_outside(self, "waited for", "connections");
    if (self->servers.incomplete)
        observer_outside(self, "used", "the network");
}
