/* Writes the items of a list that is being sealed, under each spelling of their paths. */
#include "sealing.h"

#include <fcntl.h>
#include <unistd.h>

/* Where a file's digest goes in the encoded list, once for each spelling. */
struct pending_digest {
    const struct node *node;
    size_t offsets[2];
    bool must_be_as_before;
};

const char *seal_shown(const struct sealing *state, const struct node *node)
{
    return path_shown(node->path, state->inputs->root);
}

bool seal_fail_changed(struct sealing *state, const struct node *node)
{
    return key_fail(&state->inputs->error, SEKALI_INPUT_CHANGED, "%s changed while it ran",
                    seal_shown(state, node));
}

bool seal_fail_edited(struct sealing *state, const struct node *node)
{
    struct key_error *error = &state->inputs->error;
    if (node->access & SEKALI_PATH_APPEND && !(node->access & SEKALI_PATH_READ))
        return key_fail(error, SEKALI_APPENDS, "it appends to %s", seal_shown(state, node));
    return key_fail(error, SEKALI_EDITS_INPUT, "it edits %s in place", seal_shown(state, node));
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

bool seal_add(struct sealing *state, const struct node *node, const struct stat *now,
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
                            seal_shown(state, node));
        item.data = state->facts.data;
        item.size = state->facts.size;
    }
    return add_spellings(state, node, now, item);
}

bool seal_add_content(struct sealing *state, const struct node *node, const struct stat *now,
                      unsigned flags, bool must_be_as_before)
{
    /* The computation could not read it either. */
    if (!(flags & ITEM_OUTPUT) && faccessat(AT_FDCWD, node->path, R_OK, AT_EACCESS) != 0)
        return seal_add(state, node, now, FOUND_STAT, 0);
    if (!seal_add(state, node, now, FOUND_CONTENT, flags) ||
        !scan_add_file(&state->files, node->path, now))
        return false;
    struct pending_digest pending = {node, {state->ends[0], state->ends[1]}, must_be_as_before};
    return buffer_append(&state->pending, &pending, sizeof pending) ||
           key_fail_memory(&state->inputs->error);
}

bool seal_fill_in_digests(struct sealing *state, const struct input_services *services)
{
    if (!digests_read(&state->files, services))
        return false;
    const struct pending_digest *pending = (const struct pending_digest *)state->pending.data;
    for (size_t at = 0; at < state->pending.size / sizeof *pending; at++) {
        const struct node *node = pending[at].node;
        const unsigned char *digest = entries_of(&state->files)[at].digest;
        if (pending[at].must_be_as_before && memcmp(digest, node->digest, SEKALI_DIGEST_SIZE) != 0)
            return all_access(node) & WRITES ? seal_fail_edited(state, node)
                                             : seal_fail_changed(state, node);
        for (size_t spelling = 0; spelling < 2; spelling++)
            if (pending[at].offsets[spelling])
                memcpy(state->encoded->data + pending[at].offsets[spelling] - SEKALI_DIGEST_SIZE,
                       digest, SEKALI_DIGEST_SIZE);
    }
    return true;
}
