/* Turns the nodes into items once the computation has ended, by comparing how each path stands now
 * with how it stood at first. docs/inputs.md has the rules as a table. */
#include "facts.h"
#include "hard_links.h"
#include "list.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Where a file's digest goes in the encoded list, once for each spelling. */
struct pending_digest {
    const struct node *node;
    size_t offsets[2];
    bool must_be_as_before;
};

struct sealing {
    sekali_inputs *inputs;
    struct buffer *encoded;
    struct buffer facts;
    struct buffer pending;  /* one for each of `files` */
    struct buffer left_out; /* patterns, for listings */
    struct scan files;
    struct hard_links links;
    struct viewpoint view;
    int64_t newest_stat_ns;
    size_t ends[2]; /* of the last item, under each spelling; 0 if it has not that one */
};

static const char *shown(const struct sealing *state, const struct node *node)
{
    return path_shown(node->path, state->inputs->root);
}

static bool fail_changed(struct sealing *state, const struct node *node)
{
    return key_fail(&state->inputs->error, SEKALI_INPUT_CHANGED, "%s changed while it ran",
                    shown(state, node));
}

static bool fail_edited(struct sealing *state, const struct node *node)
{
    struct key_error *error = &state->inputs->error;
    if (node->access & SEKALI_PATH_APPEND && !(node->access & SEKALI_PATH_READ))
        return key_fail(error, SEKALI_APPENDS, "it appends to %s", shown(state, node));
    return key_fail(error, SEKALI_EDITS_INPUT, "it edits %s in place", shown(state, node));
}

static unsigned spelling_of(const sekali_inputs *inputs, const struct node *node)
{
    if (inputs->anchor == SEKALI_ANCHOR_FIXED || !inputs->root[1])
        return node->spelled ? node->spelled : SPELLED_ABSOLUTE;
    if (path_within(node->path, inputs->root))
        return SPELLED_RELATIVE | (inputs->anchor == SEKALI_ANCHOR_BOTH ? node->spelled : 0);
    if (path_within(inputs->root, node->path) && !(node->access & SEKALI_PATH_LIST))
        return SPELLED_RELATIVE;
    /* Programs look for their settings in each directory above. */
    if (!node->before.st_mode && node->parent && node->parent->parent &&
        path_within(inputs->root, node->parent->path))
        return SPELLED_RELATIVE | node->spelled;
    return node->spelled ? node->spelled : SPELLED_ABSOLUTE;
}

static bool add_spellings(struct sealing *state, const struct node *node, const struct stat *now,
                          struct item item)
{
    char relative[PATH_MAX];
    unsigned spelled = spelling_of(state->inputs, node);
    state->ends[0] = state->ends[1] = 0;
    if (spelled & SPELLED_ABSOLUTE) {
        if (!items_add(state->encoded, item) || !hard_links_note(&state->links, &item, now))
            return key_fail_memory(&state->inputs->error);
        state->ends[0] = state->encoded->size;
    }
    if (spelled & SPELLED_RELATIVE) {
        item.name = relative;
        if (!path_relative(node->path, state->inputs->root, relative) ||
            !items_add(state->encoded, item) || !hard_links_note(&state->links, &item, now))
            return key_fail_memory(&state->inputs->error);
        state->ends[1] = state->encoded->size;
    }
    return true;
}

static bool add(struct sealing *state, const struct node *node, const struct stat *now,
                enum item_kind kind, unsigned flags)
{
    static const unsigned char digest_to_come[SEKALI_DIGEST_SIZE];
    struct item item = {kind, flags, node->path, NULL, 0};
    const sekali_inputs *inputs = state->inputs;
    /* The directories above another checkout are other ones. */
    if (kind == FOUND_KIND && inputs->anchor != SEKALI_ANCHOR_FIXED &&
        path_within(inputs->root, node->path) && strcmp(inputs->root, node->path) != 0)
        item.flags |= ITEM_ANY_OWNER;
    state->view.ignored = kind == FOUND_NAMES ? &inputs->ignored : &state->left_out;
    if (kind != FOUND_ALTERED) {
        if (!facts_of(&item, now, &state->view, &state->facts) ||
            (kind == FOUND_CONTENT &&
             !buffer_append(&state->facts, digest_to_come, sizeof digest_to_come)))
            return key_fail(&state->inputs->error, SEKALI_INPUT_UNREADABLE, "cannot read %s",
                            shown(state, node));
        item.data = state->facts.data;
        item.size = state->facts.size;
    }
    return add_spellings(state, node, now, item);
}

static bool add_content(struct sealing *state, const struct node *node, const struct stat *now,
                        unsigned flags, bool must_be_as_before)
{
    /* The computation could not read it either. */
    if (!(flags & ITEM_OUTPUT) && faccessat(AT_FDCWD, node->path, R_OK, AT_EACCESS) != 0)
        return add(state, node, now, FOUND_STAT, 0);
    if (!add(state, node, now, FOUND_CONTENT, flags) ||
        !scan_add_file(&state->files, node->path, now))
        return false;
    struct pending_digest pending = {node, {state->ends[0], state->ends[1]}, must_be_as_before};
    return buffer_append(&state->pending, &pending, sizeof pending) ||
           key_fail_memory(&state->inputs->error);
}

/* ---- Directories ---- */

struct names {
    struct sealing *state;
    struct node *directory;
    struct buffer kept; /* of const char *: the names at first, sorted, but for the computation's */
    size_t matched;
};

static bool is_own_name(const struct names *names, const char *name)
{
    char path[PATH_MAX];
    if (!path_join(names->directory->path, name, path))
        return false;
    const struct node *child = list_find(names->state->inputs, path);
    return (child && all_access(child) & WRITES) || patterns_match(&names->state->left_out, path) ||
           (!names->directory->lists_bytecode && strcmp(name, BYTECODE_FOLDER) == 0);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool match_name(void *context, const char *name, int type)
{
    (void)type;
    struct names *names = context;
    if (is_own_name(names, name))
        return true;
    names->matched++;
    return names->kept.size && bsearch(&name, names->kept.data, names->kept.size / sizeof name,
                                       sizeof name, compare_names);
}

/* Whether only the computation has added or removed names since it listed the directory. */
static bool listing_holds(struct sealing *state, struct node *node)
{
    struct names names = {state, node, {0}, 0};
    const char *name = (const char *)node->seen.data;
    bool holds = true;
    for (size_t at = 0; holds && at < node->seen.size; at += strlen(name) + 1) {
        name = (const char *)node->seen.data + at;
        holds = is_own_name(&names, name) || buffer_append(&names.kept, &name, sizeof name);
    }
    size_t count = names.kept.size / sizeof name;
    if (count)
        qsort(names.kept.data, count, sizeof name, compare_names);
    holds = holds && facts_each_name(node->path, match_name, &names) && names.matched == count;
    free(names.kept.data);
    return holds;
}

static bool adopt_name(void *context, const char *name, int type)
{
    (void)type;
    const struct names *names = context;
    char path[PATH_MAX];
    struct node *child = path_join(names->directory->path, name, path)
                             ? list_node(names->state->inputs, names->directory, path)
                             : NULL;
    if (child) {
        child->spelled |= names->directory->spelled;
        *(child->access ? &child->later_access : &child->access) |= SEKALI_PATH_WRITTEN;
    }
    return child != NULL;
}

/* Nothing was reported of what a tree held when it was moved into place. */
static bool adopt_children(struct sealing *state, struct node *node)
{
    return facts_each_name(node->path, adopt_name, &(struct names){state, node, {0}, 0}) ||
           key_fail(&state->inputs->error, SEKALI_INPUT_UNREADABLE, "cannot read %s",
                    shown(state, node));
}

static bool add_listing(struct sealing *state, struct node *node, const struct stat *now)
{
    if (!listing_holds(state, node))
        return fail_changed(state, node);
    return add(state, node, now, FOUND_LISTING, node->lists_bytecode ? 0 : ITEM_NO_BYTECODE);
}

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
        return add(state, node, now, FOUND_ABSENT, flags);
    if (S_ISREG(now->st_mode))
        return add_content(state, node, now, flags, !(flags & ITEM_OUTPUT) && node->has_digest);
    return add(state, node, now, S_ISLNK(now->st_mode) ? FOUND_LINK : FOUND_KIND, flags) &&
           (!S_ISDIR(now->st_mode) || !(all_access(node) & SEKALI_PATH_LIST) ||
            add_listing(state, node, now));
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
        return fail_changed(state, node);
    if (is_timed &&
        !(has_same_times(&node->before, now)
              ? add(state, node, now, FOUND_STAT, access & SEKALI_PATH_TIMES ? ITEM_TIMES : 0)
              : add(state, node, now, FOUND_ALTERED, 0)))
        return false;
    if (is_file && !is_read)
        return is_timed || add(state, node, now, FOUND_KIND, 0);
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
    return !node->existence_matters || add(state, node, &node->before, FOUND_EXISTENCE, 0);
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

/* A restore may overwrite what the computation overwrote unseen. Where the computation looked
 * first, it might have kept what it found, so only its own product may be there. */
static bool seal_restored(struct sealing *state, struct node *node, const struct stat *now)
{
    unsigned flags = ITEM_OUTPUT | ITEM_RESTORED | (node->before.st_mode ? ITEM_OVERWROTE : 0);
    if (!add_existence(state, node))
        return false;
    if (S_ISDIR(now->st_mode)) {
        bool may_be_emptied =
            all_access(node) & SEKALI_PATH_LIST || (!node->before.st_mode && node->access & LOOKS);
        return add(state, node, now, FOUND_KIND, flags) &&
               (!may_be_emptied || add(state, node, now, FOUND_NAMES, flags));
    }
    /* Unlike a restore, an open() follows a symlink, keeps the mode, and may be refused. */
    if (S_ISREG(now->st_mode) && !(all_access(node) & SEKALI_PATH_MOVE_IN) &&
        !add(state, node, now, FOUND_KIND,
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
        return fail_edited(state, node);
    if (S_ISREG(before->st_mode) && kept_content) {
        if (!node->has_digest || !S_ISREG(now->st_mode))
            return fail_edited(state, node);
        bool is_touched = !has_same_times(before, now);
        bool has_same_rights = before->st_mode == now->st_mode && before->st_uid == now->st_uid &&
                               before->st_gid == now->st_gid;
        return (has_same_rights || add(state, node, now, FOUND_ALTERED, 0)) &&
               add_content(state, node, now, is_touched ? ITEM_OUTPUT : 0, true);
    }
    if (can_be_restored(state, node, now))
        return seal_restored(state, node, now);
    return (would_look_the_same(state, node, now) || add(state, node, now, FOUND_ALTERED, 0)) &&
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
        return fail_changed(state, node);
    /* The next run would find what this one has set. */
    if (!(node->access & REPLACES) && present != node->xattrs &&
        !add(state, node, now, FOUND_ALTERED, 0))
        return false;
    return (!present && is_restored(state, node)) || add(state, node, now, FOUND_XATTRS, 0);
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
        return fail_edited(state, node);
    if (S_ISDIR(now.st_mode) && all_access(node) & (SEKALI_PATH_MOVE_IN | SEKALI_PATH_WRITTEN) &&
        !adopt_children(state, node))
        return false;
    if (S_ISDIR(now.st_mode) && is_restored(state, node))
        return seal_restored(state, node, &now);
    /* A restore makes the directories above its paths. */
    if (S_ISDIR(now.st_mode) && leads_to_restored(state, node))
        return add_existence(state, node) &&
               (!(all_access(node) & SEKALI_PATH_LIST) || add_listing(state, node, &now));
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

static bool fill_in_digests(struct sealing *state, const struct input_services *services)
{
    if (!digests_read(&state->files, services))
        return false;
    const struct pending_digest *pending = (const struct pending_digest *)state->pending.data;
    for (size_t at = 0; at < state->pending.size / sizeof *pending; at++) {
        const struct node *node = pending[at].node;
        const unsigned char *digest = entries_of(&state->files)[at].digest;
        if (pending[at].must_be_as_before && memcmp(digest, node->digest, SEKALI_DIGEST_SIZE) != 0)
            return all_access(node) & WRITES ? fail_edited(state, node) : fail_changed(state, node);
        for (size_t spelling = 0; spelling < 2; spelling++)
            if (pending[at].offsets[spelling])
                memcpy(state->encoded->data + pending[at].offsets[spelling] - SEKALI_DIGEST_SIZE,
                       digest, SEKALI_DIGEST_SIZE);
    }
    return true;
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
    return fill_in_digests(state, services);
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
