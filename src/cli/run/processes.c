#include "processes.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "compat.h"

enum {
    PROC_PATH_SIZE = 64,
    STATUS_HEAD_BYTES = 512,
    STATUS_BYTES = 32 << 10, /* a long list of groups comes before the signals */
    FIRST_READ_BYTES = 256,  /* holds most paths */
    SMALLEST_PAGE_BYTES = 4096
};

/* Empty if the thread is gone. */
static const char *status_of(pid_t thread, char *text, size_t room)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/status", thread);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? 0 : read(file, text, room - 1);
    if (file >= 0)
        close(file);
    text[MAX(size, 0)] = '\0';
    return text;
}

static uint64_t number_after(const char *text, const char *label, int base)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

lineage process_lineage(pid_t thread)
{
    char text[STATUS_HEAD_BYTES];
    bool is_zombie = strstr(status_of(thread, text, sizeof text), "\nState:\tZ");
    return (lineage){is_zombie ? 0 : (pid_t)number_after(text, "\nTgid:", 10),
                     (pid_t)number_after(text, "\nPPid:", 10)};
}

pid_t process_tracer(pid_t thread)
{
    char text[STATUS_HEAD_BYTES];
    return (pid_t)number_after(status_of(thread, text, sizeof text), "\nTracerPid:", 10);
}

mode_t process_umask(pid_t thread)
{
    char text[STATUS_HEAD_BYTES];
    return (mode_t)number_after(status_of(thread, text, sizeof text), "\nUmask:", 8);
}

uint64_t process_caught_signals(pid_t thread)
{
    char text[STATUS_BYTES];
    return number_after(status_of(thread, text, sizeof text), "\nSigCgt:", 16);
}

disposition process_disposition(pid_t thread, int number)
{
    char text[STATUS_BYTES];
    if (number_after(status_of(thread, text, sizeof text), "\nSigCgt:", 16) >> (number - 1) & 1)
        return SIGNAL_CAUGHT;
    return number_after(text, "\nSigIgn:", 16) >> (number - 1) & 1 ? SIGNAL_IGNORED
                                                                   : SIGNAL_DEFAULT;
}

bool process_descends_from(pid_t thread, pid_t ancestor)
{
    while (thread > 0 && thread != ancestor) {
        lineage line = process_lineage(thread);
        thread = line.process == ancestor ? ancestor : line.parent;
    }
    return thread == ancestor;
}

bool process_any_number(const char *directory, bool (*visit)(void *context, int number),
                        void *context)
{
    DIR *entries = opendir(directory);
    bool found = false;
    if (!entries)
        return false;
    for (struct dirent *entry; !found && (entry = readdir(entries));)
        found = isdigit((unsigned char)entry->d_name[0]) &&
                visit(context, (int)strtol(entry->d_name, NULL, 10));
    closedir(entries);
    return found;
}

bool process_link(pid_t thread, const char *entry, char target[PATH_MAX])
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/%s", thread, entry);
    ssize_t size = readlink(path, target, PATH_MAX - 1);
    target[MAX(size, 0)] = '\0';
    return size >= 0;
}

bool process_descriptor(pid_t thread, int descriptor, char target[PATH_MAX])
{
    char entry[sizeof "fd/-2147483648"];
    snprintf(entry, sizeof entry, "fd/%d", descriptor);
    return process_link(thread, entry, target);
}

bool process_stat_descriptor(pid_t thread, int descriptor, struct stat *file)
{
    char path[PROC_PATH_SIZE];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, descriptor);
    return stat(path, file) == 0;
}

int process_copy_descriptor(pid_t thread, int descriptor)
{
    int process = (int)syscall(SYS_pidfd_open, process_lineage(thread).process, 0);
    if (process < 0)
        return -1;
    int copy = (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    close(process);
    return copy;
}

void process_try_inspection_calls(void)
{
    const int was_dumpable = prctl(PR_GET_DUMPABLE);
    prctl(PR_SET_DUMPABLE, 0); /* so that being killed leaves no core file */
    ptrace(PTRACE_CONT, 0, NULL, NULL);
    process_vm_readv(0, NULL, 0, NULL, 0, 0);
    syscall(SYS_pidfd_open, 0, 0);
    syscall(SYS_pidfd_getfd, -1, -1, 0);
    syscall(SYS_seccomp, -1, 0, NULL);
    prctl(PR_SET_DUMPABLE, was_dumpable);
}

bool process_runs(pid_t thread, const char *prefix)
{
    char path[PATH_MAX];
    return process_link(thread, "exe", path) && !strncmp(basename(path), prefix, strlen(prefix));
}

static bool any_argument(pid_t thread, bool (*matches)(const char *word, const char *text),
                         const char *text)
{
    char path[PROC_PATH_SIZE], *word = NULL;
    size_t room = 0;
    bool found = false;
    snprintf(path, sizeof path, "/proc/%d/cmdline", thread);
    FILE *words = fopen(path, "re");
    while (words && !found && getdelim(&word, &room, '\0', words) > 0)
        found = matches(word, text);
    if (words)
        fclose(words);
    free(word);
    return found;
}

static bool contains(const char *word, const char *text)
{
    return strstr(word, text);
}

bool process_mentions(pid_t thread, const char *text)
{
    return any_argument(thread, contains, text);
}

static bool is_option(const char *word, const char *letters)
{
    if (word[0] != '-')
        return false;
    return word[1] == '-' ? word[2] && strchr(letters, word[2]) : strpbrk(word, letters) != NULL;
}

bool process_has_option(pid_t thread, const char *letters)
{
    return any_argument(thread, is_option, letters);
}

bool process_read(pid_t thread, uint64_t address, void *data, size_t size)
{
    struct iovec ours = {data, size}, theirs = {(void *)(uintptr_t)address, size};
    errno = EFAULT;
    return process_vm_readv(thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

/* No piece crosses a page, since the next page may not be mapped. */
bool process_read_path(pid_t thread, uint64_t address, char path[PATH_MAX])
{
    for (size_t done = 0, size; done < PATH_MAX; done += size) {
        size = MIN(done ? PATH_MAX - done : FIRST_READ_BYTES,
                   SMALLEST_PAGE_BYTES - (address + done) % SMALLEST_PAGE_BYTES);
        if (!process_read(thread, address + done, path + done, size))
            return false;
        if (memchr(path + done, '\0', size))
            return true;
    }
    errno = ENAMETOOLONG;
    return false;
}
