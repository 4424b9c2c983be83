#include "system_paths.h"

#include "patterns.h"

#include <fnmatch.h>

bool is_system_path(const char *path)
{
    return strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0 ||
           (strncmp(path, "/dev/", 5) == 0 && !path_within(path, "/dev/shm"));
}

static bool is_listed(const char *const *patterns, const char *path)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

/* docs/run.md has this list. */
bool is_harmless_system_path(const char *path)
{
    /* These lead to ordinary files, or show the whole host. */
    static const char *const exceptions[] = {"/proc/*self/cwd/*",  "/proc/*self/root/*",
                                             "/proc/*self/fd/*/*", "/dev/fd/*/*",
                                             "/proc/*self/net",    NULL};
    static const char *const harmless[] = {"/dev/null",
                                           "/dev/zero",
                                           "/dev/full",
                                           "/dev/random",
                                           "/dev/urandom",
                                           "/dev/stdin",
                                           "/dev/stdout",
                                           "/dev/stderr",
                                           "/dev/fd",
                                           "/dev/ptmx",
                                           "/dev/log",
                                           "/proc/self",
                                           "/proc/thread-self",
                                           "/proc/cpuinfo",
                                           "/proc/meminfo",
                                           "/proc/stat",
                                           "/proc/filesystems",
                                           "/proc/mounts",
                                           "/proc/cgroups",
                                           "/proc/version*",
                                           "/proc/sys/vm",
                                           "/proc/sys/crypto",
                                           "/proc/sys/kernel/ngroups_max",
                                           "/proc/sys/kernel/osrelease",
                                           "/proc/sys/kernel/cap_last_cap",
                                           "/proc/sys/kernel/pid_max",
                                           "/proc/sys/kernel/threads-max",
                                           "/proc/sys/kernel/random/boot_id",
                                           "/proc/sys/kernel/yama",
                                           "/proc/sys/net/core/somaxconn",
                                           "/sys/devices/system/cpu",
                                           "/sys/devices/system/node",
                                           "/sys/fs/cgroup",
                                           "/sys/fs/selinux",
                                           "/sys/kernel/mm",
                                           NULL};
    return is_listed(harmless, path) && !is_listed(exceptions, path);
}
