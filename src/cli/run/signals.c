/* Forwards signals from their handlers, so that a blocked write cannot delay them. The child stays
 * in our process group, and is not reaped until forwarding stops, so its PID is never another's. */
#include "signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "settings.h"

enum { STALLED_READER_SECONDS = 1 };

static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
enum { FORWARDED_COUNT = sizeof forwarded / sizeof *forwarded };

static struct {
    bool changed;
    struct sigaction action;
} original[SIGSYS];
static sigset_t original_mask;
static bool mask_changed;
static volatile sig_atomic_t child_pid, child_ended, interrupted, overdue;
static volatile sig_atomic_t children_event = -1;

static void set_action(int number, struct sigaction action)
{
    sigaction(number, &action, original[number].changed ? NULL : &original[number].action);
    original[number].changed = true;
}

/* The terminal sends these to its whole foreground group, and twice often means "force". */
static bool child_got_it_too(int number, const siginfo_t *info)
{
    return (number == SIGINT || number == SIGQUIT) && info->si_code == SI_KERNEL &&
           getpgid(child_pid) == getpgrp();
}

/* A wait also tells of a stop, if one of our threads traces the child. */
static void note_children(void)
{
    siginfo_t news = {0};
    if (!child_ended && waitid(P_PID, (id_t)child_pid, &news, WEXITED | WNOHANG | WNOWAIT) == 0)
        child_ended = news.si_pid && news.si_code != CLD_TRAPPED;
    if (children_event >= 0)
        eventfd_write(children_event, 1);
}

static void handle(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (number == SIGCHLD) {
        note_children();
    } else if (number == SIGALRM && interrupted && child_ended) {
        overdue = true;
    } else {
        interrupted = true;
        if (!child_got_it_too(number, info))
            kill(child_pid, number);
    }
    if (interrupted && child_ended && child_pid)
        alarm(STALLED_READER_SECONDS);
    errno = saved_errno;
}

static sigset_t handled_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGALRM);
    for (int i = 0; i < FORWARDED_COUNT; i++)
        sigaddset(&set, forwarded[i]);
    return set;
}

static void block_handled_signals(sigset_t *before)
{
    sigset_t handled = handled_signals();
    sigprocmask(SIG_BLOCK, &handled, before);
}

void signals_ignore_failed_writes(void)
{
    set_action(SIGPIPE, (struct sigaction){.sa_handler = SIG_IGN});
    set_action(SIGXFSZ, (struct sigaction){.sa_handler = SIG_IGN});
}

void signals_hold(void)
{
    block_handled_signals(mask_changed ? NULL : &original_mask);
    mask_changed = true;
    signals_ignore_failed_writes();
    /* If it were ignored, the kernel would discard the child's status. */
    set_action(SIGCHLD, (struct sigaction){.sa_handler = SIG_DFL});
}

void signals_release(void)
{
    for (int number = 1; number < SIGSYS; number++) {
        if (original[number].changed)
            sigaction(number, &original[number].action, NULL);
        original[number].changed = false;
    }
    if (mask_changed)
        sigprocmask(SIG_SETMASK, &original_mask, NULL);
    mask_changed = false;
}

void signals_forward_to(pid_t child)
{
    child_pid = child;
    child_ended = false;
    struct sigaction action = {
        .sa_sigaction = handle, .sa_mask = handled_signals(), .sa_flags = SA_SIGINFO};
    set_action(SIGCHLD, action);
    set_action(SIGALRM, action);
    for (int i = 0; i < FORWARDED_COUNT; i++) {
        struct sigaction inherited;
        sigaction(forwarded[i], NULL, &inherited);
        if (inherited.sa_handler != SIG_IGN) /* as under nohup */
            set_action(forwarded[i], action);
    }
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
    raise(SIGCHLD); /* in case it has ended already */
}

bool signals_poll_while_child_runs(struct pollfd *events, nfds_t count)
{
    sigset_t unblocked;
    block_handled_signals(&unblocked);
    while (!child_ended && ppoll(events, count, NULL, &unblocked) < 0)
        ;
    sigprocmask(SIG_SETMASK, &unblocked, NULL);
    return !child_ended;
}

void signals_tell_of_children(int event)
{
    children_event = event;
}

int signals_reap(void)
{
    int status = 0;
    sigset_t children;
    block_handled_signals(NULL);
    alarm(0);
    waitpid(child_pid, &status, 0);
    child_pid = 0;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &children, NULL);
    raise(SIGCHLD); /* for news that the child's end has hidden */
    return status;
}

bool signals_interrupted(void)
{
    return interrupted;
}

bool signals_overdue(void)
{
    return overdue;
}

int signals_exit_like(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    /* A shell leaves its loop on Ctrl-C only if its child really died of SIGINT. */
    int number = WTERMSIG(wait_status);
    sigset_t all;
    sigfillset(&all);
    prctl(PR_SET_DUMPABLE, 0); /* our core would replace the command's */
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    raise(number);
    return EXIT_SIGNAL_BASE + number;
}
