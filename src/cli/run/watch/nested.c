#include "nested.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "paths.h"
#include "processes.h"
#include "resolve.h"

enum { REQUEST_DESCRIPTOR = -0x5e4a11 };

/* The arguments are that descriptor, a text, F_OK, one of these and two numbers. */
typedef enum request {
    JOIN = 1,
    WATCH,
    TELL_PATH,
    TELL_TAG,
    TELL_TTL,
    TELL_REJECTION,
    IS_WATCHED,
    COUNT_RISKS
} request;
enum { AT_TEXT = 1, AT_REQUEST = 3, AT_NUMBER, AT_PROCESS };

static long ask(request what, const char *text, long number)
{
    return syscall(SYS_faccessat, REQUEST_DESCRIPTOR, text, F_OK, what, number,
                   what == JOIN ? (long)getpid() : 0);
}

int nested_join(int64_t ttl_ms)
{
    /* A relative path makes it fail at once where no one listens. */
    return (int)ask(JOIN, ".", ttl_ms > LONG_MAX ? LONG_MAX : (long)ttl_ms);
}

void nested_start_watching(void)
{
    ask(WATCH, ".", 0);
}

void nested_tell_path(unsigned access, const char *path)
{
    ask(TELL_PATH, path, access);
}

static int tell_input(void *context, const sekali_input_info *input)
{
    (void)context;
    ask(strcmp(input->kind, "tag") ? TELL_PATH : TELL_TAG, input->name, input->access);
    return 0;
}

void nested_tell_inputs(sekali_inputs *inputs)
{
    int64_t ttl_ms = sekali_inputs_ttl(inputs);
    if (sekali_inputs_list(inputs, tell_input, NULL) != SEKALI_OK)
        ask(TELL_REJECTION, sekali_inputs_status_text(inputs), 0);
    if (ttl_ms < LONG_MAX)
        ask(TELL_TTL, ".", (long)ttl_ms);
}

bool nested_is_watched(int descriptor)
{
    return ask(IS_WATCHED, ".", descriptor) == 0;
}

long nested_risks(void)
{
    return ask(COUNT_RISKS, ".", 0);
}

static request request_of(const notification *seen)
{
    const call *row = calls_find(seen->data.arch, seen->data.nr);
    bool is_request =
        row && seen->data.nr == SYS_faccessat && (int)seen->data.args[0] == REQUEST_DESCRIPTOR;
    return is_request ? (request)seen->data.args[AT_REQUEST] : 0;
}

static void inherit_path(observer *watching, unsigned access, const char *path)
{
    char ours[PATH_MAX];
    observer_report(watching, access, AT_FDCWD, path, ours);
    if (access & SEKALI_PATH_WRITTEN && *ours)
        edits_accept(&watching->edits, ours);
}

void nested_observe(observer *watching, const passed_call *passed)
{
    const notification *seen = &passed->call;
    char text[PATH_MAX];
    request what = request_of(seen);
    if (!what) {
        observer_see(watching, seen, passed->covering_ttl_ms);
        return;
    }
    watching->call = seen;
    if (!process_read_path((pid_t)seen->pid, seen->data.args[AT_TEXT], text))
        observer_reject(watching, "a run inside it cannot be watched: %s", strerror(errno));
    else if (what == TELL_PATH)
        inherit_path(watching, (unsigned)seen->data.args[AT_NUMBER], text);
    else if (what == TELL_TAG)
        sekali_inputs_listed_tag(watching->inputs, text);
    else if (what == TELL_TTL)
        sekali_inputs_expire(watching->inputs, (long)seen->data.args[AT_NUMBER]);
    else
        observer_reject(watching, "%s", text);
}

/* ---- The outermost run ---- */

static void admit(dispatcher *self, const notification *seen)
{
    int ends[2], theirs = -1;
    /* In another PID namespace, it could not look at the threads that we name. */
    if (self->run_count < MAX_INNER_RUNS && seen->data.args[AT_PROCESS] == seen->pid &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        theirs = listener_give(self->listener, seen->id, ends[1]);
        close(ends[1]);
        if (theirs < 0)
            close(ends[0]);
        else
            self->runs[self->run_count++] = (inner_run){
                ends[0], (pid_t)seen->pid, ++self->last_serial, (long)seen->data.args[AT_NUMBER],
                false,   SEKALI_VALUE_INIT};
    }
    listener_answer(self->listener, seen->id, theirs < 0 ? -EBUSY : theirs);
}

static void answer_if_watched(dispatcher *self, const notification *seen)
{
    const inherited_file *files = self->watching->inherited.data;
    int error = -EBADF;
    for (size_t i = 0; i < self->watching->inherited.size / sizeof *files; i++)
        if (files[i].descriptor == (int)seen->data.args[AT_NUMBER] && !files[i].is_keyed)
            error = 0;
    listener_answer(self->listener, seen->id, error);
}

/* The inner runs that a thread lies below. */
typedef struct ancestry {
    bool is_below[MAX_INNER_RUNS];
    bool is_run;    /* it is an inner run's own thread */
    bool is_orphan; /* it may have come from any of them */
} ancestry;

static void trace_ancestry(const dispatcher *self, pid_t thread, ancestry *found)
{
    lineage line = process_lineage(thread);
    pid_t own = line.process, root = getpid();
    memset(found, 0, sizeof *found);
    for (size_t i = 0; i < self->run_count; i++)
        found->is_run |= self->runs[i].process == own;
    for (; line.parent > 0 && line.parent != root; line = process_lineage(line.parent))
        for (size_t i = 0; i < self->run_count; i++)
            found->is_below[i] |= self->runs[i].process == line.parent;
    found->is_orphan = line.parent != root;
}

/* The TTL of the innermost run that has one, among those from `first` on. */
static int64_t covering_ttl(const dispatcher *self, const ancestry *found, size_t first)
{
    for (size_t i = self->run_count; i-- > first;)
        if (found->is_below[i] && self->runs[i].ttl_ms >= 0)
            return self->runs[i].ttl_ms;
    return -1;
}

/* To the next run that it concerns after that one, or else back to the kernel. */
static void pass_on(dispatcher *self, const notification *seen, const ancestry *found,
                    uint64_t after_serial)
{
    for (size_t i = 0; i < self->run_count; i++) {
        inner_run *run = &self->runs[i];
        if (!run->is_watching || run->serial <= after_serial ||
            !(found->is_below[i] || found->is_orphan))
            continue;
        passed_call passed = {*seen, covering_ttl(self, found, i + 1)};
        if (sekali_value_append(&run->waiting, seen, sizeof *seen) == SEKALI_OK &&
            send(run->socket, &passed, sizeof passed, MSG_DONTWAIT | MSG_NOSIGNAL) > 0)
            return;
        /* It has missed a call. The end of its socket tells it so, and ends our wait for it. */
        shutdown(run->socket, SHUT_RDWR);
        if (!run->waiting.incomplete)
            return;
    }
    listener_resume(self->listener, seen->id);
}

void dispatcher_take(dispatcher *self, const notification *seen)
{
    request what = request_of(seen);
    ancestry found;
    if (what == JOIN) {
        admit(self, seen);
    } else if (what == WATCH) {
        for (size_t i = 0; i < self->run_count; i++)
            self->runs[i].is_watching |= self->runs[i].process == (pid_t)seen->pid;
        listener_resume(self->listener, seen->id);
    } else if (what == IS_WATCHED) {
        answer_if_watched(self, seen);
    } else if (what == COUNT_RISKS) {
        listener_answer(self->listener, seen->id, self->tracing->risks);
    } else if (!self->run_count) {
        nested_observe(self->watching, &(passed_call){*seen, -1});
        listener_resume(self->listener, seen->id);
    } else {
        trace_ancestry(self, (pid_t)seen->pid, &found);
        if (found.is_run && !what) {
            listener_resume(self->listener, seen->id);
            return;
        }
        found.is_orphan &= !found.is_run;
        nested_observe(self->watching, &(passed_call){*seen, covering_ttl(self, &found, 0)});
        pass_on(self, seen, &found, 0);
    }
}

static void pass_further(dispatcher *self, const notification *seen, uint64_t after_serial)
{
    ancestry found = {0};
    if (self->run_count && self->runs[self->run_count - 1].serial > after_serial)
        trace_ancestry(self, (pid_t)seen->pid, &found);
    found.is_orphan &= !found.is_run;
    pass_on(self, seen, &found, after_serial);
}

static void part_from(dispatcher *self, size_t index)
{
    inner_run gone = self->runs[index];
    const notification *waiting = gone.waiting.data;
    memmove(&self->runs[index], &self->runs[index + 1], (--self->run_count - index) * sizeof gone);
    close(gone.socket);
    for (size_t i = 0; i < gone.waiting.size / sizeof *waiting; i++)
        pass_further(self, &waiting[i], gone.serial);
    sekali_value_free(&gone.waiting);
}

void dispatcher_hear(dispatcher *self, size_t index)
{
    inner_run *run = &self->runs[index];
    notification *waiting = run->waiting.data;
    char seen;
    if (recv(run->socket, &seen, 1, MSG_DONTWAIT) != 1 || !run->waiting.size) {
        part_from(self, index);
        return;
    }
    notification oldest = waiting[0];
    memmove(waiting, waiting + 1, run->waiting.size -= sizeof oldest);
    pass_further(self, &oldest, run->serial);
}

void dispatcher_finish(dispatcher *self)
{
    while (self->run_count)
        part_from(self, self->run_count - 1);
}
