/* Restores declared outputs. It writes only at and under the declared paths: names are single
 * components, and it descends only into what it has just seen to be a real directory. Files are
 * replaced by a rename, so a reader sees the old one or the new one, and other hard links keep
 * their content. A dry pass comes first, so that a result that does not fit changes nothing. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "io.h"
#include "outputs.h"
#include "signals.h"

typedef struct restorer {
    record_reader saved;
    reason *why;
    bool dry;
    int64_t newest_input_ns;
    char path[PATH_MAX];
} restorer;

static bool failed(restorer *state)
{
    return because(state->why, "cannot restore %s: %s", state->path, strerror(errno));
}

static bool has_content(const char *path, const record_item *item)
{
    static char block[IO_BLOCK_BYTES];
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return false;
    size_t matched = 0;
    ssize_t size;
    while ((size = read_some(file, block, sizeof block)) > 0 &&
           (size_t)size <= item->size - matched &&
           !memcmp(block, (const char *)item->data + matched, (size_t)size))
        matched += (size_t)size;
    close(file);
    return size == 0 && matched == item->size;
}

static bool is_right(const char *path, const record_item *item, const struct stat *present)
{
    if (item->kind == ITEM_LINK)
        return output_links_to(path, item->data, item->size);
    return present->st_mode == (S_IFREG | item->number) &&
           (uint64_t)present->st_size == item->size && has_content(path, item);
}

static bool create(const char *path, const record_item *item)
{
    if (item->kind == ITEM_LINK) {
        char target[PATH_MAX] = "";
        memcpy(target, item->data, item->size);
        return symlink(target, path) == 0;
    }
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return false;
    bool written =
        write_all(file, item->data, item->size) == item->size && fchmod(file, item->number) == 0;
    return close(file) == 0 && written;
}

static bool replace(restorer *state, const record_item *item)
{
    char temporary[PATH_MAX + sizeof RESTORING_PREFIX "0123456789abcdef"];
    const char *slash = strrchr(state->path, '/');
    uint64_t unique = 0;
    if (getentropy(&unique, sizeof unique) != 0)
        return failed(state);
    snprintf(temporary, sizeof temporary, "%.*s" RESTORING_PREFIX "%016" PRIx64,
             slash ? (int)(slash + 1 - state->path) : 0, state->path, unique);
    if (create(temporary, item) && rename(temporary, state->path) == 0)
        return true;
    failed(state);
    unlink(temporary);
    return false;
}

static bool check_untouched(restorer *state, const record_item *item, const struct stat *present)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    return (present->st_mode && output_digest(state->path, digest) &&
            !memcmp(digest, item->data, sizeof digest)) ||
           because(state->why, "%s changed", state->path);
}

/* So that make takes it for up to date. */
static bool is_dated(const restorer *state, const struct stat *present)
{
    return present->st_mtim.tv_sec * INT64_C(1000000000) + present->st_mtim.tv_nsec >=
               state->newest_input_ns ||
           utimensat(AT_FDCWD, state->path, NULL, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool restore_entry(restorer *state, const record_item *item, bool parent_exists);

static bool restore_directory(restorer *state, unsigned mode, const struct stat *present)
{
    bool exists = S_ISDIR(present->st_mode);
    if (!exists && !state->dry) {
        struct stat made;
        if (S_ISLNK(present->st_mode))
            unlink(state->path);
        /* Another hit may be restoring it too, or checking its mode. */
        if (mkdir(state->path, mode | S_IRWXU) != 0 &&
            (errno != EEXIST || lstat(state->path, &made) != 0 || !S_ISDIR(made.st_mode)))
            return failed(state);
    }
    size_t size = strlen(state->path);
    record_item child;
    while (record_next(&state->saved, &child) && child.kind != ITEM_END) {
        if (!path_append(state->path, child.name))
            return failed(state);
        if (!restore_entry(state, &child, exists || !state->dry))
            return false;
        state->path[size] = '\0';
    }
    return state->dry || present->st_mode == (S_IFDIR | mode) || chmod(state->path, mode) == 0 ||
           failed(state);
}

static bool restore_entry(restorer *state, const record_item *item, bool parent_exists)
{
    struct stat present = {0};
    if (parent_exists)
        lstat(state->path, &present);
    if (item->kind == ITEM_UNTOUCHED)
        return !state->dry || check_untouched(state, item, &present);
    mode_t wanted = item->kind == ITEM_DIRECTORY ? S_IFDIR : S_IFREG;
    if (present.st_mode && !S_ISLNK(present.st_mode) && (present.st_mode & S_IFMT) != wanted)
        return because(state->why, "cannot restore %s: another kind of file is in its place",
                       state->path);
    if (item->kind == ITEM_DIRECTORY)
        return restore_directory(state, item->number, &present);
    return state->dry || (is_right(state->path, item, &present) && is_dated(state, &present)) ||
           replace(state, item);
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
}

static bool restore_root(restorer *state, const char *declared)
{
    record_item item;
    state->path[0] = '\0';
    if (!path_append(state->path, declared) || !record_next(&state->saved, &item))
        return failed(state);
    if (item.kind == ITEM_THROUGH_LINK) {
        if (!output_links_to(declared, item.data, item.size) || !realpath(declared, state->path))
            return because(state->why, "the symlink %s changed", declared);
        record_next(&state->saved, &item);
    }
    if (!state->dry)
        make_parents(state->path);
    return restore_entry(state, &item, true);
}

static bool restore_all(const text_list *outputs, restorer state)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (!restore_root(&state, outputs->items[i]))
            return false;
    return true;
}

bool outputs_fit(const text_list *outputs, record_reader saved, reason *why)
{
    return restore_all(outputs, (restorer){.saved = saved, .why = why, .dry = true});
}

bool outputs_restore(const text_list *outputs, record_reader saved, int64_t newest_input_ns,
                     reason *why)
{
    if (!outputs->count)
        return true;
    if (!outputs_fit(outputs, saved, why))
        return false;
    signals_hold(); /* so that Ctrl-C leaves no temporary file */
    bool restored = restore_all(
        outputs, (restorer){.saved = saved, .why = why, .newest_input_ns = newest_input_ns});
    signals_release();
    return restored;
}
