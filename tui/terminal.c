/* Signals are let in only while the monitor waits. So none is missed, and Ctrl-Z never stops the
 * process in the middle of reading a store. Curses itself handles resizing. */
#include "terminal.h"

#include "allocate.h"
#include "input.h"

#include <curses.h>
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <term.h>
#include <unistd.h>

enum {
    ESCAPE_DELAY_MS = 50, /* for the rest of a key's sequence */
    DEFAULT_COLOR = -1,
    EXIT_RETURNING = 3, /* of a child that gives the terminal back */
};

/* Only the eight basic colours, on the terminal's own background, so that themes apply. */
static const struct {
    short color;
    attr_t with_color;
    attr_t without_color;
} looks[ROLE_COUNT] = {
    [ROLE_PLAIN] = {DEFAULT_COLOR, A_NORMAL, A_NORMAL},
    [ROLE_STRONG] = {DEFAULT_COLOR, A_BOLD, A_BOLD},
    [ROLE_FAINT] = {DEFAULT_COLOR, A_DIM, A_DIM},
    [ROLE_LABEL] = {COLOR_CYAN, A_NORMAL, A_NORMAL},
    [ROLE_HIT] = {COLOR_GREEN, A_NORMAL, A_NORMAL},
    [ROLE_MISS] = {COLOR_YELLOW, A_NORMAL, A_NORMAL},
    [ROLE_UNIQUE] = {COLOR_MAGENTA, A_NORMAL, A_NORMAL},
    [ROLE_ALERT] = {COLOR_RED, A_BOLD, A_BOLD},
    [ROLE_HEADING] = {COLOR_GREEN, A_REVERSE, A_UNDERLINE},
    [ROLE_SELECTED] = {COLOR_CYAN, A_REVERSE, A_REVERSE},
};

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
static const int screen_signals[] = {SIGTSTP, SIGCONT, SIGWINCH};

static volatile sig_atomic_t ending_signal, wants_suspension, was_continued;
static sigset_t waiting_mask;
static bool colored;

static void note_signal(int number)
{
    if (number == SIGCONT)
        was_continued = 1;
    else if (number == SIGTSTP)
        wants_suspension = 1;
    else
        ending_signal = number;
}

static void take_signals(void)
{
    sigset_t held;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&held, ending_signals[i]);
    for (size_t i = 0; i < COUNT_OF(screen_signals); i++)
        sigaddset(&held, screen_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &waiting_mask);

    struct sigaction action = {.sa_handler = note_signal};
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaction(ending_signals[i], &action, NULL);
    sigaction(SIGCONT, &action, NULL);
    sigaction(SIGTSTP, &action, NULL);
}

static void choose_colors(void)
{
    const char *no_color = getenv("NO_COLOR");
    colored = !(no_color && *no_color) && has_colors() && start_color() == OK &&
              use_default_colors() == OK;
    for (short role = 1; colored && role < ROLE_COUNT; role++)
        init_pair(role, looks[role].color, DEFAULT_COLOR);
}

static void restore(void)
{
    if (!isendwin())
        endwin();
}

static bool can_move_cursor(void)
{
    int error;
    if (setupterm(NULL, STDOUT_FILENO, &error) != OK)
        return false;
    bool can = tigetstr("cup") != NULL;
    del_curterm(cur_term);
    return can;
}

bool terminal_open(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !can_move_cursor())
        return false;
    take_signals(); /* first, or curses would take them */
    allocated(newterm(NULL, stdout, stdin));
    atexit(restore);
    cbreak();
    noecho();
    nonl();
    curs_set(0);
    keypad(stdscr, TRUE);
    nodelay(stdscr, TRUE);
    leaveok(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
    mouseinterval(0);
    choose_colors();
    return true;
}

void terminal_close(void)
{
    restore();
    if (ending_signal) {
        signal(ending_signal, SIG_DFL);
        raise(ending_signal);
        sigprocmask(SIG_SETMASK, &waiting_mask, NULL);
    }
}

/* Returns the status with which the child has ended. `awaited` is blocked. */
static int follow_child(pid_t child, const sigset_t *awaited)
{
    for (;;) {
        int status;
        pid_t changed = waitpid(child, &status, WNOHANG | WUNTRACED);
        if (changed == child && !WIFSTOPPED(status))
            return status;
        if (changed == child)
            raise(SIGSTOP);
        siginfo_t info;
        int number = sigwaitinfo(awaited, &info);
        /* Ctrl-Z has reached the child already, and a second one would stop it again. */
        if (number > 0 && number != SIGCHLD && (number != SIGTSTP || info.si_code == SI_USER))
            kill(child, number);
    }
}

enum terminal_side terminal_fork(void)
{
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    pid_t child = fork();
    if (child == 0)
        return TERMINAL_IN_CHILD;
    if (child < 0) {
        int error = errno;
        restore();
        say("cannot start a process for the store: %s", strerror(error));
        exit(EXIT_FAILURE);
    }
    /* SIGWINCH is left pending, so that curses knows the size when the terminal comes back. */
    for (size_t i = 0; i < COUNT_OF(ending_signals); i++)
        sigaddset(&awaited, ending_signals[i]);
    sigaddset(&awaited, SIGTSTP);
    sigaddset(&awaited, SIGCONT);
    int status = follow_child(child, &awaited);
    if (WIFSIGNALED(status)) {
        ending_signal = WTERMSIG(status);
        terminal_close();
    }
    /* The child has restored the terminal. */
    if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_RETURNING)
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
    return TERMINAL_RETURNED;
}

void terminal_return_to_parent(void)
{
    _exit(EXIT_RETURNING);
}

void terminal_end_with_parent(void)
{
    prctl(PR_SET_PDEATHSIG, SIGHUP);
}

struct canvas terminal_canvas(void)
{
    return canvas_new(COLS, LINES);
}

void terminal_show(const struct canvas *canvas, bool repaint)
{
    erase();
    clearok(stdscr, repaint);
    for (int y = 0; y < canvas->height; y++) {
        for (int x = 0; x < canvas->width; x++) {
            const struct cell *cell = canvas_cell(canvas, x, y);
            enum role role = cell->role;
            if (!cell->text[0] || (role == ROLE_PLAIN && wcscmp(cell->text, L" ") == 0))
                continue;
            cchar_t styled;
            setcchar(&styled, cell->text,
                     colored ? looks[role].with_color : looks[role].without_color,
                     (short)(colored ? role : 0), NULL);
            mvadd_wch(y, x, &styled);
        }
    }
    refresh();
}

static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground > 0 && foreground != getpgrp();
}

/* Curses' own way touches the terminal as soon as it is continued. In the background that stops it
 * again, before it can see the signal of a `kill %1`. */
static void suspend(void)
{
    endwin();
    struct sigaction noting;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &noting);
    sigset_t held;
    sigprocmask(SIG_SETMASK, &waiting_mask, &held);
    do {
        was_continued = 0;
        raise(SIGTSTP);
    } while (was_continued && !ending_signal && is_in_background());
    sigprocmask(SIG_SETMASK, &held, NULL);
    sigaction(SIGTSTP, &noting, NULL);
    wants_suspension = 0;
    was_continued = 1;
}

bool terminal_wait(double seconds)
{
    seconds = fmax(seconds, 0);
    struct timespec timeout = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    struct pollfd keyboard = {.fd = STDIN_FILENO, .events = POLLIN};
    ppoll(&keyboard, 1, &timeout, &waiting_mask);
    if (wants_suspension && !ending_signal)
        suspend();
    if (ending_signal || (keyboard.revents & (POLLHUP | POLLERR | POLLNVAL)))
        return false;
    if (was_continued) {
        /* The shell has had the terminal; after SIGSTOP, without curses knowing. */
        was_continued = 0;
        restore();
        refresh();
    }
    return true;
}

static int mouse_key(int *x, int *y)
{
    MEVENT event;
    if (getmouse(&event) != OK)
        return 0;
    *x = event.x;
    *y = event.y;
    if (event.bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
        return FUNCTION_KEY(event.bstate & BUTTON4_PRESSED ? KEY_UP : KEY_DOWN);
    return event.bstate & BUTTON1_PRESSED ? TERMINAL_CLICK : 0;
}

int terminal_key(int *x, int *y)
{
    wint_t code;
    for (int kind; (kind = get_wch(&code)) != ERR;) {
        int key = kind != KEY_CODE_YES ? (int)code
                  : code == KEY_MOUSE  ? mouse_key(x, y)
                                       : FUNCTION_KEY((int)code);
        if (key)
            return key;
    }
    return 0;
}
