/* The walk is breadth first, with the list of entries as its queue: it holds one descriptor and a
 * fixed amount of stack at any depth. Symlinks are followed. Only directories are opened. */
#include "files/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>
#include <xxhash.h>

/* Bounds the memory of a walk, which symlinks can make exponential in the size of a tree. */
#define MAX_ENTRIES UINT32_C(5000000)
#define NO_PARENT UINT32_MAX
#define NULL_DEVICE makedev(1, 3)

enum {
    SHOWN_PATH_BYTES = 380 /* leaves room for the cause in a message */
};

int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct stat_hash stamp_of(const struct stat *status)
{
    const uint64_t facts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                              (uint64_t)nanoseconds(status->st_mtim),
                              (uint64_t)nanoseconds(status->st_ctim)};
    XXH128_hash_t hash = XXH3_128bits(facts, sizeof facts);
    return (struct stat_hash){hash.low64, hash.high64};
}

static bool fail_because(const struct scan *scan, const char *path, const char *cause)
{
    return key_fail(scan->error, SEKALI_INPUT_UNREADABLE, "cannot read %.*s: %s", SHOWN_PATH_BYTES,
                    path, cause);
}

bool scan_fail(const struct scan *scan, const char *path, int number)
{
    char text[100];
    if (number == ENOMEM)
        return key_fail_memory(scan->error);
    return fail_because(scan, path, strerror_r(number, text, sizeof text));
}

static const char *directory_path(const struct scan *scan, const struct scan_entry *entry)
{
    const char *path = scan_text(scan, entry->path);
    return *path ? path : ".";
}

static bool fail_too_large(const struct scan *scan, uint64_t bound, const char *what)
{
    return key_fail(scan->error, SEKALI_INPUT_TOO_LARGE, "%.*s holds more than %" PRIu64 " %s",
                    SHOWN_PATH_BYTES, directory_path(scan, entries_of(scan)), bound, what);
}

/* Appends `first` and `second` as one string, with a slash between them if they need one.
 * The caller reserves the room, since `first` may lie in the text. */
static uint32_t add_text(struct scan *scan, const char *first, const char *second)
{
    uint32_t offset = (uint32_t)scan->text.size;
    char *start = (char *)scan->text.data + offset;
    char *end = mempcpy(start, first, strlen(first));
    if (end > start && end[-1] != '/' && *second)
        *end++ = '/';
    scan->text.size += (size_t)(stpcpy(end, second) + 1 - start);
    return offset;
}

static bool reserve_text(struct scan *scan, size_t size)
{
    if (size > UINT32_MAX - scan->text.size)
        return key_fail(scan->error, SEKALI_INPUT_TOO_LARGE, "a field's paths pass 4 GiB");
    return buffer_reserve(&scan->text, size) || key_fail_memory(scan->error);
}

static bool note_link(struct scan *scan, struct scan_entry *entry, int directory, const char *name)
{
    if (!reserve_text(scan, PATH_MAX + 1))
        return false;
    char *target = (char *)scan->text.data + scan->text.size;
    ssize_t size = readlinkat(directory, name, target, PATH_MAX);
    if (size < 0)
        return scan_fail(scan, scan_text(scan, entry->path), errno);
    target[size] = '\0';
    entry->link = (uint32_t)scan->text.size;
    scan->text.size += (size_t)size + 1;
    return true;
}

static bool classify(const struct scan *scan, struct scan_entry *entry, const struct stat *status)
{
    mode_t mode = status->st_mode;
    if (S_ISCHR(mode) && status->st_rdev == NULL_DEVICE) {
        entry->kind = ENTRY_NULL_DEVICE;
    } else if (S_ISDIR(mode) || (S_ISREG(mode) && entry->listed)) {
        entry->kind = S_ISDIR(mode)    ? ENTRY_DIRECTORY
                      : mode & S_IXUSR ? ENTRY_EXECUTABLE
                                       : ENTRY_FILE;
        entry->id = file_id_of(status);
        entry->size = S_ISDIR(mode) ? 0 : (uint64_t)status->st_size;
        entry->changed_ns = nanoseconds(status->st_ctim);
        entry->stamp = stamp_of(status);
    } else if (entry->listed) {
        return fail_because(scan, scan_text(scan, entry->path),
                            S_ISFIFO(mode)   ? "it is a pipe"
                            : S_ISSOCK(mode) ? "it is a socket"
                                             : "it is a device");
    }
    return true;
}

/* Fills in an entry that has its path and state. Only a root's `name` may lie in the scan's text,
 * which a link can move. */
static bool inspect(struct scan *scan, struct scan_entry *entry, int directory, const char *name)
{
    entry->kind = ENTRY_MISSING;
    entry->listed = entry->state == PATTERN_MATCHED;
    struct stat status;
    int failed = fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW);
    if (!failed && S_ISLNK(status.st_mode)) {
        entry->link_stamp = stamp_of(&status).low;
        /* A root's link is part of its path, which is not in the key. */
        if (entry->parent != NO_PARENT && !note_link(scan, entry, directory, name))
            return false;
        failed = fstatat(directory, name, &status, 0);
    }
    if (!failed)
        return classify(scan, entry, &status);
    return errno == ENOENT || errno == ENOTDIR ||
           scan_fail(scan, scan_text(scan, entry->path), errno);
}

static bool count_against_bounds(struct scan *scan, const struct scan_entry *entry)
{
    const struct input *input = scan->input;
    if (entry->kind == ENTRY_DIRECTORY && ++scan->directories > input->max_files)
        return fail_too_large(scan, input->max_files, "directories");
    if (entry->kind != ENTRY_DIRECTORY && ++scan->files > input->max_files)
        return fail_too_large(scan, input->max_files, "files");
    if (entry->size > input->max_bytes - scan->bytes && input->max_bytes != UINT64_MAX)
        return fail_too_large(scan, input->max_bytes, "bytes");
    scan->bytes += entry->size;
    return entry_count(scan) <= MAX_ENTRIES || fail_too_large(scan, MAX_ENTRIES, "entries");
}

static bool add_entry(struct scan *scan, struct scan_entry entry, int directory, const char *name)
{
    if (!inspect(scan, &entry, directory, name))
        return false;
    bool counts = entry.listed && (entry.kind != ENTRY_MISSING || entry.link);
    if (!counts && entry.kind != ENTRY_DIRECTORY) {
        scan->text.size = entry.path;
        return true;
    }
    if (!buffer_append(&scan->entries, &entry, sizeof entry))
        return key_fail_memory(scan->error);
    return entry.parent == NO_PARENT || count_against_bounds(scan, &entry);
}

static bool add_child(struct scan *scan, const struct pattern *pattern, uint32_t parent,
                      int directory, const struct dirent *child)
{
    struct scan_entry *above = &entries_of(scan)[parent];
    const char *name = child->d_name;
    /* Importing it makes Python write bytecode beside it, which is no change of the input. */
    above->holds_excluded |= has_suffix(name, ".py");
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, BYTECODE_FOLDER) == 0 ||
        (above->holds_excluded && exclusions_have(scan->exclusions, above->id, name)))
        return true;
    pattern_state state = above->state;
    if (state != PATTERN_MATCHED)
        state = pattern_step(pattern, state, name);
    if (state == 0 || (state != PATTERN_MATCHED && child->d_type == DT_REG))
        return true;
    if (!reserve_text(scan, strlen(scan_text(scan, above->path)) + strlen(name) + 2))
        return false;
    uint32_t path = add_text(scan, scan_text(scan, above->path), name);
    return add_entry(scan, (struct scan_entry){.path = path, .parent = parent, .state = state},
                     directory, name);
}

static int compare_paths(const void *left, const void *right, void *text)
{
    const struct scan_entry *a = left, *b = right;
    return strcmp((const char *)text + a->path, (const char *)text + b->path);
}

/* A directory inside itself is endless only if the pattern has come no further meanwhile. */
static bool is_loop(const struct scan *scan, const struct scan_entry *entry)
{
    for (uint32_t at = entry->parent; at != NO_PARENT; at = entries_of(scan)[at].parent) {
        const struct scan_entry *above = &entries_of(scan)[at];
        if (memcmp(&above->id, &entry->id, sizeof entry->id) == 0 && above->state == entry->state)
            return true;
    }
    return false;
}

static DIR *open_directory(int base, const char *path)
{
    int descriptor = openat(base, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (descriptor >= 0 && !directory) {
        close(descriptor);
        errno = ENOMEM;
    }
    return directory;
}

static bool add_children(struct scan *scan, const struct pattern *pattern, uint32_t parent)
{
    struct scan_entry *entry = &entries_of(scan)[parent];
    if (is_loop(scan, entry))
        return fail_because(scan, directory_path(scan, entry), "it is a symlink loop");
    if (!exclusions_locate(scan->exclusions))
        return key_fail_memory(scan->error);
    entry->holds_excluded = exclusions_under(scan->exclusions, entry->id);
    DIR *directory = open_directory(scan->base, directory_path(scan, entry));
    if (!directory)
        return scan_fail(scan, directory_path(scan, entry), errno);

    size_t first = entry_count(scan);
    bool added = true;
    while (added) {
        errno = 0;
        const struct dirent *child = readdir(directory);
        if (!child)
            break;
        added = add_child(scan, pattern, parent, dirfd(directory), child);
    }
    if (added && errno != 0)
        added = scan_fail(scan, directory_path(scan, &entries_of(scan)[parent]), errno);
    closedir(directory);
    if (added)
        qsort_r(entries_of(scan) + first, entry_count(scan) - first, sizeof(struct scan_entry),
                compare_paths, scan->text.data);
    return added;
}

/* A directory that holds nothing but the way to an output may be made along with that output, so
 * it is listed only for what else is in it. */
static void unlist_output_directories(struct scan *scan, size_t root)
{
    struct scan_entry *entries = entries_of(scan);
    for (size_t at = root; at < entry_count(scan); at++)
        if (entries[at].holds_excluded && !entries[at].link)
            entries[at].listed = false;
    for (size_t at = entry_count(scan); at-- > root + 1;) {
        struct scan_entry *parent = &entries[entries[at].parent];
        if (entries[at].listed && parent->state == PATTERN_MATCHED)
            parent->listed = true;
    }
}

/* "~/x" reaches us when it was quoted, and programs that expand it read the file in $HOME. */
static bool add_root(struct scan *scan, const struct pattern *pattern)
{
    const char *start = pattern->root, *rest = "", *home;
    if (start[0] == '~' && (start[1] == '/' || !start[1]) && (home = getenv("HOME")) &&
        faccessat(scan->base, "~", F_OK, 0) != 0) {
        rest = start + 1 + strspn(start + 1, "/");
        start = home;
    }
    if (!reserve_text(scan, strlen(start) + strlen(rest) + 2))
        return false;
    struct scan_entry root = {
        .path = add_text(scan, start, rest), .parent = NO_PARENT, .state = pattern_start(pattern)};
    return add_entry(scan, root, scan->base,
                     pattern->part_count ? directory_path(scan, &root)
                                         : scan_text(scan, root.path));
}

static bool walk(struct scan *scan, const struct pattern *pattern)
{
    size_t root = entry_count(scan);
    if (!add_root(scan, pattern))
        return false;
    for (size_t at = root; at < entry_count(scan); at++)
        if (entries_of(scan)[at].kind == ENTRY_DIRECTORY &&
            !add_children(scan, pattern, (uint32_t)at))
            return false;
    unlist_output_directories(scan, root);
    return true;
}

bool scan_path(struct scan *scan, const char *path)
{
    struct pattern whole_tree;
    whole_tree.root = path;
    whole_tree.part_count = 0;
    if (!walk(scan, &whole_tree))
        return false;
    scan->root_size = entry_count(scan) ? strlen(scan_text(scan, 0)) : 0;
    return true;
}

bool scan_add_file(struct scan *scan, const char *path, const struct stat *status)
{
    if (!reserve_text(scan, strlen(path) + 1))
        return false;
    struct scan_entry entry = {
        .path = add_text(scan, path, ""), .parent = NO_PARENT, .listed = true};
    return classify(scan, &entry, status) &&
           (buffer_append(&scan->entries, &entry, sizeof entry) || key_fail_memory(scan->error));
}

bool scan_glob(struct scan *scan, const char *text)
{
    struct buffer alternatives = {0};
    bool scanned = pattern_expand_braces(text, &alternatives, scan->error);
    for (size_t at = 0; scanned && at < alternatives.size;) {
        char *alternative = (char *)alternatives.data + at;
        at += strlen(alternative) + 1;
        struct pattern pattern;
        scanned = pattern_parse(&pattern, alternative, scan->error) && walk(scan, &pattern);
    }
    free(alternatives.data);
    return scanned;
}

struct stat_hash scan_stat_hash(const struct scan *scan)
{
    struct stat_hash sum = {1, 0};
    for (size_t at = 0; at < entry_count(scan); at++) {
        const struct scan_entry *entry = &entries_of(scan)[at];
        sum.low += entry->link_stamp;
        if (entry->listed && !entry->holds_excluded) {
            sum.low += entry->stamp.low;
            sum.high += entry->stamp.high;
        }
    }
    return sum;
}

int scan_open(const struct scan *scan, const struct scan_entry *entry)
{
    /* It may have become a FIFO or a terminal since the scan. */
    return openat(scan->base, scan_text(scan, entry->path),
                  O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

void scan_free(struct scan *scan)
{
    free(scan->entries.data);
    free(scan->text.data);
}
