#include "store/location.h"

#include "system/host.h"
#include "system/numbers.h"

#include <errno.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { WRITABLE_BY_OTHERS = S_IWGRP | S_IWOTH, DEEPEST_SYMLINK = 8 };

__attribute__((format(printf, 3, 4))) static sekali_result
refuse(sekali_result result, char why[SEKALI_TEXT_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why, SEKALI_TEXT_SIZE, format, arguments);
    va_end(arguments);
    return result;
}

sekali_result result_of_errno(int error)
{
    if (error == ENOSPC || error == EDQUOT)
        return SEKALI_NO_ROOM;
    return error == ENOMEM ? SEKALI_NO_MEMORY : SEKALI_UNUSABLE;
}

sekali_result location_failure(const char *action, char why[SEKALI_TEXT_SIZE])
{
    return refuse(result_of_errno(errno), why, "cannot %s: %m", action);
}

static const char *setting(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static void users_directory(char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, NAMED_STORES "/" USER_DIRECTORY_PREFIX "%u", geteuid());
}

static sekali_result choose_path(struct location *location, const char *store, char *why)
{
    char directory[PATH_MAX] = "";
    location->named = !strchr(store, '/');
    if (location->named)
        users_directory(directory);
    else if (store[0] != '/' && !getcwd(directory, sizeof directory))
        return location_failure("find the working directory", why);

    int length = snprintf(location->path, sizeof location->path, "%s%s%s", directory,
                          store[0] == '/' ? "" : "/", store);
    if (length >= (int)sizeof location->path)
        return refuse(SEKALI_INVALID, why, "the path is too long");
    while (length > 1 && location->path[length - 1] == '/')
        location->path[--length] = '\0';
    if (!strcmp(store, "") || !strcmp(store, ".") || !strcmp(store, ".."))
        return refuse(SEKALI_INVALID, why, "\"%s\" is not a store's name; a path needs a /", store);
    return SEKALI_OK;
}

sekali_result location_choose(struct location *location, const char *store,
                              const sekali_options *options, char why[SEKALI_TEXT_SIZE])
{
    store = store ? store : setting("SEKALI_STORE");
    sekali_result result = choose_path(location, store ? store : "default", why);
    if (result != SEKALI_OK)
        return result;

    location->may_create = !(options->flags & SEKALI_OPEN_EXISTING);
    location->max_size = options->max_size;
    const char *size = options->max_size ? NULL : setting("SEKALI_MAX_SIZE");
    if (!location->may_create || (!size && !options->max_size))
        return SEKALI_OK;
    if (size && sekali_parse_size(size, &location->max_size) != SEKALI_OK)
        return refuse(SEKALI_INVALID, why, "SEKALI_MAX_SIZE is \"%s\", not a size like 512M", size);
    if (location->max_size < SEKALI_SMALLEST_STORE || location->max_size > SEKALI_LARGEST_STORE)
        return refuse(SEKALI_INVALID, why, "%s must be between 4 MiB and 64 GiB",
                      size ? "SEKALI_MAX_SIZE" : "the size limit");
    return SEKALI_OK;
}

/* Whether it is the directory of this user's named stores, or one of those. */
static bool is_named_by_user(const char *path)
{
    char parent[PATH_MAX];
    users_directory(parent);
    size_t length = strlen(parent);
    return !strncmp(path, parent, length) &&
           (!path[length] || (path[length] == '/' && !strchr(path + length + 1, '/')));
}

/* Mending the permissions would bring back values whose removal has failed meanwhile. A directory
 * that the user chose may hold other files, so no command is given for it. */
sekali_result location_distrust(const char *directory, const char *cause, bool needs_root,
                                char why[SEKALI_TEXT_SIZE])
{
    char word[LOCATION_WORD_SIZE];
    if (!is_named_by_user(directory))
        return refuse(SEKALI_UNTRUSTED, why, "%s; give the store a new directory of its own",
                      cause);
    return refuse(SEKALI_UNTRUSTED, why, "%s; to start an empty store, run%s: rm -r %s", cause,
                  needs_root ? " as root" : "", sekali_format_word(directory, word, sizeof word));
}

static sekali_result refuse_owner(const char *path, const struct stat *status, char *why)
{
    char cause[SEKALI_TEXT_SIZE];
    snprintf(cause, sizeof cause, "%.200s belongs to another user (%u)",
             is_named_by_user(path) ? "it" : path, status->st_uid);
    return location_distrust(path, cause, true, why);
}

static sekali_result check_private(const char *path, const struct stat *status, char *why)
{
    if (!S_ISDIR(status->st_mode))
        return refuse(SEKALI_UNUSABLE, why, "%s is not a directory", path);
    if (status->st_uid != geteuid())
        return refuse_owner(path, status, why);
    if (status->st_mode & WRITABLE_BY_OTHERS)
        return location_distrust(path, "it is writable by others", false, why);
    return SEKALI_OK;
}

static sekali_result walk(const char *path, bool create, int links, struct stat *end, char *why);

static sekali_result follow(const char *link, int links, struct stat *end, char *why)
{
    char target[PATH_MAX];
    char path[2 * PATH_MAX];
    ssize_t size = readlink(link, target, sizeof target - 1);
    if (size < 0)
        return location_failure("follow a symlink", why);
    if (links >= DEEPEST_SYMLINK)
        return refuse(SEKALI_UNUSABLE, why, "%s is in a loop of symlinks", link);
    target[size] = '\0';
    int parent_length = target[0] == '/' ? 0 : (int)(strrchr(link, '/') + 1 - link);
    snprintf(path, sizeof path, "%.*s%s", parent_length, link, target);
    return walk(path, false, links + 1, end, why);
}

/* `status` is the parent's on entry and this step's on return. Anyone can plant a name in a
 * directory like /dev/shm, so there it must be no symlink and no stranger's. */
static sekali_result step(const char *path, bool create, int links, struct stat *status, char *why)
{
    bool exposed = status->st_mode & S_IWOTH;
    if (lstat(path, status) != 0) {
        if (errno != ENOENT)
            return location_failure("reach the directory", why);
        if (!create)
            return refuse(SEKALI_NO_STORE, why, "it does not exist");
        if ((mkdir(path, S_IRWXU) != 0 && errno != EEXIST) || lstat(path, status) != 0)
            return location_failure("make the directory", why);
    }
    if (exposed && S_ISLNK(status->st_mode))
        return refuse(SEKALI_UNTRUSTED, why, "%s is a symlink that anyone could plant", path);
    if (exposed && status->st_uid != 0 && status->st_uid != geteuid())
        return refuse_owner(path, status, why);
    return S_ISLNK(status->st_mode) ? follow(path, links, status, why) : SEKALI_OK;
}

static sekali_result walk(const char *path, bool create, int links, struct stat *end, char *why)
{
    char prefix[PATH_MAX];
    *end = (struct stat){0};
    for (const char *next = path; *next;) {
        next = strchrnul(next + 1, '/');
        snprintf(prefix, sizeof prefix, "%.*s", (int)(next - path), path);
        sekali_result result = step(prefix, create, links, end, why);
        if (result != SEKALI_OK)
            return result;
    }
    return SEKALI_OK;
}

/* A named store is judged alike when it is given by its path, as USER:NAME does. */
static sekali_result check_users_directory(const struct location *location, char *why)
{
    char parent[PATH_MAX];
    struct stat status;
    users_directory(parent);
    size_t length = strlen(parent);
    bool is_inside = !strncmp(location->path, parent, length) && location->path[length] == '/';
    return is_inside && lstat(parent, &status) == 0 && !S_ISLNK(status.st_mode)
               ? check_private(parent, &status, why)
               : SEKALI_OK;
}

/* Their mappings and locks are not shared between hosts, or not known to be. */
static bool is_remote(uint32_t type)
{
    static const uint32_t remote[] = {
        NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, AFS_SUPER_MAGIC, AFS_FS_MAGIC, CODA_SUPER_MAGIC,
        V9FS_MAGIC, OCFS2_SUPER_MAGIC,
        /* <linux/magic.h> lacks the rest, or did in Linux 5.14. */
        0xFF534D42, /* CIFS */
        0xFE534D42, /* SMB2 */
        0x00C36400, /* Ceph */
        0x65735546, /* FUSE */
        0x0BD00BD0, /* Lustre */
        0x01161970, /* GFS2 */
        0x47504653, /* GPFS */
    };
    for (size_t i = 0; i < sizeof remote / sizeof *remote; i++) {
        if (type == remote[i])
            return true;
    }
    return false;
}

sekali_result location_prepare(const struct location *location, bool *on_disk,
                               char why[SEKALI_TEXT_SIZE])
{
    struct stat status;
    struct statfs filesystem;
    sekali_result result = check_users_directory(location, why);
    if (result == SEKALI_OK)
        result = walk(location->path, location->may_create, 0, &status, why);
    if (result != SEKALI_OK)
        return result;
    if (statfs(location->path, &filesystem) != 0)
        return location_failure("examine the filesystem", why);
    if (is_remote((uint32_t)filesystem.f_type))
        return refuse(SEKALI_UNUSABLE, why, "it is on a network or FUSE filesystem");
    *on_disk = filesystem.f_type != TMPFS_MAGIC;
    return check_private(location->path, &status, why);
}

uint64_t location_size_limit(const struct location *location)
{
    if (location->max_size)
        return location->max_size;
    uint64_t limit = UINT64_C(1) << 30;
    struct statfs filesystem;
    if (statfs(location->path, &filesystem) == 0 && filesystem.f_blocks > 0) {
        uint64_t quarter = filesystem.f_blocks * (uint64_t)filesystem.f_bsize / 4;
        limit = quarter < limit ? quarter : limit;
    }
    uint64_t eighth = host_memory_limit() / 8;
    limit = eighth < limit ? eighth : limit;
    return limit < SEKALI_SMALLEST_STORE ? SEKALI_SMALLEST_STORE : limit;
}

uint64_t location_largest_size(const struct location *location, uint64_t size)
{
    enum { OTHERS_DIVISOR = 8, MOST_FOR_OTHERS = 64 << 20 };
    struct statfs filesystem;
    if (statfs(location->path, &filesystem) != 0 || filesystem.f_blocks == 0)
        return size + SEKALI_LARGEST_STORE;
    uint64_t possible = size + filesystem.f_bavail * (uint64_t)filesystem.f_bsize;
    return max_u64(size, possible - min_u64(possible / OTHERS_DIVISOR, MOST_FOR_OTHERS));
}
