/* Seals directories: tells the names that the computation made from those that it found. */
#include "sealing.h"

#include <stdlib.h>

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
bool seal_adopt_children(struct sealing *state, struct node *node)
{
    return facts_each_name(node->path, adopt_name, &(struct names){state, node, {0}, 0}) ||
           key_fail(&state->inputs->error, SEKALI_INPUT_UNREADABLE, "cannot read %s",
                    seal_shown(state, node));
}

bool seal_add_listing(struct sealing *state, struct node *node, const struct stat *now)
{
    if (!listing_holds(state, node))
        return seal_fail_changed(state, node);
    return seal_add(state, node, now, FOUND_LISTING, node->lists_bytecode ? 0 : ITEM_NO_BYTECODE);
}
