/* A thread takes the calls, so a stalled reader of our output never stalls the command. It must be
 * ours, since some systems let a process read and trace only its descendants. */
#include "watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "descriptors.h"
#include "io.h"
#include "nested.h"
#include "processes.h"
#include "signals.h"
#include "standby.h"

struct watcher {
    sekali *cache;
    observer watching;
    pthread_t thread;
    bool has_thread;
    int stop; /* an eventfd that ends the thread */

    /* Of the outermost run. */
    filter rules;
    int handover[2]; /* for the listener, from the child */
    int children;    /* an eventfd for SIGCHLD */
    dispatcher calls;
    tracer tracing;
    standby successor;

    /* Of a nested run. */
    int outer;
    long risks_before;
    sekali_value callers; /* of pid_t */
};

static bool is_nested(const watcher *self)
{
    return self->outer >= 0;
}

/* ---- The thread ---- */

static struct pollfd edit_event(const watcher *self)
{
    return (struct pollfd){self->watching.edits.notifier, POLLIN, 0};
}

static void take_call(watcher *self)
{
    notification taken;
    if (!listener_take(self->calls.listener, &taken))
        return;
    standby_note_call(&self->successor, taken.id);
    if (!tracer_claims(&self->tracing, &taken))
        dispatcher_take(&self->calls, &taken);
}

static void *listen_to_kernel(void *context)
{
    watcher *self = context;
    dispatcher *calls = &self->calls;
    enum { STOP, LISTENER, CHILDREN, EDITS, FIRST_RUN };
    struct pollfd events[FIRST_RUN + MAX_INNER_RUNS] = {
        {self->stop, POLLIN, 0}, {calls->listener, POLLIN, 0}, {self->children, POLLIN, 0}};
    while (!events[STOP].revents && !(events[LISTENER].revents & POLLHUP)) {
        size_t count = calls->run_count;
        events[EDITS] = edit_event(self);
        for (size_t i = 0; i < count; i++)
            events[FIRST_RUN + i] = (struct pollfd){calls->runs[i].socket, POLLIN, 0};
        if (poll(events, FIRST_RUN + count, -1) <= 0)
            continue;
        if (events[EDITS].revents)
            edits_read(&self->watching.edits);
        /* Before the listener, since a run that has left is an ordinary process in its next call.
         */
        for (size_t i = count; i-- > 0;)
            if (events[FIRST_RUN + i].revents)
                dispatcher_hear(calls, i);
        if (events[LISTENER].revents & POLLIN)
            take_call(self);
        if (events[CHILDREN].revents && eventfd_read(self->children, &(eventfd_t){0}) == 0)
            tracer_serve_stops(&self->tracing);
    }
    dispatcher_finish(calls);
    tracer_stop(&self->tracing);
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
    enum { STOP, OUTER, EDITS, COUNT };
    struct pollfd events[COUNT] = {{self->stop, POLLIN, 0}, {self->outer, POLLIN, 0}};
    for (passed_call passed; !events[STOP].revents;) {
        events[EDITS] = edit_event(self);
        if (poll(events, COUNT, -1) <= 0)
            continue;
        if (events[EDITS].revents)
            edits_read(&self->watching.edits);
        if (!events[OUTER].revents)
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

static bool prepare_outermost(watcher *self)
{
    const inherited_file *files = self->watching.inherited.data;
    filter_build(&self->rules, files, self->watching.inherited.size / sizeof *files);
    self->children = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return self->children >= 0 &&
           socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, self->handover) == 0;
}

/* The filter is the outermost run's, and reports only the descriptors that it inherited. */
static void prepare_nested(watcher *self)
{
    const inherited_file *files = self->watching.inherited.data;
    for (size_t i = 0; i < self->watching.inherited.size / sizeof *files; i++)
        if (!files[i].is_keyed && !nested_is_watched(files[i].descriptor))
            observer_reject(&self->watching, "it may use descriptor %d, which it inherited",
                            files[i].descriptor);
    nested_start_watching();
    self->risks_before = nested_risks();
}

watcher *watcher_new(sekali *cache, sekali_inputs *inputs, const run_settings *settings, int outer)
{
    watcher *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->cache = cache;
    self->watching = (observer){.inputs = inputs,
                                .store_path = sekali_path(cache),
                                .has_restored_outputs = settings->outputs.count > 0,
                                .edits.notifier = -1};
    self->outer = outer;
    self->calls.watching = &self->watching;
    self->calls.tracing = &self->tracing;
    self->calls.listener = self->stop = self->children = self->handover[0] = self->handover[1] = -1;
    calls_prepare();
    observer_find_inherited(&self->watching, settings->common.operands);
    if (is_nested(self))
        prepare_nested(self);
    if (access("/proc/self/cwd", F_OK) == 0 && (self->stop = eventfd(0, EFD_CLOEXEC)) >= 0 &&
        (is_nested(self) || prepare_outermost(self)))
        return self;
    int error = errno;
    watcher_finish(self);
    errno = error;
    return NULL;
}

void watcher_mind_input(watcher *self, const stdin_watch *input)
{
    fstat(input->child_end >= 0 ? input->child_end : STDIN_FILENO, &self->watching.input);
    self->watching.input_can_wait = input->use == STDIN_UNUSED;
}

bool watcher_enter(watcher *self)
{
    char go;
    if (is_nested(self))
        return true;
    close(self->handover[0]);
    /* If this child is killed, the command can still run unwatched. If we were, it could not. */
    process_try_inspection_calls();
    return listener_send(self->handover[1], filter_install(&self->rules)) &&
           read_some(self->handover[1], &go, 1) == 1;
}

static bool start_outermost(watcher *self, pid_t command)
{
    close_descriptor(&self->handover[1]);
    self->calls.listener = listener_receive(self->handover[0]);
    self->tracing = (tracer){.listener = self->calls.listener, .rules = &self->rules};
    if (self->calls.listener < 0 || !standby_start(&self->successor, &self->tracing, self->cache))
        return false;
    self->tracing.command = command;
    signals_tell_of_children(self->children);
    return true;
}

bool watcher_start(watcher *self, pid_t command)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = is_nested(self) || start_outermost(self, command) ? 0 : errno;
    if (!error)
        error = pthread_create(&self->thread, NULL,
                               is_nested(self) ? listen_to_outer_run : listen_to_kernel, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    self->has_thread = !error;
    if (!error && !is_nested(self))
        send(self->handover[0], "", 1, MSG_NOSIGNAL);
    close_descriptor(&self->handover[0]);
    errno = error;
    return !error;
}

static void stop_thread(watcher *self)
{
    if (!is_nested(self))
        listener_is_unused(self->calls.listener, STRAGGLER_MS);
    eventfd_write(self->stop, 1);
    pthread_join(self->thread, NULL);
}

static bool has_descendants(const watcher *self)
{
    const pid_t *callers = self->callers.data;
    for (size_t i = 0; i < self->callers.size / sizeof *callers; i++)
        if (process_lineage(callers[i]).process)
            return true;
    return self->calls.listener >= 0 && !listener_is_unused(self->calls.listener, 0);
}

static bool may_be_harmed(const watcher *self)
{
    if (is_nested(self))
        return self->risks_before < 0 || nested_risks() != self->risks_before;
    return self->tracing.risks > 0;
}

watch_ending watcher_finish(watcher *self)
{
    if (self->has_thread)
        stop_thread(self);
    watch_ending ending = {.left_processes = has_descendants(self),
                           .has_spoken = self->watching.has_spoken,
                           .may_be_harmed = may_be_harmed(self),
                           .examined_input = self->watching.has_examined_input};
    standby_finish(&self->successor, &self->tracing, ending.left_processes);
    observer_finish(&self->watching);
    edits_finish(&self->watching.edits, self->watching.inputs, &ending.disturbance);
    signals_tell_of_children(-1);
    close_descriptor(&self->handover[0]);
    close_descriptor(&self->handover[1]);
    close_descriptor(&self->stop);
    close_descriptor(&self->children);
    close_descriptor(&self->calls.listener);
    tracer_free(&self->tracing);
    sekali_value_free(&self->callers);
    free(self);
    return ending;
}
