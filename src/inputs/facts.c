#include "facts.h"

#include "files/scan.h"
#include "key/sha256.h"
#include "patterns.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void facts_status(const char *path, struct stat *status)
{
    if (lstat(path, status) != 0)
        *status = (struct stat){.st_size = errno == ENOENT || errno == ENOTDIR ? 0 : errno};
}

static bool add_number(struct buffer *facts, uint64_t number)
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
    const struct listing_filter *filter;
    struct buffer *digests;
};

static bool is_left_out(const struct listing *listing, const char *name)
{
    char path[PATH_MAX];
    if (listing->item->flags & ITEM_NO_BYTECODE && strcmp(name, BYTECODE_FOLDER) == 0)
        return true;
    return listing->filter->ignored->size &&
           path_join(listing->filter->root, listing->item->name, path) &&
           path_step(path, name, strlen(name)) && patterns_match(listing->filter->ignored, path);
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
static bool add_names(const struct item *item, const struct listing_filter *filter,
                      struct buffer *facts)
{
    if (!facts_each_name(item->name, add_name, &(struct listing){item, filter, facts}))
        return false;
    if (facts->size)
        qsort(facts->data, facts->size / SEKALI_DIGEST_SIZE, SEKALI_DIGEST_SIZE, compare_digests);
    return true;
}

static bool add_listing(const struct item *item, const struct listing_filter *filter,
                        struct buffer *facts)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (!add_names(item, filter, facts))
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

bool facts_of(const struct item *item, const struct stat *status,
              const struct listing_filter *filter, struct buffer *facts)
{
    facts->size = 0;
    switch (item->kind) {
    case FOUND_ABSENT:
        return !status->st_mode && (!status->st_size || add_number(facts, status->st_size));
    case FOUND_KIND:
        return add_number(facts, status->st_mode);
    case FOUND_STAT:
        return add_number(facts, status->st_mode) && add_number(facts, status->st_size) &&
               add_number(facts, nanoseconds(status->st_mtim)) &&
               add_number(facts, (uint64_t)status->st_uid << 32 | status->st_gid) &&
               (!(item->flags & ITEM_TIMES) || add_number(facts, status->st_nlink));
    case FOUND_CONTENT:
        return S_ISREG(status->st_mode) && add_number(facts, status->st_mode) &&
               add_number(facts, status->st_size);
    case FOUND_LINK:
        return add_target(item->name, facts);
    case FOUND_LISTING:
        return add_listing(item, filter, facts);
    case FOUND_NAMES:
        return add_names(item, filter, facts);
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
