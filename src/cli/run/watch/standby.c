#include "standby.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compat.h"
#include "io.h"

enum { RECENT_CALLS = 4096 }; /* around the last one noted, which may wait when we are killed */

/* In memory that both processes share. */
struct standby_notes {
    uint64_t last_id;
    bool has_answered_all;
};

enum { LISTENER = STDIN_FILENO, SOCKET = STDOUT_FILENO }; /* in the standby */

static void answer_until_unused(tracer *tracing)
{
    sigset_t children;
    notification taken;
    struct signalfd_siginfo ignored;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd events[] = {{LISTENER, POLLIN, 0}, {signalfd(-1, &children, 0), POLLIN, 0}};
    while (!(events[0].revents & POLLHUP)) {
        if (poll(events, 2, -1) <= 0)
            continue;
        if (events[1].revents && read(events[1].fd, &ignored, sizeof ignored) > 0)
            tracer_serve_stops(tracing);
        if (events[0].revents & POLLIN && listener_take(LISTENER, &taken) &&
            !tracer_claims(tracing, &taken))
            listener_resume(LISTENER, taken.id);
    }
}

/* All signals are blocked here. */
static _Noreturn void stand_by(const standby *self, int socket, tracer *tracing, sekali *cache)
{
    setsid();
    dup2(tracing->listener, LISTENER);
    dup2(socket, SOCKET);
    closefrom(STDERR_FILENO); /* no pipe must wait for us */
    tracing->listener = LISTENER;
    for (pid_t thread; read_some(SOCKET, &thread, sizeof thread) == sizeof thread;)
        tracer_adopt(tracing, thread);
    close(SOCKET);
    /* Calls are numbered in order, and an answer to one that is not waiting does nothing. */
    for (uint64_t step = 0; !self->notes->has_answered_all && step < 2 * RECENT_CALLS; step++)
        listener_resume(LISTENER, self->notes->last_id - RECENT_CALLS + step);
    sekali_close(cache); /* for its mappings */
    (void)!chdir("/");   /* so that it keeps no mount busy */
    answer_until_unused(tracing);
    _exit(EXIT_SUCCESS);
}

bool standby_start(standby *self, tracer *tracing, sekali *cache)
{
    int ends[2];
    void *shared =
        mmap(NULL, sizeof *self->notes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return false;
    *self = (standby){.socket = -1, .notes = shared};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    self->socket = ends[0];
    self->process = fork();
    if (self->process == 0)
        stand_by(self, ends[1], tracing, cache);
    close(ends[1]);
    return self->process > 0;
}

void standby_note_call(standby *self, uint64_t id)
{
    self->notes->last_id = id;
}

void standby_finish(standby *self, const tracer *traced, bool has_descendants)
{
    if (!self->notes)
        return;
    self->notes->has_answered_all = true;
    pid_t thread;
    for (size_t i = 0; has_descendants && (thread = tracer_thread_at(traced, i)); i++)
        send(self->socket, &thread, sizeof thread, MSG_NOSIGNAL);
    if (self->process > 0 && !has_descendants && kill(self->process, SIGKILL) == 0)
        waitpid(self->process, NULL, 0);
    /* It closes its end once it traces them, and whoever waits for us may then signal them. */
    if (has_descendants && shutdown(self->socket, SHUT_WR) == 0)
        read_some(self->socket, &thread, sizeof thread);
    close_descriptor(&self->socket);
    munmap(self->notes, sizeof *self->notes);
}
