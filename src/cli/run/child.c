/* Starts the command and relays its two streams. When our reader goes away, so does the command's,
 * and it meets SIGPIPE just as it would without us. */
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io.h"
#include "signals.h"

enum { PIPE_STDOUT, PIPE_STDERR, PIPE_EXEC_ERROR, PIPE_COUNT };

static _Noreturn void become_command(const child *command, int pipes[PIPE_COUNT][2], pid_t parent)
{
    /* Killing us must kill it, or it would run beside the waiter that takes over. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    if (command->input.child_end >= 0)
        dup2(command->input.child_end, STDIN_FILENO);
    dup2(pipes[PIPE_STDOUT][1], STDOUT_FILENO);
    dup2(pipes[PIPE_STDERR][1], STDERR_FILENO);
    if (command->watch && !watcher_enter(command->watch))
        _exit(EXIT_FAILURE);
    signals_release();
    execvp(command->path, command->argv);
    int error = errno;
    write_all(pipes[PIPE_EXEC_ERROR][1], &error, sizeof error);
    _exit(EXIT_FAILURE);
}

static child_outcome start(child *command)
{
    int pipes[PIPE_COUNT][2], made = 0;
    while (made < PIPE_COUNT && pipe2(pipes[made], O_CLOEXEC) == 0)
        made++;
    signals_hold();
    pid_t parent = getpid(), process = made == PIPE_COUNT ? fork() : -1;
    if (process == 0)
        become_command(command, pipes, parent);
    int error = errno;
    for (int i = 0; i < made; i++)
        close(pipes[i][1]);
    bool is_unwatchable = process > 0 && command->watch && !watcher_start(command->watch, process);
    if (is_unwatchable) {
        int status = 0;
        error = errno;
        kill(process, SIGKILL);
        waitpid(process, &status, 0);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
            error = EPERM;
    }
    if (process < 0 || is_unwatchable) {
        for (int i = 0; i < made; i++)
            close(pipes[i][0]);
        errno = error;
        return is_unwatchable ? CHILD_UNWATCHABLE : CHILD_NO_RESOURCES;
    }
    signals_forward_to(process);
    read_some(pipes[PIPE_EXEC_ERROR][0], &command->exec_error, sizeof command->exec_error);
    close(pipes[PIPE_EXEC_ERROR][0]);
    command->streams[0] = pipes[PIPE_STDOUT][0];
    command->streams[1] = pipes[PIPE_STDERR][0];
    return CHILD_RAN;
}

/* Passes on one block, and gives its size. */
static size_t relay(child *command, int stream)
{
    static char block[IO_BLOCK_BYTES];
    ssize_t got = read_some(command->streams[stream], block, sizeof block);
    if (got <= 0) {
        close_descriptor(&command->streams[stream]);
        return 0;
    }
    size_t size = (size_t)got;
    int target = STDOUT_FILENO + stream;
    /* Programs carry on when their standard error is full, so we do. */
    if (write_all(target, block, size) < size && (target == STDOUT_FILENO || errno == EPIPE)) {
        command->write_error = errno;
        close_descriptor(&command->streams[stream]);
    }
    item_kind kind = target == STDOUT_FILENO ? ITEM_STDOUT : ITEM_STDERR;
    record_add(&command->record, (record_item){.kind = kind, .data = block, .size = size});
    return size;
}

typedef struct events {
    struct pollfd of[STREAM_COUNT + 1]; /* the last is for standard input */
} events;

static events wanted_events(const child *command)
{
    return (events){{{.fd = command->streams[0], .events = POLLIN},
                     {.fd = command->streams[1], .events = POLLIN},
                     stdin_watch_event(&command->input)}};
}

static void serve(child *command, const events *ready)
{
    if (ready->of[STREAM_COUNT].revents)
        stdin_watch_step(&command->input);
    if (command->input.use == STDIN_READ && command->on_read) {
        command->on_read(command->context);
        command->on_read = NULL;
    }
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (ready->of[stream].revents)
            relay(command, stream);
}

static void serve_once(child *command, int timeout_ms)
{
    events ready = wanted_events(command);
    if (poll(ready.of, STREAM_COUNT + 1, timeout_ms) > 0)
        serve(command, &ready);
}

/* What the command itself wrote is delivered, however long our reader takes. */
static void relay_backlog(child *command, int stream)
{
    size_t backlog = pipe_backlog(command->streams[stream]);
    for (size_t done = 0; done < backlog && command->streams[stream] >= 0;)
        done += relay(command, stream);
}

child_outcome child_run(child *command)
{
    child_outcome outcome = start(command);
    if (outcome != CHILD_RAN)
        return outcome;
    for (events ready = wanted_events(command);
         signals_poll_while_child_runs(ready.of, STREAM_COUNT + 1); ready = wanted_events(command))
        serve(command, &ready);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        relay_backlog(command, stream);

    double ended = monotonic_seconds();
    for (int spent_ms = 0; spent_ms < STRAGGLER_MS && child_left_writers(command);
         spent_ms = (int)((monotonic_seconds() - ended) * 1000))
        serve_once(command, STRAGGLER_MS - spent_ms);
    command->wait_status = signals_reap();
    return CHILD_RAN;
}

bool child_left_writers(const child *command)
{
    return command->streams[0] >= 0 || command->streams[1] >= 0;
}

void child_relay_in_background(child *command)
{
    if (fork() != 0)
        return;
    /* It ends with the last writer, which is likely to ignore these. */
    signal(SIGINT, SIG_IGN);
    signal(SIGQUIT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    signals_ignore_failed_writes();
    close(STDIN_FILENO);
    while (child_left_writers(command)) {
        /* Whoever reads a finished stream must get its end. */
        for (int stream = 0; stream < STREAM_COUNT; stream++)
            if (command->streams[stream] < 0)
                close(STDOUT_FILENO + stream);
        serve_once(command, -1);
    }
    _exit(EXIT_SUCCESS);
}
