/* What the parts of list_seal() share. Each call that gives false has set the list's error. */
#ifndef SEKALI_INPUTS_SEALING_H
#define SEKALI_INPUTS_SEALING_H

#include "facts.h"
#include "hard_links.h"
#include "list.h"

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

/* ---- seal_items.c ---- */

const char *seal_shown(const struct sealing *state, const struct node *node);
bool seal_fail_changed(struct sealing *state, const struct node *node);
bool seal_fail_edited(struct sealing *state, const struct node *node);

bool seal_add(struct sealing *state, const struct node *node, const struct stat *now,
              enum item_kind kind, unsigned flags);

/* The digest is left open until seal_fill_in_digests(), which hashes all the files at once. */
bool seal_add_content(struct sealing *state, const struct node *node, const struct stat *now,
                      unsigned flags, bool must_be_as_before);
bool seal_fill_in_digests(struct sealing *state, const struct input_services *services);

/* ---- seal_listings.c ---- */

bool seal_add_listing(struct sealing *state, struct node *node, const struct stat *now);
bool seal_adopt_children(struct sealing *state, struct node *node);

#endif
