#include "registers.h"

#include <elf.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "processes.h"

#if defined __x86_64__

/* The kernel decides on a restart after the stop, by the result that it finds then. */
stopped_call registers_read_call(pid_t thread)
{
    struct user_regs_struct all;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &all) != 0 || (int)all.orig_rax < 0)
        return (stopped_call){.state = NOT_IN_CALL};
    return (stopped_call){(long)all.rax == -ERESTARTSYS ? CALL_INTERRUPTED : CALL_RETURNED,
                          {.nr = (int)all.orig_rax,
                           .instruction_pointer = all.rip,
                           .args = {all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9}},
                          (long)all.rax};
}

bool registers_restart(pid_t thread)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-ERESTARTNOINTR);
    return true;
}

void registers_restart_in_handler(pid_t thread, const struct seccomp_data *interrupted)
{
    (void)thread, (void)interrupted;
}

void registers_restart_unless_handled(pid_t thread)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
}

#elif defined __aarch64__

/* The kernel prepares the restart before the stop, and takes it back afterwards by a result that we
 * cannot reach. So the restart is put into the context to which the handler returns. */

enum { INSTRUCTION_BYTES = 4, NUMBER_REGISTER = 8 };

static bool read_all(pid_t thread, struct user_regs_struct *all)
{
    return ptrace(PTRACE_GETREGSET, thread, (long)NT_PRSTATUS, &(struct iovec){all, sizeof *all}) ==
           0;
}

static bool is_system_call(pid_t thread, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, thread, address, NULL) == 0xd4000001; /* svc #0 */
}

/* A thread that is just about to make a call looks the same, and a restart does it no harm. */
stopped_call registers_read_call(pid_t thread)
{
    struct user_regs_struct all;
    stopped_call found = {.state = NOT_IN_CALL};
    if (!read_all(thread, &all))
        return found;
    if (is_system_call(thread, all.pc))
        found.state = CALL_INTERRUPTED;
    else if (is_system_call(thread, all.pc - INSTRUCTION_BYTES))
        found.state = CALL_RETURNED;
    found.data.nr = (int)all.regs[NUMBER_REGISTER];
    found.data.instruction_pointer = all.pc + INSTRUCTION_BYTES;
    for (size_t i = 0; i < sizeof found.data.args / sizeof *found.data.args; i++)
        found.data.args[i] = all.regs[i];
    found.result = (long)all.regs[0];
    return found;
}

bool registers_restart(pid_t thread)
{
    (void)thread;
    return false;
}

void registers_restart_in_handler(pid_t thread, const struct seccomp_data *interrupted)
{
    struct user_regs_struct all;
    uint64_t next;
    if (!read_all(thread, &all))
        return;
    uint64_t saved = all.sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);
    uint64_t saved_pc = saved + offsetof(mcontext_t, pc);
    if (!process_read(thread, saved_pc, &next, sizeof next) ||
        next != interrupted->instruction_pointer)
        return;
    ptrace(PTRACE_POKEDATA, thread, saved_pc, next - INSTRUCTION_BYTES);
    ptrace(PTRACE_POKEDATA, thread, saved + offsetof(mcontext_t, regs), interrupted->args[0]);
}

void registers_restart_unless_handled(pid_t thread)
{
    (void)thread;
}

#else

stopped_call registers_read_call(pid_t thread)
{
    (void)thread;
    return (stopped_call){.state = NOT_IN_CALL};
}

bool registers_restart(pid_t thread)
{
    (void)thread;
    return true;
}

void registers_restart_in_handler(pid_t thread, const struct seccomp_data *interrupted)
{
    (void)thread, (void)interrupted;
}

void registers_restart_unless_handled(pid_t thread)
{
    (void)thread;
}

#endif
