#include "facts.h"

#include "files/scan.h"
#include "key/sha256.h"
#include "patterns.h"
#include "system/clock.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <xxhash.h>

void facts_status(const char *path, struct stat *status)
{
    if (lstat(path, status) != 0)
        *status = (struct stat){.st_size = errno == ENOENT || errno == ENOTDIR ? 0 : errno};
}

bool facts_add_number(struct buffer *facts, uint64_t number)
{
    number = htole64(number);
    return buffer_append(facts, &number, sizeof number);
}

static int type_of(DIR *directory, const struct dirent *child)
{
    struct stat status;
    if (child->d_type != DT_UNKNOWN ||
        fstatat(dirfd(directory), child->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return child->d_type;
    return IFTODT(status.st_mode);
}

bool facts_each_name(const char *path, bool (*visit)(void *context, const char *name, int type),
                     void *context)
{
    DIR *directory = opendir(path);
    bool going = directory != NULL;
    while (going) {
        errno = 0;
        const struct dirent *child = readdir(directory);
        going = child || errno == 0;
        if (!child)
            break;
        if (strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0)
            going = visit(context, child->d_name, type_of(directory, child));
    }
    if (directory)
        closedir(directory);
    return going;
}

struct listing {
    const struct item *item;
    const struct viewpoint *view;
    struct buffer *digests;
};

static bool is_left_out(const struct listing *listing, const char *name)
{
    char path[PATH_MAX];
    if (listing->item->flags & ITEM_NO_BYTECODE && strcmp(name, BYTECODE_FOLDER) == 0)
        return true;
    return listing->view->ignored->size &&
           path_join(listing->view->root, listing->item->name, path) &&
           path_step(path, name, strlen(name)) && patterns_match(listing->view->ignored, path);
}

static bool add_name(void *context, const char *name, int type)
{
    const struct listing *listing = context;
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (is_left_out(listing, name))
        return true;
    key_sha256(name, strlen(name), digest);
    digest[SEKALI_DIGEST_SIZE - 1] = (unsigned char)type;
    return buffer_append(listing->digests, digest, sizeof digest);
}

static int compare_digests(const void *left, const void *right)
{
    return memcmp(left, right, SEKALI_DIGEST_SIZE);
}

/* The sorted digests of the names, each ending in its type. */
static bool add_names(const struct item *item, const struct viewpoint *view, struct buffer *facts)
{
    if (!facts_each_name(item->name, add_name, &(struct listing){item, view, facts}))
        return false;
    if (facts->size)
        qsort(facts->data, facts->size / SEKALI_DIGEST_SIZE, SEKALI_DIGEST_SIZE, compare_digests);
    return true;
}

static bool add_listing(const struct item *item, const struct viewpoint *view, struct buffer *facts)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (!add_names(item, view, facts))
        return false;
    key_sha256(facts->data, facts->size, digest);
    facts->size = 0;
    return buffer_append(facts, digest, sizeof digest);
}

static bool add_target(const char *path, struct buffer *facts)
{
    ssize_t size =
        buffer_reserve(facts, PATH_MAX) ? readlink(path, (char *)facts->data, PATH_MAX) : -1;
    facts->size = size < 0 ? 0 : (size_t)size;
    return size >= 0;
}

struct viewpoint facts_viewpoint(void)
{
    return (struct viewpoint){.user = geteuid(), .group = getegid()};
}

/* Our own IDs are left out, since the same user may have others on another host. Being in the
 * file's group counts where that changes what we may do. */
static bool add_owner(const struct stat *status, const struct viewpoint *view, struct buffer *facts)
{
    uint32_t user = status->st_uid == view->user ? UINT32_MAX : status->st_uid;
    uint32_t group = status->st_gid == view->group ? UINT32_MAX : status->st_gid;
    bool group_decides = user != UINT32_MAX && group != UINT32_MAX &&
                         (status->st_mode & S_IRWXG) >> 3 != (status->st_mode & S_IRWXO);
    if (group_decides && group_member(status->st_gid))
        group = ~group;
    return facts_add_number(facts, (uint64_t)user << 32 | group);
}

uint64_t facts_of_xattrs(const char *path)
{
    if (llistxattr(path, NULL, 0) <= 0)
        return 0;
    char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
    if (!names)
        return (uint64_t)clock_ms(CLOCK_BOOTTIME); /* which no later look will match */
    char *value = names + XATTR_LIST_MAX;
    ssize_t size = llistxattr(path, names, XATTR_LIST_MAX);
    uint64_t sum = 0; /* which the order of the names does not change */
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        ssize_t value_size = lgetxattr(path, name, value, XATTR_SIZE_MAX);
        sum += XXH3_64bits_withSeed(value, value_size < 0 ? 0 : (size_t)value_size,
                                    XXH3_64bits(name, strlen(name)));
    }
    free(names);
    return sum;
}

bool facts_of(const struct item *item, const struct stat *status, const struct viewpoint *view,
              struct buffer *facts)
{
    facts->size = 0;
    switch (item->kind) {
    case FOUND_ABSENT:
        return !status->st_mode && (!status->st_size || facts_add_number(facts, status->st_size));
    case FOUND_KIND:
        return facts_add_number(facts, status->st_mode) &&
               (item->flags & ITEM_ANY_OWNER || add_owner(status, view, facts));
    case FOUND_STAT:
        return facts_add_number(facts, status->st_mode) &&
               facts_add_number(facts, status->st_size) &&
               facts_add_number(facts, nanoseconds(status->st_mtim)) &&
               facts_add_number(facts, (uint64_t)status->st_uid << 32 | status->st_gid) &&
               facts_add_number(facts, status->st_nlink);
    case FOUND_CONTENT:
        return S_ISREG(status->st_mode) && facts_add_number(facts, status->st_mode) &&
               facts_add_number(facts, status->st_size) && add_owner(status, view, facts);
    case FOUND_XATTRS:
        return facts_add_number(facts, facts_of_xattrs(item->name));
    case FOUND_EXISTENCE:
        return !status->st_mode || facts_add_number(facts, 1);
    case FOUND_LINK:
        return add_target(item->name, facts);
    case FOUND_LISTING:
        return add_listing(item, view, facts);
    case FOUND_NAMES:
        return add_names(item, view, facts);
    default:
        return false;
    }
}

void facts_of_link(const char *path, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    key_sha256(target, size < 0 ? 0 : (size_t)size, digest);
}

size_t facts_of_variable(const char *value, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    if (value)
        key_sha256(value, strlen(value), digest);
    return value ? SEKALI_DIGEST_SIZE : 0;
}
