#include "system/host.h"

#include "system/clock.h"
#include "system/compat.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Thread_local struct thread_identity this_thread;

/* Leaves `text` empty if the file cannot be read. */
static size_t read_text(const char *path, char *text, size_t room)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, text, room - 1);
    if (fd >= 0)
        close(fd);
    pthread_setcancelstate(cancel_state, NULL);
    size = size < 0 ? 0 : size;
    text[size] = '\0';
    return (size_t)size;
}

uint64_t host_random(void)
{
    uint64_t bits = 0;
    /* Early in a boot the kernel has none to give; the time is distinct enough. The C library's
     * getrandom() is a cancellation point. */
    if (syscall(SYS_getrandom, &bits, sizeof bits, GRND_NONBLOCK) < 0)
        bits = (uint64_t)clock_ns(CLOCK_REALTIME);
    return bits ? bits : 1;
}

int host_open_above_stderr(const char *path, int flags, mode_t mode)
{
    int fd = open(path, flags | O_CLOEXEC, mode);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int higher = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int error = errno;
    close(fd);
    errno = error;
    return higher;
}

static uint64_t tightest_limit(const char *mount, char *group, const char *file)
{
    uint64_t tightest = UINT64_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        char text[32];
        *end = '\0';
        snprintf(path, sizeof path, "%s%s/%s", mount, group, file);
        read_text(path, text, sizeof text);
        uint64_t limit = strtoull(text, NULL, 10);
        if (limit > 0 && limit < tightest)
            tightest = limit;
    }
    return tightest;
}

uint64_t host_memory_limit(void)
{
    static const struct {
        const char *label, *mount, *file;
    } versions[] = {
        {"::", "/sys/fs/cgroup", "memory.max"},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes"},
    };
    char groups[4096];
    char *rest = groups;
    uint64_t tightest = UINT64_MAX;
    read_text("/proc/self/cgroup", groups, sizeof groups);
    for (char *line; (line = strsep(&rest, "\n"));) {
        for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
            char *label = strstr(line, versions[i].label);
            if (!label)
                continue;
            uint64_t limit = tightest_limit(versions[i].mount, label + strlen(versions[i].label),
                                            versions[i].file);
            tightest = limit < tightest ? limit : tightest;
        }
    }
    return tightest;
}

uint64_t host_address_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

bool host_allows_file_size(uint64_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
        errno = EFBIG;
        return false;
    }
    return true;
}

const struct thread_identity *host_this_thread(void)
{
    if (!this_thread.token) {
        struct stat pid_space = {0};
        stat("/proc/self/ns/pid", &pid_space);
        this_thread =
            (struct thread_identity){host_random(), (uint32_t)pid_space.st_ino, getpid(), gettid()};
    }
    return &this_thread;
}

void host_forget_this_thread(void)
{
    this_thread.token = 0;
}

struct process_status host_process(int32_t pid)
{
    char path[32];
    char text[128];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    read_text(path, text, sizeof text);
    /* "STATE PPID ..." follows the command's name, which may hold anything. */
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1] || !name_end[2])
        return (struct process_status){0};
    return (struct process_status){(int32_t)strtol(name_end + 3, NULL, 10), name_end[2] == 'T',
                                   name_end[2] == 'R' || name_end[2] == 'D'};
}

bool host_descends_from(int32_t pid, int32_t ancestor)
{
    enum { DEEPEST = 256 };
    for (int depth = 0; pid > 0 && depth < DEEPEST; depth++) {
        pid = host_process(pid).parent;
        if (pid == ancestor)
            return pid > 0;
    }
    return false;
}
