/* Records an access to a path. The path is resolved name by name, as the kernel is about to do, so
 * that each symlink on the way and the first missing name become inputs too. */
#include "facts.h"
#include "files/memo.h"
#include "list.h"
#include "system/timestamps.h"
#include "system_paths.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_SYMLINKS = 40,          /* as in the kernel */
    SMALL_EDIT_BYTES = 1 << 20, /* hashed beforehand, to tell `touch` and `chmod` from an edit */
    MAKES_DIRECTORY = SEKALI_PATH_REPLACE | SEKALI_PATH_NOFOLLOW, /* which fails if there is one */
};

struct walk {
    sekali_inputs *inputs;
    unsigned access;
    unsigned spelled;
    int links;
    struct node *at;
    const char *rest; /* in `text` */
    char text[PATH_MAX];
};

enum step { STEP_ON, STEP_DONE };

static bool was_moved_in(const struct node *node)
{
    for (; node; node = node->parent)
        if (all_access(node) & (SEKALI_PATH_MOVE_IN | SEKALI_PATH_WRITTEN))
            return true;
    return false;
}

static mode_t mode_now(struct node *node)
{
    struct stat now;
    if (!(all_access(node) & WRITES) && !node->is_ignored && !was_moved_in(node->parent))
        return node->before.st_mode;
    node_look(node, &now);
    return now.st_mode;
}

static bool keep_name(void *context, const char *name, int type)
{
    (void)type;
    return buffer_append(context, name, strlen(name) + 1);
}

/* The content is hashed when the computation has ended. That is the content that it read only if
 * the stamp would show a write; where it might not, the file is hashed now as well. */
static void note_content(sekali_inputs *inputs, struct node *node, unsigned access)
{
    if (!S_ISREG(node->before.st_mode) || node->access & SEKALI_PATH_READ || node->has_digest)
        return;
    if ((access & SEKALI_PATH_EDIT && node->before.st_size <= SMALL_EDIT_BYTES) ||
        !memo_stamp_is_enough(node->path, &node->before, &inputs->trusted_device))
        node->has_digest = digest_of_file(node->path, &node->before, node->digest);
}

static void note_listing(struct node *node, unsigned access)
{
    if (!(all_access(node) & SEKALI_PATH_LIST))
        facts_each_name(node->path, keep_name, &node->seen);
    node->lists_bytecode |= !(access & SEKALI_PATH_BY_PYTHON);
}

static void record(struct walk *walk, struct node *node, unsigned access)
{
    mode_t mode = node->before.st_mode;
    if (node->is_ignored)
        return;
    node->spelled |= walk->spelled;
    if (access & SEKALI_PATH_LIST)
        note_listing(node, access);
    if (access & ~all_access(node) & SEKALI_PATH_XATTRS)
        node->xattrs = facts_of_xattrs(node->path);
    bool makes_directory = (access & (MAKES_DIRECTORY | WRITES)) == MAKES_DIRECTORY;
    bool shows_existence =
        (access & LOOKS || makes_directory) && !(access & SEKALI_PATH_EITHER_WAY);
    node->is_made_if_absent |= makes_directory;
    access &= LOOKS | WRITES;
    if (!node->access && was_moved_in(node->parent))
        node->access = SEKALI_PATH_WRITTEN;
    if (node->access & REPLACES) {
        node->later_access |= access;
        return;
    }
    if (access & (WRITES | SEKALI_PATH_STAT) && S_ISREG(mode))
        let_timestamps_pass(node->before.st_ctim);
    if (access & (SEKALI_PATH_READ | SEKALI_PATH_EDIT))
        note_content(walk->inputs, node, access);
    if (access & (SEKALI_PATH_READ | WRITES) && (S_ISFIFO(mode) || S_ISCHR(mode) || S_ISBLK(mode)))
        list_note_outside(walk->inputs, S_ISFIFO(mode) ? "used the pipe " : "used the device ",
                          path_shown(node->path, walk->inputs->root));
    /* A listing has shown whether it was there. */
    if (access & WRITES && node->parent && all_access(node->parent) & SEKALI_PATH_LIST) {
        access |= SEKALI_PATH_PROBE;
        shows_existence = true;
    }
    node->existence_matters |= shows_existence;
    node->access |= access;
}

static enum step fail_too_long(struct walk *walk)
{
    key_fail(&walk->inputs->error, SEKALI_INPUTS_UNKNOWN, "it used a path of over %d bytes",
             PATH_MAX);
    return STEP_DONE;
}

static enum step follow_link(struct walk *walk, struct node *link)
{
    char target[PATH_MAX];
    ssize_t size = readlink(link->path, target, sizeof target);
    record(walk, link, SEKALI_PATH_PROBE);
    if (size <= 0 || ++walk->links > MAX_SYMLINKS)
        return STEP_DONE;
    size_t rest_size = strlen(walk->rest) + 1;
    if ((size_t)size + rest_size > PATH_MAX)
        return fail_too_long(walk);
    memmove(walk->text + size, walk->rest, rest_size);
    walk->rest = memcpy(walk->text, target, (size_t)size);
    if (target[0] == '/') {
        walk->at = walk->inputs->first;
        walk->spelled = SPELLED_ABSOLUTE;
    }
    return STEP_ON;
}

static enum step enter_system(struct walk *walk, const char *reached)
{
    char path[PATH_MAX];
    if (!path_join(reached, walk->rest + strspn(walk->rest, "/"), path))
        return fail_too_long(walk);
    if (!is_harmless_system_path(path) && !patterns_match(&walk->inputs->ignored, path))
        list_note_outside(walk->inputs, "used ", path);
    return STEP_DONE;
}

/* SQLite's readers write to the index of its log, which says nothing that the log does not. */
static bool is_log_index(const sekali_inputs *inputs, const char *path)
{
    char log[PATH_MAX];
    if (!has_suffix(path, "-shm"))
        return false;
    memcpy(stpcpy(log, path) - sizeof "shm" + 1, "wal", sizeof "wal");
    const struct node *node = list_find(inputs, log);
    return node && node->access & SEKALI_PATH_READ;
}

static enum step step_down(struct walk *walk, const char *name, size_t size)
{
    char path[PATH_MAX];
    memcpy(path, walk->at->path, strlen(walk->at->path) + 1);
    if (!path_step(path, name, size))
        return fail_too_long(walk);
    if (is_system_path(path))
        return enter_system(walk, path);
    if ((walk->access & SEKALI_PATH_BY_PYTHON && has_suffix(path, "/" BYTECODE_FOLDER)) ||
        is_log_index(walk->inputs, path))
        return STEP_DONE;
    struct node *node = list_node(walk->inputs, walk->at, path);
    if (!node)
        return STEP_DONE;
    mode_t mode = mode_now(node);
    if (S_ISLNK(mode) && (*walk->rest || !(walk->access & SEKALI_PATH_NOFOLLOW)))
        return follow_link(walk, node);
    if (!S_ISDIR(mode) && walk->rest[strspn(walk->rest, "/")]) {
        record(walk, node, SEKALI_PATH_PROBE | (walk->access & SEKALI_PATH_EITHER_WAY));
        return STEP_DONE;
    }
    walk->at = node;
    return STEP_ON;
}

static enum step step(struct walk *walk)
{
    const char *name = walk->rest + strspn(walk->rest, "/");
    size_t size = strcspn(name, "/");
    walk->rest = name + size;
    if (size == 0 || (size == 1 && name[0] == '.'))
        return STEP_ON;
    if (size != 2 || name[0] != '.' || name[1] != '.')
        return step_down(walk, name, size);
    record(walk, walk->at, SEKALI_PATH_PROBE);
    if (walk->at->parent)
        walk->at = walk->at->parent;
    return STEP_ON;
}

/* Leaves `at` on the path's node. False if the path ends early or needs no node. */
static bool resolve(struct walk *walk, const char *path)
{
    if (!memccpy(walk->text, path, '\0', sizeof walk->text))
        return false; /* the kernel refuses it too */
    for (walk->rest = walk->text; *walk->rest;)
        if (step(walk) == STEP_DONE)
            return false;
    return true;
}

static bool start_from(struct walk *walk, const char *directory, const char *path)
{
    char joined[PATH_MAX];
    if (is_system_path(directory)) {
        walk->rest = path;
        enter_system(walk, directory);
        return false;
    }
    if (!path_join("/", directory, joined) || !resolve(walk, joined))
        return false;
    if (path_within(walk->at->path, walk->inputs->root) || walk->at->spelled & SPELLED_RELATIVE)
        walk->spelled = SPELLED_RELATIVE;
    return true;
}

static void report(sekali_inputs *inputs, unsigned access, const char *directory, const char *path)
{
    struct walk walk;
    walk.inputs = inputs;
    walk.access = access;
    walk.spelled = SPELLED_ABSOLUTE;
    walk.links = 0;
    walk.at = list_node(inputs, NULL, "/");
    if (!walk.at || (path[0] != '/' && !start_from(&walk, directory, path)) ||
        !resolve(&walk, path))
        return;
    if (access & SEKALI_PATH_LIST && (strcmp(walk.at->path, "/proc") == 0))
        list_note_outside(inputs, "listed ", walk.at->path);
    if (access & SEKALI_PATH_BY_PYTHON && access & SEKALI_PATH_STAT &&
        has_suffix(walk.at->path, ".py"))
        access = (access & ~SEKALI_PATH_STAT) | SEKALI_PATH_READ;
    if (access & WRITES && walk.at->parent)
        record(&walk, walk.at->parent,
               SEKALI_PATH_PROBE |
                   (walk.at->parent->is_made_if_absent ? SEKALI_PATH_EITHER_WAY : 0));
    record(&walk, walk.at, access);
}

void sekali_inputs_path(sekali_inputs *inputs, unsigned access, const char *directory,
                        const char *path)
{
    char here[PATH_MAX];
    if (!inputs || !*path)
        return;
    if (path[0] != '/' && !directory && !(directory = getcwd(here, sizeof here))) {
        sekali_inputs_reject(inputs, "the working directory has no path");
        return;
    }
    for (; inputs; inputs = inputs->enclosing) {
        pthread_mutex_lock(&inputs->lock);
        if (inputs->error.status == SEKALI_OK)
            report(inputs, access, directory, path);
        pthread_mutex_unlock(&inputs->lock);
    }
}
