/* Makes watched calls while signals arrive whose handlers lack SA_RESTART, for test_run_signals.py.
 * It prints how many gave a wrong answer, once enough signals have come. */

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 500, SIGNALS = 200, THREADS = 3, INTERVAL_US = 300 };

static atomic_int signals, wrong;
static pthread_barrier_t handler_is_set;

static void count(int number)
{
    (void)number;
    signals++;
}

static void handle(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = count}, NULL);
}

static void set_timer(long interval_us)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, interval_us}, {0, interval_us}}, NULL);
}

static void make_calls(bool forks)
{
    const struct sockaddr_un absent = {AF_UNIX, "absent"};
    for (int round = 0; round < ROUNDS || signals < SIGNALS; round++) {
        if (forks && round % 4 == 0 && fork() == 0)
            _exit(0);
        struct stat status;
        int file = open("/dev/null", O_RDONLY), plug = socket(AF_UNIX, SOCK_STREAM, 0);
        wrong += file < 0;
        wrong += stat(".", &status) != 0;
        wrong += access(".", F_OK) != 0;
        wrong += connect(plug, (const void *)&absent, sizeof absent) == 0 || errno != ENOENT;
        close(file);
        close(plug);
        while (forks && waitpid(-1, NULL, WNOHANG) > 0)
            ;
    }
}

static void *work(void *is_early)
{
    if (is_early)
        pthread_barrier_wait(&handler_is_set);
    make_calls(false);
    return NULL;
}

/* Some are older than the handler, and the first thread takes no signal. */
static void use_threads(void)
{
    pthread_t threads[THREADS];
    sigset_t alarms;
    pthread_barrier_init(&handler_is_set, NULL, THREADS);
    for (int i = 1; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, &handler_is_set);
    handle(SIGALRM);
    pthread_barrier_wait(&handler_is_set);
    pthread_create(&threads[0], NULL, work, NULL);
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    set_timer(INTERVAL_US);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Each of these waits for ever, unless a signal ends it. */
static void block(void)
{

    int ends[2] = {-1, -1}, server = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un bound = {.sun_family = AF_UNIX}; /* the kernel picks a name */
    socklen_t size = sizeof bound;
    wrong += mkfifo("fifo", 0600) != 0 || pipe(ends) != 0 ||
             bind(server, (const void *)&bound, sizeof bound.sun_family) != 0 ||
             listen(server, 0) != 0 || getsockname(server, (void *)&bound, &size) != 0 ||
             connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void *)&bound, size) != 0;
    handle(SIGALRM);
    set_timer(10 * INTERVAL_US);
    wrong += open("fifo", O_RDONLY) >= 0 || errno != EINTR;
    wrong += read(ends[0], &size, 1) >= 0 || errno != EINTR;
    wrong +=
        connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void *)&bound, size) == 0 || errno != EINTR;
    unlink("fifo");
}

int main(int argc, char **argv)
{
    const char *source = argc > 1 ? argv[1] : "";
    if (!strcmp(source, "threads")) {
        use_threads();
    } else if (!strcmp(source, "block")) {
        block();
    } else if (!strcmp(source, "children")) {
        handle(SIGCHLD);
        make_calls(true);
    } else if (!strcmp(source, "outside")) {
        handle(atoi(argv[2]));
        dprintf(STDERR_FILENO, "%d\n", getpid());
        make_calls(false);
    } else {
        handle(SIGALRM);
        if (!strcmp(source, "fork") && fork() != 0)
            return wait(NULL) < 0;
        if (!strcmp(source, "daemon") && fork() != 0)
            return 0;
        if (!strcmp(source, "daemon"))
            close(open(argv[2], O_RDONLY));
        set_timer(INTERVAL_US);
        make_calls(false);
    }
    set_timer(0);
    printf("%d wrong\n", wrong);
    return 0;
}
