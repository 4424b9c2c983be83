#include "listener.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "filter.h"
#include "io.h"

typedef struct handover {
    int error;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} handover;

static void prepare(handover *empty)
{
    *empty = (handover){.data = {&empty->error, sizeof empty->error}};
    empty->message = (struct msghdr){.msg_iov = &empty->data,
                                     .msg_iovlen = 1,
                                     .msg_control = empty->control,
                                     .msg_controllen = sizeof empty->control};
}

bool listener_send(int socket, int listener)
{
    handover sent;
    prepare(&sent);
    struct cmsghdr *header = CMSG_FIRSTHDR(&sent.message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof listener), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &listener, sizeof listener);
    if (listener < 0) {
        sent.error = errno;
        sent.message.msg_controllen = 0;
    }
    return syscall(SYS_sendmsg, socket, &sent.message, MSG_NOSIGNAL, UNWATCHED_SEND) > 0;
}

int listener_receive(int socket)
{
    handover got;
    int listener;
    prepare(&got);
    while (recvmsg(socket, &got.message, MSG_CMSG_CLOEXEC) < 0 && errno == EINTR)
        ;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&got.message);
    if (!header || header->cmsg_type != SCM_RIGHTS) {
        errno = got.error ? got.error : EPIPE;
        return -1;
    }
    memcpy(&listener, CMSG_DATA(header), sizeof listener);
    /* Runs us on the caller's processor, which is several times as fast. Older kernels refuse. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    return listener;
}

bool listener_take(int listener, notification *taken)
{
    *taken = (notification){0};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, taken) == 0;
}

static void respond(int listener, struct seccomp_notif_resp response)
{
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response); /* fails only if the caller has died */
}

void listener_resume(int listener, uint64_t id)
{
    respond(listener,
            (struct seccomp_notif_resp){.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE});
}

void listener_answer(int listener, uint64_t id, long result)
{
    respond(listener, result < 0 ? (struct seccomp_notif_resp){.id = id, .error = (int)result}
                                 : (struct seccomp_notif_resp){.id = id, .val = result});
}

int listener_give(int listener, uint64_t id, int descriptor)
{
    struct seccomp_notif_addfd copy = {
        .id = id, .srcfd = (unsigned)descriptor, .newfd_flags = O_CLOEXEC};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &copy);
}

bool listener_is_unused(int listener, int timeout_ms)
{
    struct pollfd hangup = {.fd = listener};
    double end = monotonic_seconds() + timeout_ms / 1000.0;
    while (poll(&hangup, 1, timeout_ms) < 0 && errno == EINTR && timeout_ms > 0) {
        double left = end - monotonic_seconds();
        timeout_ms = left > 0 ? (int)(left * 1000) : 0;
    }
    return hangup.revents & POLLHUP;
}
