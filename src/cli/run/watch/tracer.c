#include "tracer.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blocking.h"
#include "compat.h"
#include "processes.h"

#define FOLLOWED                                                                                   \
    ((long)(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC))

typedef struct tracee {
    pid_t thread;
    struct seccomp_data last_call; /* that we took; while `is_stepping`, the interrupted one */
    ino_t last_socket;             /* if that was a connect() */
    bool is_stepping;              /* into a handler, for registers_restart_in_handler() */
    bool is_leaving;               /* at its next stop */
    bool has_debugger;             /* whose ptrace() waits for that */
    uint64_t debugger_call;
    pid_t threaded_process; /* its own, if that had other threads when it was seized */
} tracee;

static size_t count_of(const tracer *self)
{
    return self->tracees.size / sizeof(tracee);
}

static tracee *tracee_at(const tracer *self, size_t index)
{
    return (tracee *)self->tracees.data + index;
}

static tracee *find(const tracer *self, pid_t thread)
{
    for (size_t i = count_of(self); i-- > 0;)
        if (tracee_at(self, i)->thread == thread)
            return tracee_at(self, i);
    return NULL;
}

/* NULL if memory runs out. Earlier pointers to tracees are void. */
static tracee *find_or_add(tracer *self, pid_t thread)
{
    if (!find(self, thread))
        sekali_value_append(&self->tracees, &(tracee){.thread = thread}, sizeof(tracee));
    return find(self, thread);
}

static void forget(tracer *self, pid_t thread)
{
    tracee *gone = find(self, thread);
    if (!gone)
        return;
    if (gone->has_debugger)
        listener_resume(self->listener, gone->debugger_call);
    *gone = *tracee_at(self, count_of(self) - 1);
    self->tracees.size -= sizeof *gone;
}

/* ---- Beginning to trace ---- */

/* A thread that a tracee has just made is ours already, though we have not seen it stop. */
static void seize(tracer *self, pid_t thread)
{
    if (REGISTERS_ARE_KNOWN &&
        (ptrace(PTRACE_SEIZE, thread, NULL, FOLLOWED) == 0 || process_tracer(thread) == gettid()))
        find_or_add(self, thread);
    else if (process_lineage(thread).process)
        self->risks++;
}

static bool seize_if_new(void *self, int thread)
{
    if (!find(self, thread))
        seize(self, thread);
    return false;
}

static void seize_process(tracer *self, pid_t thread)
{
    char threads[sizeof "/proc/-2147483648/task"];
    size_t first = count_of(self), known;
    snprintf(threads, sizeof threads, "/proc/%d/task", thread);
    seize(self, thread);
    do {
        known = count_of(self);
        process_any_number(threads, seize_if_new, self);
    } while (count_of(self) > known);
    if (known > first + 1)
        tracee_at(self, first)->threaded_process = process_lineage(thread).process;
}

/* A thread that was being made while its process was seized is neither listed nor followed. */
static void seize_if_overlooked(tracer *self, pid_t thread)
{
    for (size_t i = 0; i < count_of(self); i++) {
        pid_t process = tracee_at(self, i)->threaded_process;
        if (process && tgkill(process, thread, 0) == 0) {
            seize(self, thread);
            return;
        }
    }
}

void tracer_adopt(tracer *self, pid_t thread)
{
    /* The kernel frees it a moment after the other tracer has been joined. */
    enum { ATTEMPTS = 20, PAUSE_US = 500 };
    for (int attempt = 0; attempt < ATTEMPTS && process_tracer(thread); attempt++)
        usleep(PAUSE_US);
    seize(self, thread);
}

static bool has_just_executed(tracer *self, pid_t process)
{
    bool found = false;
    for (size_t i = 0; i < RECENT_EXECS; i++)
        if (self->recent_execs[i] == process) {
            self->recent_execs[i] = 0;
            found = true;
        }
    return found;
}

/* Python's own handler raises KeyboardInterrupt before the result of a failed call can be used. So
 * an ordinary script is not traced, and profilers can attach to it. */
static bool is_pythons_own_handler(tracer *self, pid_t thread, int number)
{
    return number == SIGINT && has_just_executed(self, thread) && process_runs(thread, "python") &&
           process_disposition(thread, SIGINT) == SIGNAL_DEFAULT;
}

static void see_signal_action(tracer *self, pid_t thread, const struct seccomp_data *data)
{
    struct {
        unsigned long handler, flags;
    } action;
    if (is_pythons_own_handler(self, thread, (int)data->args[0]) || find(self, thread))
        return;
    if (!process_read(thread, data->args[1], &action, sizeof action))
        self->risks += errno == EPERM;
    else if (action.handler > (unsigned long)SIG_IGN && !(action.flags & SA_RESTART))
        seize_process(self, thread);
}

/* ---- Making way for a debugger ---- */

/* A thread has one tracer, and can be let go only while it is stopped. */
static void see_ptrace(tracer *self, const notification *seen)
{
    bool is_for_itself = seen->data.args[0] == PTRACE_TRACEME;
    pid_t thread = (pid_t)(is_for_itself ? seen->pid : seen->data.args[1]);
    bool is_ours = process_tracer(thread) == gettid() && process_lineage(thread).process;
    tracee *wanted = is_ours ? find_or_add(self, thread) : NULL;
    if (!wanted || wanted->has_debugger || ptrace(PTRACE_INTERRUPT, thread, NULL, NULL) != 0) {
        listener_resume(self->listener, seen->id);
        return;
    }
    self->risks += (process_caught_signals(thread) & ~UNWATCHED_SIGNALS) != 0;
    wanted->is_leaving = true;
    if (thread == (pid_t)seen->pid) {
        /* It stops on its way out of the call, and then makes the call again. */
        listener_answer(self->listener, seen->id, -ERESTARTNOINTR);
    } else {
        wanted->has_debugger = true;
        wanted->debugger_call = seen->id;
    }
}

/* ---- Calls ---- */

static ino_t socket_of(pid_t thread, const call *row, const struct seccomp_data *data)
{
    struct stat file;
    return row->kind == CALL_CONNECT && process_stat_descriptor(thread, (int)data->args[0], &file)
               ? file.st_ino
               : 0;
}

bool tracer_claims(tracer *self, const notification *seen)
{
    const call *row = calls_find(seen->data.arch, seen->data.nr);
    pid_t thread = (pid_t)seen->pid;
    tracee *caller = find(self, thread);
    if (!row)
        return false;
    if (caller) {
        caller->last_call = seen->data;
        caller->last_socket = socket_of(thread, row, &seen->data);
    } else {
        seize_if_overlooked(self, thread);
    }
    switch (row->kind) {
    case CALL_SIGNAL_ACTION:
        see_signal_action(self, thread, &seen->data);
        listener_resume(self->listener, seen->id);
        return true;
    case CALL_PTRACE:
        see_ptrace(self, seen);
        return true;
    case CALL_EXECUTE:
        self->recent_execs[self->exec_count++ % RECENT_EXECS] = thread;
        return false;
    default:
        return false;
    }
}

/* ---- Stops ---- */

/* EINTR is right only for a call that we let go on, and that then waited by itself. */
static bool must_restart(const tracer *self, const tracee *stopped, const struct seccomp_data *data)
{
    const call *row = calls_find(data->arch, data->nr);
    return row && filter_reports(self->rules, data) &&
           (memcmp(data, &stopped->last_call, sizeof *data) != 0 ||
            socket_of(stopped->thread, row, data) != stopped->last_socket ||
            !call_would_block(stopped->thread, row, data));
}

/* An ignored signal wakes only a traced thread. The other two are the call's own doing. */
static bool was_woken_needlessly(pid_t thread, int number)
{
    disposition action = process_disposition(thread, number);
    bool is_ignored_by_default =
        number == SIGCHLD || number == SIGWINCH || number == SIGURG || number == SIGCONT;
    return action == SIGNAL_DEFAULT
               ? is_ignored_by_default
               : action == SIGNAL_IGNORED && number != SIGPIPE && number != SIGXFSZ;
}

static void deliver(tracer *self, tracee *stopped, int number)
{
    pid_t thread = stopped->thread;
    stopped_call found = registers_read_call(thread);
    found.data.arch = calls_architecture();
    if (found.state == CALL_INTERRUPTED && must_restart(self, stopped, &found.data) &&
        !registers_restart(thread) && process_disposition(thread, number) == SIGNAL_CAUGHT) {
        stopped->is_stepping = true;
        stopped->last_call = found.data;
        ptrace(PTRACE_SINGLESTEP, thread, NULL, (long)number);
        return;
    }
    if (found.result == -EINTR && call_has_no_timeout(&found) &&
        was_woken_needlessly(thread, number))
        registers_restart_unless_handled(thread);
    self->risks += call_was_cut_short(thread, &found) && was_woken_needlessly(thread, number);
    ptrace(stopped->is_leaving ? PTRACE_DETACH : PTRACE_CONT, thread, NULL, (long)number);
    if (stopped->is_leaving)
        forget(self, thread);
}

/* A thread that executes takes the ID of its process, and its former ID ends without notice. */
static void see_exec(tracer *self, pid_t thread)
{
    unsigned long former = 0;
    ptrace(PTRACE_GETEVENTMSG, thread, NULL, &former);
    ptrace(PTRACE_DETACH, thread, NULL, NULL);
    forget(self, (pid_t)former);
    forget(self, thread);
}

static void see_event(tracer *self, tracee *stopped, bool is_job_control)
{
    pid_t thread = stopped->thread;
    if (stopped->is_leaving) {
        ptrace(PTRACE_DETACH, thread, NULL, NULL);
        forget(self, thread);
    } else {
        ptrace(is_job_control ? PTRACE_LISTEN : PTRACE_CONT, thread, NULL, NULL);
    }
}

static void see_stop(tracer *self, pid_t thread, int status)
{
    int event = status >> 8, number = status & 0xff;
    tracee *stopped = find_or_add(self, thread);
    if (!stopped) {
        self->risks++;
        ptrace(PTRACE_DETACH, thread, NULL, event ? 0L : number);
    } else if (event == PTRACE_EVENT_EXEC) {
        see_exec(self, thread);
    } else if (event) {
        see_event(self, stopped, event == PTRACE_EVENT_STOP && number != SIGTRAP);
    } else if (stopped->is_stepping && number == SIGTRAP) {
        registers_restart_in_handler(thread, &stopped->last_call);
        stopped->is_stepping = false;
        stopped->last_call.nr = -1;
        see_event(self, stopped, false);
    } else {
        deliver(self, stopped, number);
    }
}

/* Of this thread's tracees alone. Gives the thread that it tells of, or 0. */
static pid_t wait_for(pid_t thread, int flags, siginfo_t *news)
{
    news->si_pid = 0;
    waitid(thread ? P_PID : P_ALL, (id_t)thread, news, flags | WNOHANG | __WALL | __WNOTHREAD);
    return news->si_pid;
}

/* A wait for the end of a tracee also gives its stops. */
static void serve_one(tracer *self, pid_t thread)
{
    siginfo_t news;
    if (!wait_for(thread, thread == self->command ? WSTOPPED : WSTOPPED | WEXITED, &news))
        return;
    if (news.si_code == CLD_TRAPPED)
        see_stop(self, thread, news.si_status);
    else
        forget(self, thread);
}

void tracer_serve_stops(tracer *self)
{
    siginfo_t news;
    for (pid_t thread; (thread = wait_for(0, WSTOPPED | WEXITED | WNOWAIT, &news));) {
        if (thread != self->command || news.si_code == CLD_TRAPPED) {
            serve_one(self, thread);
            continue;
        }
        /* Until the command is reaped, its end hides all later news from that wait. */
        forget(self, thread);
        for (size_t i = count_of(self); i-- > 0;)
            if (i < count_of(self))
                serve_one(self, tracee_at(self, i)->thread);
        while ((thread = wait_for(0, WSTOPPED, &news)))
            see_stop(self, thread, news.si_status);
        return;
    }
}

pid_t tracer_thread_at(const tracer *self, size_t index)
{
    return index < count_of(self) ? tracee_at(self, index)->thread : 0;
}

void tracer_stop(tracer *self)
{
    tracer_serve_stops(self);
    for (size_t i = 0; i < count_of(self); i++) {
        tracee *left = tracee_at(self, i);
        siginfo_t news;
        /* Its trap would kill it once we are gone. */
        if (left->is_stepping &&
            waitid(P_PID, (id_t)left->thread, &news, WSTOPPED | __WALL | __WNOTHREAD) == 0)
            see_stop(self, left->thread, news.si_status);
    }
    for (size_t i = 0; i < count_of(self); i++)
        if (tracee_at(self, i)->has_debugger)
            listener_resume(self->listener, tracee_at(self, i)->debugger_call);
}

void tracer_free(tracer *self)
{
    sekali_value_free(&self->tracees);
}
