#include "blocking.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "processes.h"
#include "sekali.h"

/* A named pipe waits for its other end, and a device such as a serial line for its carrier. */
static bool waits_when_opened(const char *path, uint64_t flags)
{
    struct stat file;
    struct statfs holder;
    if (flags & (O_NONBLOCK | O_PATH) || stat(path, &file) != 0)
        return false;
    if (S_ISFIFO(file.st_mode))
        return (flags & O_ACCMODE) != O_RDWR && statfs(path, &holder) == 0 &&
               holder.f_type != PIPEFS_MAGIC;
    unsigned driver = major(file.st_rdev);
    return S_ISCHR(file.st_mode) && driver != MEM_MAJOR && driver != TTYAUX_MAJOR &&
           driver != UNIX98_PTY_SLAVE_MAJOR;
}

static bool open_would_block(pid_t thread, const call *row, const struct seccomp_data *data)
{
    char path[PATH_MAX], ours[PATH_MAX + sizeof "/proc/2147483647/fd/-2147483648/"];
    int directory = row->directory == NO_ARGUMENT ? AT_FDCWD : (int)data->args[row->directory];
    uint64_t flags = row->flags == NO_ARGUMENT ? O_WRONLY : data->args[row->flags];
    if ((row->kind == CALL_OPEN_HOW && !process_read(thread, flags, &flags, sizeof flags)) ||
        !process_read_path(thread, data->args[row->path], path))
        return false;
    if (path[0] == '/')
        return waits_when_opened(path, flags);
    if (directory == AT_FDCWD)
        snprintf(ours, sizeof ours, "/proc/%d/cwd/%s", thread, path);
    else
        snprintf(ours, sizeof ours, "/proc/%d/fd/%d/%s", thread, directory, path);
    return waits_when_opened(ours, flags);
}

static bool is_local_socket(int descriptor)
{
    int family = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    return family == AF_UNIX;
}

/* A local socket does not show that its connect() waits for room at the server. */
static bool descriptor_would_block(pid_t thread, const call *row, int number, short needed)
{
    struct pollfd ready = {process_copy_descriptor(thread, number), needed, 0};
    if (ready.fd < 0)
        return true;
    bool blocks =
        !(fcntl(ready.fd, F_GETFL) & O_NONBLOCK) &&
        (poll(&ready, 1, 0) == 0 || (row->kind == CALL_CONNECT && is_local_socket(ready.fd)));
    close(ready.fd);
    return blocks;
}

bool call_would_block(pid_t thread, const call *row, const struct seccomp_data *data)
{
    int first = (int)data->args[0], second = (int)data->args[1];
    switch (row->kind) {
    case CALL_OPEN:
    case CALL_OPEN_HOW:
        return open_would_block(thread, row, data);
    case CALL_CONNECT:
    case CALL_SEND_TO:
    case CALL_SEND_MESSAGE:
    case CALL_WRITE:
        return descriptor_would_block(thread, row, first, POLLOUT);
    case CALL_READ:
        return descriptor_would_block(thread, row, first, POLLIN);
    case CALL_FCNTL:
        return second == F_SETLKW || second == F_OFD_SETLKW;
    case CALL_SPLICE:
    case CALL_POLL:
    case CALL_SELECT:
        return true;
    default:
        return false;
    }
}

static uint64_t size_of_vector(pid_t thread, uint64_t address, uint64_t count)
{
    struct iovec part;
    uint64_t size = 0;
    for (; count-- > 0 && process_read(thread, address, &part, sizeof part); address += sizeof part)
        size += part.iov_len;
    return size;
}

static uint64_t bytes_to_move(pid_t thread, const struct seccomp_data *data)
{
    struct msghdr message;
    switch (data->nr) {
    case SYS_write:
    case SYS_sendto:
        return data->args[2];
    case SYS_recvfrom:
        return data->args[3] & MSG_WAITALL ? data->args[2] : 0;
    case SYS_writev:
        return size_of_vector(thread, data->args[1], data->args[2]);
    case SYS_sendmsg:
        return process_read(thread, data->args[1], &message, sizeof message)
                   ? size_of_vector(thread, (uintptr_t)message.msg_iov, message.msg_iovlen)
                   : 0;
    default:
        return 0;
    }
}

bool call_was_cut_short(pid_t thread, const stopped_call *stopped)
{
    return stopped->state == CALL_RETURNED && stopped->result > 0 &&
           (uint64_t)stopped->result < bytes_to_move(thread, &stopped->data);
}

bool call_has_no_timeout(const stopped_call *stopped)
{
    const __u64 *arguments = stopped->data.args;
    switch (stopped->state == CALL_RETURNED ? stopped->data.nr : -1) {
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)arguments[3] < 0;
    case SYS_rt_sigtimedwait:
        return !arguments[2];
    default:
        return false;
    }
}
