/* Turns the nodes into items once the computation has ended, by comparing how each path stands now
 * with how it stood at first. docs/inputs.md has the rules as a table. */
#include "sealing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* ---- One node ---- */

static bool has_same_times(const struct stat *before, const struct stat *now)
{
    return before->st_size == now->st_size &&
           nanoseconds(before->st_mtim) == nanoseconds(now->st_mtim);
}

/* The item that pins a path as it stands. */
static bool add_state(struct sealing *state, struct node *node, const struct stat *now,
                      unsigned flags)
{
    if (!now->st_mode)
        return seal_add(state, node, now, FOUND_ABSENT, flags);
    if (S_ISREG(now->st_mode))
        return seal_add_content(state, node, now, flags,
                                !(flags & ITEM_OUTPUT) && node->has_digest);
    return seal_add(state, node, now, S_ISLNK(now->st_mode) ? FOUND_LINK : FOUND_KIND, flags) &&
           (!S_ISDIR(now->st_mode) || !(all_access(node) & SEKALI_PATH_LIST) ||
            seal_add_listing(state, node, now));
}

static bool seal_input(struct sealing *state, struct node *node, const struct stat *now)
{
    unsigned access = all_access(node);
    bool is_file = S_ISREG(now->st_mode), is_read = access & (SEKALI_PATH_READ | WRITES);
    bool is_timed = now->st_mode && (access & SEKALI_PATH_TIMES ||
                                     (is_file && !is_read && access & SEKALI_PATH_STAT));
    if (now->st_mode != node->before.st_mode || now->st_uid != node->before.st_uid ||
        now->st_gid != node->before.st_gid ||
        ((S_ISLNK(now->st_mode) || (is_file && (is_read || is_timed))) &&
         !is_same_file(&node->before, now)))
        return seal_fail_changed(state, node);
    if (is_timed &&
        !(has_same_times(&node->before, now)
              ? seal_add(state, node, now, FOUND_STAT, access & SEKALI_PATH_TIMES ? ITEM_TIMES : 0)
              : seal_add(state, node, now, FOUND_ALTERED, 0)))
        return false;
    if (is_file && !is_read)
        return is_timed || seal_add(state, node, now, FOUND_KIND, 0);
    return add_state(state, node, now, 0);
}

/* Whether what the computation saw of a path before writing it is what it would see now. */
static bool would_look_the_same(const struct sealing *state, const struct node *node,
                                const struct stat *now)
{
    const struct stat *before = &node->before;
    bool looked = node->access & LOOKS || !(node->access & REPLACES) || S_ISDIR(now->st_mode);
    if (!looked || node->access == SEKALI_PATH_WRITTEN)
        return true;
    if ((before->st_mode & S_IFMT) != (now->st_mode & S_IFMT) ||
        (node->access & LOOKS && before->st_mode != now->st_mode))
        return false;
    if (node->access & SEKALI_PATH_TIMES && !has_same_times(before, now))
        return false;
    if (S_ISLNK(now->st_mode)) {
        unsigned char target[SEKALI_DIGEST_SIZE];
        facts_of_link(node->path, target);
        return memcmp(target, node->digest, sizeof target) == 0;
    }
    /* A file that was older than another may have been rebuilt for that reason, as by make. */
    return !S_ISREG(now->st_mode) || !(node->access & SEKALI_PATH_STAT) ||
           (before->st_size == now->st_size &&
            nanoseconds(before->st_mtim) >= state->newest_stat_ns);
}

static bool is_restored(const struct sealing *state, const struct node *node)
{
    return node && patterns_match(&state->inputs->restored, node->path);
}

/* A restore makes a new file of our own, with no other name and no extended attributes. */
static bool can_be_restored(const struct sealing *state, const struct node *node,
                            const struct stat *now)
{
    if (!is_restored(state, node))
        return false;
    return !S_ISREG(now->st_mode) ||
           (now->st_uid == state->view.user && now->st_nlink == 1 &&
            (now->st_gid == state->view.group || now->st_gid == node->parent->before.st_gid) &&
            !(all_access(node) & SEKALI_PATH_XATTRS && facts_of_xattrs(node->path)));
}

static bool add_existence(struct sealing *state, const struct node *node)
{
    return !node->existence_matters || seal_add(state, node, &node->before, FOUND_EXISTENCE, 0);
}

static bool leads_to_restored(const struct sealing *state, const struct node *node)
{
    const struct buffer *restored = &state->inputs->restored;
    const char *text = (const char *)restored->data;
    for (size_t at = 0; at < restored->size; at += strlen(text + at) + 1)
        if (path_within(text + at, node->path))
            return true;
    return false;
}

/* Whether the computation might remove other names from a directory. It might from all of a tree
 * that it looked for in vain, as `rm -rf` does, or that it moved into place. */
static bool may_be_emptied(const struct node *directory)
{
    for (const struct node *node = directory; node; node = node->parent)
        if ((!node->before.st_mode && node->access & LOOKS) ||
            all_access(node) & SEKALI_PATH_MOVE_IN)
            return true;
    return all_access(directory) & SEKALI_PATH_LIST;
}

/* Whether a plain mkdir() gives this mode. umask() cannot be asked while other threads run. */
static bool has_default_mode(const struct stat *directory)
{
    char status[256] = "";
    int file = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): this file never blocks */
    ssize_t size = read(file, status, sizeof status - 1);
    const char *mask = size > 0 ? strstr(status, "\nUmask:") : NULL;
    close(file);
    return mask && (directory->st_mode & (ACCESSPERMS | S_ISVTX)) ==
                       (ACCESSPERMS & ~strtoul(mask + strlen("\nUmask:"), NULL, 8));
}

/* A restore makes the directories above its paths, but sets no mode and removes nothing there. */
static bool seal_above_restored(struct sealing *state, struct node *node, const struct stat *now)
{
    if (!add_existence(state, node))
        return false;
    if (all_access(node) & WRITES &&
        !seal_add(state, node, now, FOUND_KIND, has_default_mode(now) ? ITEM_RESTORED : 0))
        return false;
    if (all_access(node) & SEKALI_PATH_LIST)
        return seal_add_listing(state, node, now);
    return !may_be_emptied(node) || seal_add(state, node, now, FOUND_NAMES, ITEM_RESTORED);
}

/* A restore may overwrite what the computation overwrote unseen. Where the computation looked
 * first, it might have kept what it found, so only its own product may be there. */
static bool seal_restored(struct sealing *state, struct node *node, const struct stat *now)
{
    unsigned flags = ITEM_OUTPUT | ITEM_RESTORED | (node->before.st_mode ? ITEM_OVERWROTE : 0);
    if (!add_existence(state, node))
        return false;
    if (S_ISDIR(now->st_mode))
        return seal_add(state, node, now, FOUND_KIND, flags) &&
               (!may_be_emptied(node) || seal_add(state, node, now, FOUND_NAMES, flags));
    /* Unlike a restore, an open() follows a symlink, keeps the mode, and may be refused. */
    if (S_ISREG(now->st_mode) && !(all_access(node) & SEKALI_PATH_MOVE_IN) &&
        !seal_add(state, node, now, FOUND_KIND,
                  flags | (all_access(node) & SEKALI_PATH_EDIT ? ITEM_SETS_MODE : 0)))
        return false;
    bool is_in_new_tree = is_restored(state, node->parent) && !node->parent->before.st_mode;
    return (now->st_mode && !(node->access & LOOKS) && !is_in_new_tree) ||
           add_state(state, node, now, flags);
}

static bool seal_output(struct sealing *state, struct node *node, const struct stat *now)
{
    const struct stat *before = &node->before;
    bool kept_content = node->access & SEKALI_PATH_READ || !(node->access & REPLACES);
    if (now->st_mode && node->access & SEKALI_PATH_APPEND && !(node->access & REPLACES))
        return seal_fail_edited(state, node);
    if (S_ISREG(before->st_mode) && kept_content) {
        if (!node->has_digest || !S_ISREG(now->st_mode))
            return seal_fail_edited(state, node);
        bool is_touched = !has_same_times(before, now);
        bool has_same_rights = before->st_mode == now->st_mode && before->st_uid == now->st_uid &&
                               before->st_gid == now->st_gid;
        return (has_same_rights || seal_add(state, node, now, FOUND_ALTERED, 0)) &&
               seal_add_content(state, node, now, is_touched ? ITEM_OUTPUT : 0, true);
    }
    if (can_be_restored(state, node, now))
        return seal_restored(state, node, now);
    return (would_look_the_same(state, node, now) ||
            seal_add(state, node, now, FOUND_ALTERED, 0)) &&
           add_state(state, node, now, ITEM_OUTPUT);
}

static bool was_written(const struct node *node, const struct stat *now)
{
    unsigned access = all_access(node);
    if (access & SEKALI_PATH_WRITTEN && !(node->access & (SEKALI_PATH_READ | EDITS)))
        return true;
    return access & WRITES && !is_same_file(&node->before, now);
}

static bool seal_xattrs(struct sealing *state, const struct node *node, const struct stat *now)
{
    if (!(all_access(node) & SEKALI_PATH_XATTRS) || !now->st_mode)
        return true;
    uint64_t present = facts_of_xattrs(node->path);
    if (!(all_access(node) & WRITES) && present != node->xattrs)
        return seal_fail_changed(state, node);
    /* The next run would find what this one has set. */
    if (!(node->access & REPLACES) && present != node->xattrs &&
        !seal_add(state, node, now, FOUND_ALTERED, 0))
        return false;
    return (!present && is_restored(state, node)) || seal_add(state, node, now, FOUND_XATTRS, 0);
}

static bool seal_node(struct sealing *state, struct node *node)
{
    struct stat now;
    if (!node->access || node->is_ignored)
        return true;
    node_look(node, &now);
    if (!seal_xattrs(state, node, &now))
        return false;
    /* It was renamed away, so the next run would move something else. */
    if (node->before.st_mode && !S_ISREG(node->before.st_mode) && node->access & SEKALI_PATH_READ &&
        node->access & SEKALI_PATH_MOVE_IN)
        return seal_fail_edited(state, node);
    if (S_ISDIR(now.st_mode) && all_access(node) & (SEKALI_PATH_MOVE_IN | SEKALI_PATH_WRITTEN) &&
        !seal_adopt_children(state, node))
        return false;
    if (S_ISDIR(now.st_mode) && is_restored(state, node))
        return seal_restored(state, node, &now);
    if (S_ISDIR(now.st_mode) && leads_to_restored(state, node))
        return seal_above_restored(state, node, &now);
    if (was_written(node, &now))
        return seal_output(state, node, &now);
    return seal_input(state, node, &now);
}

/* ---- The list ---- */

static int64_t newest_stat(const sekali_inputs *inputs)
{
    int64_t newest = INT64_MIN;
    for (const struct node *node = inputs->first; node; node = node->next) {
        int64_t modified = nanoseconds(node->before.st_mtim);
        if (S_ISREG(node->before.st_mode) && node->access & SEKALI_PATH_STAT && modified > newest &&
            !(node->access & WRITES))
            newest = modified;
    }
    return newest;
}

static bool add_patterns(struct sealing *state, const struct buffer *patterns, unsigned flags)
{
    const char *text = (const char *)patterns->data, *root = state->inputs->root;
    for (size_t at = 0; at < patterns->size; at += strlen(text + at) + 1) {
        /* "./" keeps a pattern from floating. */
        char relative[PATH_MAX + 2] = "./";
        struct item item = {FOUND_IGNORED, flags, text + at, NULL, 0};
        if (path_within(item.name, root) && path_relative(item.name, root, relative + 2))
            item.name = relative;
        if (!items_add(state->encoded, item))
            return key_fail_memory(&state->inputs->error);
    }
    return buffer_append(&state->left_out, patterns->data, patterns->size) ||
           key_fail_memory(&state->inputs->error);
}

/* Kept otherwise, the result would come back when the value is next as it was, such as absent. */
static bool check_used_values(sekali_inputs *inputs, const struct input_services *services)
{
    const struct buffer *others = &inputs->others;
    struct items items = items_in(others->data, others->size);
    for (struct item item; items_next(&items, &item);)
        if (item.kind == FOUND_RESULT &&
            !services->result_holds(services->keys.cache, item.data, item.size))
            return key_fail(&inputs->error, SEKALI_INPUT_CHANGED,
                            "a value in the namespace %.200s changed", item.name);
    return true;
}

static bool seal(struct sealing *state, const struct input_services *services)
{
    sekali_inputs *inputs = state->inputs;
    struct item outside = {FOUND_OUTSIDE, 0, inputs->outside, NULL, 0};
    if ((inputs->outside[0] && !items_add(state->encoded, outside)) ||
        !buffer_append(state->encoded, inputs->others.data, inputs->others.size))
        return key_fail_memory(&inputs->error);
    if (!add_patterns(state, &inputs->ignored, 0) ||
        !add_patterns(state, &inputs->restored, ITEM_RESTORED))
        return false;
    state->newest_stat_ns = newest_stat(inputs);
    for (struct node *node = inputs->first; node; node = node->next)
        if (!seal_node(state, node))
            return false;
    uint64_t links = hard_links_hash(&state->links);
    struct item linked = {FOUND_HARD_LINKS, 0, "", (unsigned char *)&links, sizeof links};
    if (links && !items_add(state->encoded, linked))
        return key_fail_memory(&inputs->error);
    return seal_fill_in_digests(state, services);
}

sekali_result list_seal(sekali_inputs *inputs, const struct input_services *services,
                        bool covers_outside, struct buffer *encoded)
{
    struct sealing state = {.inputs = inputs,
                            .encoded = encoded,
                            .files = {.base = AT_FDCWD, .error = &inputs->error},
                            .view = facts_viewpoint()};
    state.view.root = "/";
    pthread_mutex_lock(&inputs->lock);
    inputs->outside_is_covered = covers_outside;
    if (inputs->outside[0] && !covers_outside)
        key_fail(&inputs->error, SEKALI_NEEDS_TTL, "it %s", inputs->outside);
    if (inputs->error.status == SEKALI_OK && check_used_values(inputs, services))
        seal(&state, services);
    sekali_result result = inputs->error.status;
    pthread_mutex_unlock(&inputs->lock);
    free(state.facts.data);
    free(state.pending.data);
    free(state.left_out.data);
    free(state.links.files.data);
    scan_free(&state.files);
    return result;
}
