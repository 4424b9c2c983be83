/* The calling thread waits while this runs, so each file is seen as it was before the call. A call
 * whose arguments the kernel will refuse needs no report. One that we may not look at rejects the
 * run: no access is ever missed silently. */
#include "observer.h"

#include <unistd.h>

#include "descriptors.h"
#include "file_calls.h"
#include "network.h"
#include "polls.h"
#include "processes.h"

static void see_kill(observer *self)
{
    pid_t target = (pid_t)argument(self, 0);
    if (target > 0 && process_lineage(target).process && !process_descends_from(target, getpid()))
        observer_outside(self, "signalled", "another program");
}

static void see_call(observer *self, const call *row)
{
    switch (row->kind) {
    case CALL_PATH:
    case CALL_REMOVE:
    case CALL_EXECUTE:
    case CALL_STATX:
    case CALL_TRUNCATE:
    case CALL_OPEN:
    case CALL_OPEN_HOW:
    case CALL_RENAME:
    case CALL_LINK:
        observe_file_call(self, row);
        break;
    case CALL_POLL:
    case CALL_SELECT:
    case CALL_EPOLL_ADD:
    case CALL_IOCTL:
        observe_poll(self, row);
        break;
    case CALL_KILL:
        see_kill(self);
        break;
    case CALL_SIGNAL_ACTION:
    case CALL_PTRACE:
        break; /* the tracer's */
    case CALL_DESCRIPTOR:
    case CALL_READ:
    case CALL_WRITE:
    case CALL_SPLICE:
    case CALL_FCNTL:
        observe_descriptor_call(self, row);
        break;
    case CALL_OUTSIDE:
        observer_outside(self, "called", row->name);
        break;
    case CALL_NEW_VIEW:
        observer_reject(self, "its paths cannot be followed after %s()", row->name);
        break;
    case CALL_CONNECT:
    case CALL_SEND_TO:
    case CALL_SEND_MESSAGE:
    case CALL_BIND:
    case CALL_LISTEN:
        observe_network(self, row);
        break;
    }
}

void observer_see(observer *self, const notification *seen, int64_t covering_ttl_ms)
{
    const call *row = calls_find(seen->data.arch, seen->data.nr);
    self->call = seen;
    self->covering_ttl_ms = covering_ttl_ms;
    if (row)
        see_call(self, row);
    else
        observer_reject(self, "a program of another architecture cannot be watched");
    if (row && row->kind == CALL_EXECUTE)
        self->program_thread = 0;
}

void observer_finish(observer *self)
{
    self->covering_ttl_ms = -1;
    observe_unused_servers(self);
    sekali_value_free(&self->inherited);
    sekali_value_free(&self->servers);
}
