/* Saves declared outputs. A directory may also hold files that the command did not touch. They may
 * be the user's, or its inputs, or products that it found up to date. So only their digests are
 * saved, and the result holds for as long as they stay the same. */
#include "outputs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "io.h"

struct output_root {
    struct stat itself, target; /* zeroed where there is none */
};

typedef struct saver {
    record_writer *writer;
    reason *why;
    const struct timespec *since; /* NULL if the whole output is new */
    bool touched;
    char path[PATH_MAX];
} saver;

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

static void cut_trailing_slashes(char *path)
{
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
}

/* Of two spellings of one path, the first stays. */
static bool is_covered(char *const *resolved, size_t count, size_t index)
{
    for (size_t i = 0; i < count && resolved[index]; i++)
        if (resolved[i] && path_is_within(resolved[index], resolved[i]) &&
            (i < index || strcmp(resolved[index], resolved[i]) != 0))
            return true;
    return false;
}

void outputs_normalize(text_list *outputs)
{
    size_t count = outputs->count;
    for (size_t i = 0; i < count; i++)
        cut_trailing_slashes((char *)outputs->items[i]);
    if (count < 2)
        return;
    qsort(outputs->items, count, sizeof *outputs->items, compare_texts);
    char path[PATH_MAX], **resolved = calloc(count, sizeof *resolved);
    if (!resolved)
        return;
    for (size_t i = 0; i < count; i++)
        resolved[i] = path_resolve(outputs->items[i], path) ? strdup(path) : NULL;
    outputs->count = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_covered(resolved, count, i))
            outputs->items[outputs->count++] = outputs->items[i];
    for (size_t i = 0; i < count; i++)
        free(resolved[i]);
    free(resolved);
}

outputs_before outputs_note(const text_list *outputs)
{
    outputs_before before = {.roots = calloc(outputs->count + 1, sizeof *before.roots)};
    bool any_exists = false;
    for (size_t i = 0; before.roots && i < outputs->count; i++) {
        any_exists |= lstat(outputs->items[i], &before.roots[i].itself) == 0;
        stat(outputs->items[i], &before.roots[i].target);
    }
    clock_gettime(CLOCK_REALTIME, &before.moment);
    if (any_exists)
        let_timestamps_pass(before.moment);
    return before;
}

bool output_digest(const char *path, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    sekali_key *key = sekali_key_new("output");
    if (size >= 0)
        sekali_key_bytes(key, "link", target, (size_t)size);
    else
        sekali_key_file(key, "file", path);
    sekali_result result = sekali_key_digest(key, digest);
    sekali_key_free(key);
    return result == SEKALI_OK;
}

bool output_links_to(const char *path, const void *target, size_t size)
{
    char actual[PATH_MAX];
    ssize_t actual_size = readlink(path, actual, sizeof actual);
    return actual_size >= 0 && (size_t)actual_size == size && !memcmp(actual, target, size);
}

static bool unreadable(saver *state)
{
    return because(state->why, "cannot read the output %s: %s", state->path, strerror(errno));
}

static bool save_file(saver *state, record_item item, const struct stat *before)
{
    static char block[IO_BLOCK_BYTES];
    int file = open(state->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return unreadable(state);
    if ((uint64_t)before->st_size > state->writer->limit)
        record_discard(state->writer, SEKALI_TOO_LARGE);
    item.kind = ITEM_FILE;
    record_add(state->writer, item);
    ssize_t size = 0;
    while (!state->writer->trouble && (size = read_some(file, block, sizeof block)) > 0)
        record_extend(state->writer, block, (size_t)size);
    struct stat after;
    bool saved = size >= 0 && fstat(file, &after) == 0;
    if (!saved)
        unreadable(state);
    else if (!same_stamp(before, &after))
        saved = because(state->why, "the output %s is still being written", state->path);
    close(file);
    return saved;
}

static bool save_link(saver *state, item_kind kind, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlink(state->path, target, sizeof target);
    if (size < 0)
        return unreadable(state);
    record_add(state->writer, (record_item){kind, 0, name, target, (size_t)size});
    return true;
}

static bool save_untouched(saver *state, const char *name)
{
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (!output_digest(state->path, digest))
        return because(state->why, "cannot read %s, in an output", state->path);
    record_add(state->writer, (record_item){ITEM_UNTOUCHED, 0, name, digest, sizeof digest});
    return true;
}

static bool save_entry(saver *state, const char *name, const struct stat *entry, int depth);

static bool save_child(saver *state, const char *name, int depth)
{
    size_t parent_size = strlen(state->path);
    struct stat entry;
    if (depth > RECORD_MAX_DEPTH)
        return because(state->why, "an output is over %d directories deep", RECORD_MAX_DEPTH);
    if (!path_append(state->path, name) || lstat(state->path, &entry) != 0)
        return unreadable(state);
    bool saved = save_entry(state, name, &entry, depth);
    state->path[parent_size] = '\0';
    return saved;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static bool save_directory(saver *state, record_item item, int depth)
{
    struct dirent **children;
    int count = scandir(state->path, &children, is_child, alphasort);
    if (count < 0)
        return unreadable(state);
    item.kind = ITEM_DIRECTORY;
    record_add(state->writer, item);
    bool saved = true;
    for (int i = 0; i < count; i++) {
        if (saved && !state->writer->trouble)
            saved = save_child(state, children[i]->d_name, depth + 1);
        free(children[i]);
    }
    free(children);
    record_add(state->writer, (record_item){.kind = ITEM_END});
    return saved;
}

static bool save_entry(saver *state, const char *name, const struct stat *entry, int depth)
{
    record_item item = {.number = entry->st_mode & ALLPERMS, .name = name};
    bool touched = !state->since || is_later(entry->st_ctim, *state->since);
    state->touched |= touched;
    if (S_ISDIR(entry->st_mode))
        return save_directory(state, item, depth);
    if (!S_ISREG(entry->st_mode) && !S_ISLNK(entry->st_mode))
        return because(state->why, "the output %s is not a file, directory or symlink",
                       state->path);
    if (!touched)
        return !depth || save_untouched(state, name);
    return S_ISLNK(entry->st_mode) ? save_link(state, ITEM_LINK, name)
                                   : save_file(state, item, entry);
}

static bool save_root(saver *state, const struct output_root *before)
{
    struct output_root now;
    if (lstat(state->path, &now.itself) == 0 && stat(state->path, &now.target) == 0) {
        /* Restoring such a link would let the next restore write wherever it points. */
        if (S_ISLNK(now.itself.st_mode) && !same_stamp(&before->itself, &now.itself))
            return because(state->why, "the command made the output %s a symlink", state->path);
        if (S_ISLNK(now.itself.st_mode) && !save_link(state, ITEM_THROUGH_LINK, NULL))
            return false;
        /* A file server's clock may differ from ours, so rely on it only where we must. */
        if (S_ISDIR(now.target.st_mode) ? !same_inode(&before->target, &now.target)
                                        : !same_stamp(&before->target, &now.target))
            state->since = NULL;
        if (!save_entry(state, NULL, &now.target, 0))
            return false;
    }
    return state->touched || state->writer->trouble ||
           because(state->why, "the command did not produce the output %s", state->path);
}

bool outputs_save(const text_list *outputs, const outputs_before *before, record_writer *writer,
                  reason *why)
{
    if (!before->roots)
        record_discard(writer, SEKALI_NO_MEMORY);
    for (size_t i = 0; before->roots && i < outputs->count && !writer->trouble; i++) {
        saver state = {.writer = writer, .why = why, .since = &before->moment};
        if (!path_append(state.path, outputs->items[i]))
            return unreadable(&state);
        if (!save_root(&state, &before->roots[i]))
            return false;
    }
    return true;
}
