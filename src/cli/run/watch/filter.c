/* libseccomp's compiler is not used: it crashes or hangs when an allocation fails, and cannot load
 * a filter with the flags that we need. A plain list of tests will do, since the kernel remembers
 * which calls are always allowed. Arguments are read as little-endian. */
#include "filter.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "compat.h"

#define REPORT SECCOMP_RET_USER_NOTIF
#define FIRST_X32_CALL 0x40000000U /* they share the architecture of x86-64 */
#define NO_CALL UINT32_MAX         /* a debugger's way to skip one */

static void emit(filter *self, struct sock_filter instruction)
{
    if (self->length < BPF_MAXINSNS)
        self->code[self->length] = instruction;
    self->length++;
}

static void load(filter *self, size_t offset)
{
    emit(self, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

static size_t argument_at(int position)
{
    return offsetof(struct seccomp_data, args) + (size_t)position * sizeof(uint64_t);
}

static void decide(filter *self, uint32_t action)
{
    emit(self, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
}

static void decide_if(filter *self, unsigned test, uint32_t value, uint32_t action)
{
    emit(self, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, 0, 1));
    decide(self, action);
}

/* Gives its position, for land(). */
static size_t jump(filter *self)
{
    emit(self, (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, 0));
    return self->length - 1;
}

static size_t jump_unless(filter *self, uint32_t value)
{
    emit(self, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0));
    return jump(self);
}

static void land(filter *self, size_t from)
{
    if (from < BPF_MAXINSNS)
        self->code[from].k = (uint32_t)(self->length - from - 1);
}

static void report_only(filter *self, int position, uint32_t value)
{
    load(self, argument_at(position));
    decide_if(self, BPF_JEQ, value, REPORT);
    decide(self, SECCOMP_RET_ALLOW);
}

/* What to do with one call, whose number has matched. */
static void add_verdict(filter *self, const call *row)
{
    switch (row->kind) {
    case CALL_SIGNAL_ACTION:
        load(self, argument_at(0));
        for (uint32_t number = 1; number < NSIG; number++)
            if (UNWATCHED_SIGNALS & SIGNAL_BIT(number))
                decide_if(self, BPF_JEQ, number, SECCOMP_RET_ALLOW);
        load(self, argument_at(1) + sizeof(uint32_t)); /* the address of the new action */
        decide_if(self, BPF_JGE, 1, REPORT);
        load(self, argument_at(1));
        decide_if(self, BPF_JEQ, 0, SECCOMP_RET_ALLOW);
        break;
    case CALL_PTRACE:
        load(self, argument_at(0));
        decide_if(self, BPF_JEQ, PTRACE_TRACEME, REPORT);
        decide_if(self, BPF_JEQ, PTRACE_ATTACH, REPORT);
        decide_if(self, BPF_JEQ, PTRACE_SEIZE, REPORT);
        decide(self, SECCOMP_RET_ALLOW);
        return;
    case CALL_OUTSIDE:
    case CALL_SELECT:
    case CALL_POLL:
        load(self, argument_at(row->kind == CALL_POLL ? 1 : 0)); /* a poll of nothing is a sleep */
        decide_if(self, BPF_JEQ, 0, SECCOMP_RET_ALLOW);
        break;
    case CALL_EPOLL_ADD:
        report_only(self, 2, STDIN_FILENO);
        return;
    case CALL_IOCTL:
        report_only(self, 1, FIONREAD);
        return;
    case CALL_SEND_TO:
        load(self, argument_at(5)); /* the size of the address */
        decide_if(self, BPF_JEQ, 0, SECCOMP_RET_ALLOW);
        break;
    case CALL_SEND_MESSAGE:
        load(self, argument_at(3));
        decide_if(self, BPF_JEQ, UNWATCHED_SEND, SECCOMP_RET_ALLOW);
        break;
    default:
        break;
    }
    decide(self, REPORT);
}

void filter_build(filter *self, const inherited_file *inherited, size_t count)
{
    size_t to_descriptors[MAX_CALLS], jumps = 0;
    const call *row;
    int number;
    self->length = 0;
    load(self, offsetof(struct seccomp_data, arch));
    size_t to_foreign = jump_unless(self, calls_architecture());
    load(self, offsetof(struct seccomp_data, nr));
    decide_if(self, BPF_JEQ, NO_CALL, SECCOMP_RET_ALLOW);
    decide_if(self, BPF_JGE, FIRST_X32_CALL, REPORT);
    /* io_uring would open files unseen. Its users fall back, as they must on older kernels. */
    decide_if(self, BPF_JEQ, SYS_io_uring_setup, SECCOMP_RET_ERRNO | ENOSYS);
    for (size_t i = 0; (row = calls_at(i, &number)); i++) {
        if (number < 0 || (is_for_inherited_only(row) && !count))
            continue;
        size_t to_next = jump_unless(self, (uint32_t)number);
        if (is_for_inherited_only(row)) {
            load(self, argument_at(row->directory));
            to_descriptors[jumps++] = jump(self);
        } else {
            add_verdict(self, row);
        }
        land(self, to_next);
    }
    decide(self, SECCOMP_RET_ALLOW);

    while (jumps)
        land(self, to_descriptors[--jumps]);
    for (size_t i = 0; i < count; i++)
        decide_if(self, BPF_JEQ, (uint32_t)inherited[i].descriptor, REPORT);
    decide(self, SECCOMP_RET_ALLOW);
    land(self, to_foreign);
    decide(self, REPORT);
}

/* Runs the few kinds of instruction that are emitted above. */
bool filter_reports(const filter *self, const struct seccomp_data *data)
{
    uint32_t loaded = 0;
    for (const struct sock_filter *at = self->code;; at++) {
        if (BPF_CLASS(at->code) == BPF_RET)
            return at->k == REPORT;
        if (BPF_CLASS(at->code) == BPF_LD)
            memcpy(&loaded, (const char *)data + at->k, sizeof loaded);
        else if (BPF_OP(at->code) == BPF_JA)
            at += at->k;
        else if (BPF_OP(at->code) == BPF_JEQ ? loaded == at->k : loaded >= at->k)
            at += at->jt;
        else
            at += at->jf;
    }
}

int filter_install(filter *self)
{
    /* Once we have taken a call, a signal no longer interrupts it. And the filter is no sandbox,
     * so it asks for none of the slow defences against speculation. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER |
                          SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    struct sock_fprog program = {(unsigned short)self->length, self->code};
    if (self->length > BPF_MAXINSNS) {
        errno = EMFILE;
        return -1;
    }
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    /* Only root may keep the right to gain privileges. */
    if (listener < 0 && errno == EACCES && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return (int)listener;
}
