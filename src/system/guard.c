#include "system/guard.h"

#include "sekali.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

_Thread_local struct guard *guard_current;

static const int fault_signals[] = {SIGBUS, SIGSEGV, SIGFPE};
enum { FAULT_SIGNALS = sizeof fault_signals / sizeof *fault_signals };
static struct sigaction hosts_actions[FAULT_SIGNALS];

static bool was_sent(const siginfo_t *info)
{
    return info->si_code <= 0;
}

static bool is_ours(const struct guard *guard, const siginfo_t *info)
{
    if (!guard)
        return false;
    /* A later handler, such as Python's, passes a fault on by raising it again. */
    if (was_sent(info))
        return info->si_code == SI_TKILL && info->si_pid == getpid();
    for (size_t i = 0; i < GUARDED_MAPPINGS; i++) {
        const struct mapping *mapping = &guard->mappings[i];
        if ((uintptr_t)info->si_addr - (uintptr_t)mapping->start < mapping->size)
            return true;
    }
    return guard->anywhere;
}

static void mask_signal(int how, int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(how, &set, NULL);
}

/* Does what the kernel would have done with the host's action. */
static void pass_on(struct sigaction *hosts, int number, siginfo_t *info, void *context)
{
    const struct sigaction action = *hosts;
    if (action.sa_handler == SIG_IGN && was_sent(info))
        return;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        /* A real fault happens again on return, so a core dump shows the true place. */
        signal(number, SIG_DFL);
        if (was_sent(info))
            raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND)
        hosts->sa_handler = SIG_DFL;
    if (action.sa_flags & SA_NODEFER)
        mask_signal(SIG_UNBLOCK, number);
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO)
        action.sa_sigaction(number, info, context);
    else
        action.sa_handler(number);
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    if (is_ours(guard_current, info)) {
        mask_signal(SIG_UNBLOCK, number);
        guard_escape();
    }
    for (size_t i = 0; i < FAULT_SIGNALS; i++) {
        if (fault_signals[i] == number)
            pass_on(&hosts_actions[i], number, info, context);
    }
}

static const struct sigaction ours = {.sa_sigaction = on_fault,
                                      .sa_flags = SA_SIGINFO | SA_ONSTACK};
static atomic_bool is_installed;

static void install_handlers(void)
{
    is_installed = true;
    for (size_t i = 0; i < FAULT_SIGNALS; i++)
        sigaction(fault_signals[i], &ours, &hosts_actions[i]);
}

void guard_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
}

void sekali_restore_fault_guard(void)
{
    struct sigaction now;
    for (size_t i = 0; i < FAULT_SIGNALS && is_installed; i++) {
        if (sigaction(fault_signals[i], NULL, &now) == 0 && now.sa_handler == SIG_DFL)
            sigaction(fault_signals[i], &ours, &hosts_actions[i]);
    }
}

void guard_defer_cancellation(void)
{
    int state = PTHREAD_CANCEL_DISABLE;
    if (!guard_current->defers_cancellation)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    if (state == PTHREAD_CANCEL_ENABLE)
        guard_current->defers_cancellation = true;
}

void guard_escape(void)
{
    siglongjmp(guard_current->recovery, 1);
}
