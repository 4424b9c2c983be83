/* A thread takes the calls, so a stalled reader of our output never stalls the command. It must be
 * ours, since some systems let a process read the memory only of its descendants.
 *
 * A filter cannot be removed, and its calls fail once no one listens. So a second process, the
 * keeper, holds the listener too. It sleeps until we end or die, and then lets every call go on
 * until the last descendant has ended.
 *
 * A call that a signal interrupts shows only as a gap in the numbers of later calls. So a third
 * process, the closer, waits under the filter and makes one call after the command's last. */
#include "watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compat.h"
#include "filter.h"
#include "io.h"
#include "nested.h"
#include "processes.h"

enum {
    STRAGGLER_MS = 100,  /* for helpers that end with the command */
    RECENT_CALLS = 4096, /* around the last one noted, which may wait when we are killed */
};

/* Shared with the keeper. */
typedef struct progress {
    uint64_t last_id;
    bool has_begun;
    bool is_settled; /* every call that was taken has been answered */
} progress;

struct watcher {
    sekali *cache;
    observer watching;
    int outer;
    filter rules;
    int handover[2]; /* for the listener, from the child */
    int stop[2];     /* the thread ends when its writer closes */
    int life[2];     /* the keeper takes over when its writer closes */
    int ended[2];    /* the closer makes its call when its writer closes */
    pid_t keeper, closer;
    long missed_before; /* by the outermost run, when this nested one began */
    pthread_t thread;
    bool has_thread;
    progress *shared;
    sekali_value callers; /* of pid_t, in a nested run */
    dispatcher calls;
};

/* ---- The listener's way from the child ---- */

typedef struct parcel {
    struct {
        int error;
        pid_t closer;
    } facts;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
} parcel;

static void wrap(parcel *empty)
{
    *empty = (parcel){.data = {&empty->facts, sizeof empty->facts}};
    empty->message = (struct msghdr){.msg_iov = &empty->data,
                                     .msg_iovlen = 1,
                                     .msg_control = empty->control,
                                     .msg_controllen = sizeof empty->control};
}

/* It is a child of `run`, since the command would wait for a child of its own. */
static pid_t start_closer(const watcher *self)
{
    char nothing;
    pid_t closer = (pid_t)syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0);
    if (closer != 0)
        return closer;
    setsid();
    dup2(self->ended[0], STDIN_FILENO);
    closefrom(STDOUT_FILENO); /* no pipe must wait for us */
    read_some(STDIN_FILENO, &nothing, 1);
    _exit(access("", F_OK) == 0);
}

bool watcher_enter(watcher *self)
{
    parcel sent;
    char go;
    if (self->outer >= 0)
        return true;
    wrap(&sent);
    close(self->handover[0]);
    int listener = filter_install(&self->rules);
    struct cmsghdr *header = CMSG_FIRSTHDR(&sent.message);
    *header = (struct cmsghdr){CMSG_LEN(sizeof listener), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &listener, sizeof listener);
    if (listener < 0) {
        sent.facts.error = errno;
        sent.message.msg_controllen = 0;
    } else {
        sent.facts.closer = start_closer(self);
    }
    bool has_sent =
        syscall(SYS_sendmsg, self->handover[1], &sent.message, MSG_NOSIGNAL, UNWATCHED_SEND) > 0;
    return has_sent && read_some(self->handover[1], &go, 1) == 1;
}

static int receive_listener(watcher *self)
{
    parcel got;
    int listener = -1;
    wrap(&got);
    close_descriptor(&self->handover[1]);
    while (recvmsg(self->handover[0], &got.message, MSG_CMSG_CLOEXEC) < 0 && errno == EINTR)
        ;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&got.message);
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(&listener, CMSG_DATA(header), sizeof listener);
    self->closer = got.facts.closer;
    errno = got.facts.error ? got.facts.error : EPIPE;
    return listener;
}

/* ---- The keeper ---- */

static bool take_call(int listener, notification *taken)
{
    *taken = (notification){0};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, taken) == 0;
}

static _Noreturn void keep(watcher *self)
{
    enum { LISTENER = STDIN_FILENO, LIFE = STDOUT_FILENO };
    notification taken;
    char nothing;
    setsid();
    dup2(self->calls.listener, LISTENER);
    dup2(self->life[0], LIFE);
    closefrom(STDERR_FILENO); /* no pipe must wait for us */
    read_some(LIFE, &nothing, 1);
    /* Calls are numbered in order, and an answer to one that is not waiting does nothing. */
    for (uint64_t step = 0; !self->shared->is_settled && step < 2 * RECENT_CALLS; step++)
        listener_resume(LISTENER, self->shared->last_id - RECENT_CALLS + step);
    sekali_close(self->cache); /* for its mappings */
    (void)!chdir("/");         /* so that it keeps no mount busy */
    for (struct pollfd event = {LISTENER, POLLIN, 0}; !(event.revents & POLLHUP);)
        if (poll(&event, 1, -1) > 0 && event.revents & POLLIN && take_call(LISTENER, &taken))
            listener_resume(LISTENER, taken.id);
    _exit(EXIT_SUCCESS);
}

/* ---- The thread ---- */

static void serve_listener(watcher *self)
{
    notification taken;
    progress *shared = self->shared;
    if (!take_call(self->calls.listener, &taken))
        return;
    self->calls.missed_calls += shared->has_begun && taken.id != shared->last_id + 1;
    *shared = (progress){.last_id = taken.id, .has_begun = true};
    dispatcher_take(&self->calls, &taken);
}

static void *listen_to_kernel(void *context)
{
    watcher *self = context;
    dispatcher *calls = &self->calls;
    enum { STOP, LISTENER, FIRST_RUN };
    struct pollfd events[FIRST_RUN + MAX_INNER_RUNS] = {{self->stop[0], POLLIN, 0},
                                                        {calls->listener, POLLIN, 0}};
    while (!events[STOP].revents && !(events[LISTENER].revents & POLLHUP)) {
        size_t count = calls->run_count;
        for (size_t i = 0; i < count; i++)
            events[FIRST_RUN + i] = (struct pollfd){calls->runs[i].socket, POLLIN, 0};
        if (poll(events, FIRST_RUN + count, -1) <= 0)
            continue;
        /* First, since a run that has left is an ordinary process in its next call. */
        for (size_t i = count; i-- > 0;)
            if (events[FIRST_RUN + i].revents)
                dispatcher_hear(calls, i);
        if (events[LISTENER].revents & POLLIN)
            serve_listener(self);
    }
    dispatcher_finish(calls);
    return NULL;
}

static void note_caller(watcher *self, pid_t thread)
{
    const pid_t *callers = self->callers.data;
    for (size_t i = self->callers.size / sizeof thread; i-- > 0;)
        if (callers[i] == thread)
            return;
    sekali_value_append(&self->callers, &thread, sizeof thread);
}

static void *listen_to_outer_run(void *context)
{
    watcher *self = context;
    struct pollfd events[] = {{self->stop[0], POLLIN, 0}, {self->outer, POLLIN, 0}};
    for (passed_call passed; !events[0].revents;) {
        if (poll(events, 2, -1) <= 0 || !events[1].revents)
            continue;
        if (recv(self->outer, &passed, sizeof passed, 0) != sizeof passed) {
            observer_reject(&self->watching, "the run around it has stopped watching");
            break;
        }
        note_caller(self, (pid_t)passed.call.pid);
        nested_observe(&self->watching, &passed);
        send(self->outer, "", 1, MSG_NOSIGNAL);
    }
    return NULL;
}

/* ---- Start and end ---- */

static bool prepare_filter(watcher *self)
{
    const inherited_file *files = self->watching.inherited.data;
    filter_build(&self->rules, files, self->watching.inherited.size / sizeof *files);
    void *shared =
        mmap(NULL, sizeof *self->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    self->shared = shared == MAP_FAILED ? NULL : shared;
    return self->shared && pipe2(self->life, O_CLOEXEC) == 0 &&
           pipe2(self->ended, O_CLOEXEC) == 0 &&
           socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, self->handover) == 0;
}

/* The filter is the outermost run's, and reports only the descriptors that it inherited. */
static void check_inherited(observer *watching)
{
    const inherited_file *files = watching->inherited.data;
    for (size_t i = 0; i < watching->inherited.size / sizeof *files; i++)
        if (!files[i].is_keyed && !nested_is_watched(files[i].descriptor))
            observer_reject(watching, "it may use descriptor %d, which it inherited",
                            files[i].descriptor);
}

watcher *watcher_new(sekali *cache, sekali_inputs *inputs, char *const *words, int outer)
{
    watcher *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->cache = cache;
    self->watching = (observer){.inputs = inputs, .store_path = sekali_path(cache)};
    self->outer = outer;
    self->calls.watching = &self->watching;
    self->calls.listener = -1;
    for (int end = 0; end < 2; end++)
        self->handover[end] = self->stop[end] = self->life[end] = self->ended[end] = -1;
    calls_prepare();
    observer_find_inherited(&self->watching, words);
    if (outer >= 0) {
        check_inherited(&self->watching);
        nested_start_watching();
        self->missed_before = nested_missed_calls();
    }
    if (access("/proc/self/cwd", F_OK) == 0 && pipe2(self->stop, O_CLOEXEC) == 0 &&
        (outer >= 0 || prepare_filter(self)))
        return self;
    int error = errno;
    watcher_finish(self);
    errno = error;
    return NULL;
}

static bool start_keeper(watcher *self)
{
    self->calls.listener = receive_listener(self);
    if (self->calls.listener < 0)
        return false;
    /* Runs us on the caller's processor, which is several times as fast. Older kernels refuse. */
    ioctl(self->calls.listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    self->keeper = fork();
    if (self->keeper == 0)
        keep(self);
    return self->keeper > 0;
}

bool watcher_start(watcher *self)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = self->outer >= 0 || start_keeper(self) ? 0 : errno;
    if (!error)
        error = pthread_create(&self->thread, NULL,
                               self->outer >= 0 ? listen_to_outer_run : listen_to_kernel, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    self->has_thread = !error;
    if (!error && self->outer < 0)
        send(self->handover[0], "", 1, MSG_NOSIGNAL);
    close_descriptor(&self->handover[0]);
    errno = error;
    return !error;
}

static bool has_descendants(watcher *self)
{
    struct pollfd hangup = {self->calls.listener, 0, 0};
    const pid_t *callers = self->callers.data;
    for (size_t i = 0; i < self->callers.size / sizeof *callers; i++)
        if (process_lineage(callers[i]).process)
            return true;
    return hangup.fd >= 0 && poll(&hangup, 1, 0) != 1;
}

static void stop_thread(watcher *self)
{
    struct pollfd hangup = {self->calls.listener, 0, 0};
    if (self->has_thread && hangup.fd >= 0)
        poll(&hangup, 1, STRAGGLER_MS);
    close_descriptor(&self->stop[1]);
    if (self->has_thread)
        pthread_join(self->thread, NULL);
}

/* False if no call has followed the command's last one. */
static bool finish_closer(watcher *self)
{
    int status = 0;
    close_descriptor(&self->ended[1]);
    if (self->closer <= 0)
        return false;
    if (!self->has_thread)
        kill(self->closer, SIGKILL);
    waitpid(self->closer, &status, 0); /* gives no status where SIGCHLD is ignored */
    return WIFEXITED(status);
}

static bool may_have_missed_calls(const watcher *self, bool was_closed)
{
    if (self->outer >= 0)
        return self->missed_before < 0 || nested_missed_calls() != self->missed_before;
    return self->calls.missed_calls || !was_closed;
}

watch_ending watcher_finish(watcher *self)
{
    bool was_closed = finish_closer(self);
    stop_thread(self);
    watch_ending ending = {has_descendants(self), self->watching.has_spoken,
                           self->watching.has_interrupting_handler &&
                               may_have_missed_calls(self, was_closed)};
    observer_finish(&self->watching);
    if (self->shared)
        self->shared->is_settled = true;
    if (self->keeper > 0 && !ending.left_processes && kill(self->keeper, SIGKILL) == 0)
        waitpid(self->keeper, NULL, 0);
    for (int end = 0; end < 2; end++) {
        close_descriptor(&self->handover[end]);
        close_descriptor(&self->stop[end]);
        close_descriptor(&self->life[end]);
        close_descriptor(&self->ended[end]);
    }
    close_descriptor(&self->calls.listener);
    if (self->shared)
        munmap(self->shared, sizeof *self->shared);
    sekali_value_free(&self->callers);
    free(self);
    return ending;
}
