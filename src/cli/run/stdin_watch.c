/* Learns whether the command reads its input, without taking any of it away.
 *
 * A pipe keeps no trace of its readers. So the command gets a pipe of ours that holds one buffer,
 * and is lent a copy of the head of the real one. Only what it has read is then removed from the
 * real one, which leaves the rest to a `while read` loop.
 *
 * A file is handed over as it is, so that it can still be sought. Its offset shows most reads, and
 * inotify shows those through pread() or /dev/stdin. */
#include "stdin_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "io.h"

enum {
    /* For a producer with nothing to say, which was started together with us. */
    PRODUCER_EXIT_MS = 50
};

static char block[IO_BLOCK_BYTES];

static bool is_null_device(const struct stat *input)
{
    return S_ISCHR(input->st_mode) && input->st_rdev == makedev(1, 3);
}

/* The size alone would not do: files in /proc have content and a size of zero. */
static bool file_is_at_end(const struct stat *input, off_t offset)
{
    return offset >= input->st_size && pread(STDIN_FILENO, block, 1, offset) == 0;
}

static short poll_stdin(int timeout_ms)
{
    struct pollfd event = {.fd = STDIN_FILENO, .events = POLLIN};
    poll(&event, 1, timeout_ms);
    return event.revents;
}

bool stdin_is_empty(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return false;
    if (S_ISREG(input.st_mode))
        return file_is_at_end(&input, lseek(STDIN_FILENO, 0, SEEK_CUR));
    if (S_ISFIFO(input.st_mode))
        return poll_stdin(PRODUCER_EXIT_MS) == POLLHUP;
    if (S_ISSOCK(input.st_mode))
        return poll_stdin(PRODUCER_EXIT_MS) &&
               recv(STDIN_FILENO, block, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
    return is_null_device(&input) || isatty(STDIN_FILENO);
}

bool stdin_is_whole_file(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode) && input.st_size > 0 &&
           lseek(STDIN_FILENO, 0, SEEK_CUR) == 0;
}

void stdin_withhold_terminal(void)
{
    if (isatty(STDIN_FILENO))
        redirect_to_null(STDIN_FILENO);
}

static stdin_use watch_file(stdin_watch *watch, const struct stat *input)
{
    watch->offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (stdin_is_whole_file())
        return STDIN_UNUSED;
    bool at_end = file_is_at_end(input, watch->offset);
    watch->notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (inotify_add_watch(watch->notifier, STDIN_PATH, IN_ACCESS | IN_ONESHOT) < 0)
        return STDIN_UNKNOWN;
    return at_end ? STDIN_ENDED : STDIN_UNUSED;
}

static stdin_use watch_stream(stdin_watch *watch, const struct stat *input)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return STDIN_UNKNOWN;
    /* With room for one buffer, "writable" means that the command has read it all. */
    if (fcntl(ends[1], F_SETPIPE_SZ, PIPE_BUF) < 0) {
        close(ends[0]);
        close(ends[1]);
        return STDIN_UNKNOWN;
    }
    watch->child_end = ends[0];
    watch->feed_end = ends[1];
    watch->is_socket = S_ISSOCK(input->st_mode);
    return STDIN_UNUSED;
}

stdin_watch stdin_watch_start(void)
{
    stdin_watch watch = STDIN_UNWATCHED;
    struct stat input = {0};
    stdin_withhold_terminal();
    fstat(STDIN_FILENO, &input);
    if (S_ISREG(input.st_mode))
        watch.use = watch_file(&watch, &input);
    else if (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode))
        watch.use = watch_stream(&watch, &input);
    else
        watch.use = is_null_device(&input) ? STDIN_ENDED : STDIN_UNKNOWN;
    return watch;
}

/* Removes from the real input what the command has read of its copy. */
static void settle(stdin_watch *watch)
{
    size_t taken = watch->lent ? watch->lent - MIN(watch->lent, pipe_backlog(watch->child_end)) : 0;
    if (!taken)
        return;
    watch->use = STDIN_READ;
    watch->lent -= taken;
    if (poll_stdin(0) & POLLIN) /* another reader may have been faster */
        read_some(STDIN_FILENO, block, taken);
}

static ssize_t copy_head(const stdin_watch *watch)
{
    if (!watch->is_socket)
        return tee(STDIN_FILENO, watch->feed_end, sizeof block, SPLICE_F_NONBLOCK);
    ssize_t size = recv(STDIN_FILENO, block, PIPE_BUF, MSG_PEEK | MSG_DONTWAIT);
    return size > 0 ? write(watch->feed_end, block, (size_t)size) : size;
}

static void lend(stdin_watch *watch)
{
    ssize_t size = copy_head(watch);
    if (size > 0) {
        watch->lent = (size_t)size;
    } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
        close_descriptor(&watch->feed_end);
        if (watch->use == STDIN_UNUSED)
            watch->use = size == 0 ? STDIN_ENDED : STDIN_UNKNOWN;
    }
}

struct pollfd stdin_watch_event(const stdin_watch *watch)
{
    if (watch->feed_end >= 0 && !watch->lent)
        return (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
    return (struct pollfd){.fd = watch->feed_end, .events = POLLOUT};
}

void stdin_watch_step(stdin_watch *watch)
{
    settle(watch);
    if (!watch->lent)
        lend(watch);
}

void stdin_watch_finish(stdin_watch *watch)
{
    settle(watch);
    if ((watch->offset >= 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) != watch->offset) ||
        (watch->notifier >= 0 && read(watch->notifier, block, sizeof block) > 0))
        watch->use = STDIN_READ;
    close_descriptor(&watch->child_end);
    close_descriptor(&watch->feed_end);
    close_descriptor(&watch->notifier);
}
