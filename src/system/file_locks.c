#include "system/file_locks.h"

#include "system/host.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE_SIZE = 256, WORD_SIZE = 64 };

static bool descriptor_holds(int32_t pid, const char *descriptor, const char *file)
{
    char line[LINE_SIZE + sizeof "/proc/2147483647/fdinfo/"];
    snprintf(line, sizeof line, "/proc/%d/fdinfo/%s", pid, descriptor);
    FILE *details = fopen(line, "re");
    bool holds = false;
    while (details && !holds && fgets(line, sizeof line, details))
        holds = !strncmp(line, "lock:", strlen("lock:")) && strstr(line, file);
    if (details)
        fclose(details);
    return holds;
}

/* By its descriptors, since a lock of flock() belongs to an open file and not to who took it. */
static bool process_holds(int32_t pid, const char *file)
{
    char path[sizeof "/proc/2147483647/fdinfo"];
    snprintf(path, sizeof path, "/proc/%d/fdinfo", pid);
    DIR *descriptors = opendir(path);
    bool holds = false;
    for (const struct dirent *each; descriptors && !holds && (each = readdir(descriptors));)
        holds = each->d_name[0] != '.' && descriptor_holds(pid, each->d_name, file);
    if (descriptors)
        closedir(descriptors);
    return holds;
}

bool file_locks_block(int32_t pid)
{
    char line[LINE_SIZE];
    char waiter[WORD_SIZE];
    char file[WORD_SIZE + 1];
    FILE *locks = fopen("/proc/locks", "re");
    bool blocks = false;
    while (locks && !blocks && fgets(line, sizeof line, locks)) {
        if (sscanf(line, "%*s -> %*s %*s %*s %63s %63s", waiter, file) != 2)
            continue;
        /* The waiter for an OFD lock is not named. */
        int32_t blocked = (int32_t)strtol(waiter, NULL, 10);
        if (blocked > 0 && blocked != pid && !host_descends_from(blocked, pid))
            continue;
        memcpy(file + strlen(file), " ", sizeof " ");
        for (int32_t ours = getpid(); ours > 0 && !blocks; ours = host_process(ours).parent)
            blocks = process_holds(ours, file);
    }
    if (locks)
        fclose(locks);
    return blocks;
}
