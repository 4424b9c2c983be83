/* Reads and writes inherited descriptors. Their flags are shared, so they are never changed. */
#include "io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "message.h"
#include "settings.h"
#include "signals.h"

void plug_standard_streams(void)
{
    struct pollfd streams[] = {{.fd = STDIN_FILENO}, {.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};
    poll(streams, 3, 0);
    for (int i = 0; i < 3; i++)
        if (streams[i].revents & POLLNVAL)
            redirect_to_null(i);
}

void redirect_to_null(int descriptor)
{
    /* First, so that it works at the limit on descriptors too. Lower ones are all open. */
    close(descriptor);
    move_descriptor(open("/dev/null", O_RDWR), descriptor);
}

void move_descriptor(int from, int to)
{
    if (from < 0 || from == to)
        return;
    dup2(from, to);
    close(from);
}

void close_descriptor(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

static bool worth_retrying(int descriptor, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, -1);
    return true;
}

ssize_t read_some(int descriptor, void *data, size_t size)
{
    ssize_t got;
    do
        got = read(descriptor, data, size);
    while (got < 0 && worth_retrying(descriptor, POLLIN));
    return got;
}

size_t write_all(int descriptor, const void *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (!worth_retrying(descriptor, POLLOUT))
            break;
        if (done < size && signals_overdue()) {
            errno = EPIPE;
            break;
        }
    }
    return done;
}

int complain_of_stdout(int error)
{
    say("cannot write to standard output: %s", strerror(error));
    return EXIT_OWN_FAILURE;
}

size_t pipe_backlog(int descriptor)
{
    int size = 0;
    ioctl(descriptor, FIONREAD, &size);
    return (size_t)size;
}

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
