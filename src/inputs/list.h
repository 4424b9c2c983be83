/* A list of found inputs while its computation runs: one node for each resolved path, with how the
 * path stood when it was first seen and what was done to it since. `lock` guards all of it. */
#ifndef SEKALI_INPUTS_LIST_H
#define SEKALI_INPUTS_LIST_H

#include "digests.h"
#include "items.h"
#include "patterns.h"

#include <pthread.h>

enum {
    LOOKS = SEKALI_PATH_PROBE | SEKALI_PATH_STAT | SEKALI_PATH_TIMES | SEKALI_PATH_READ |
            SEKALI_PATH_LIST | SEKALI_PATH_XATTRS,
    REPLACES = SEKALI_PATH_REPLACE | SEKALI_PATH_MOVE_IN | SEKALI_PATH_WRITTEN,
    EDITS = SEKALI_PATH_EDIT | SEKALI_PATH_APPEND,
    WRITES = REPLACES | EDITS
};

enum { SPELLED_ABSOLUTE = 1 << 0, SPELLED_RELATIVE = 1 << 1 };

struct node {
    struct node *next_in_bucket, *next, *parent;
    struct stat before;
    struct buffer seen;                       /* a directory's names when it was first listed */
    unsigned char digest[SEKALI_DIGEST_SIZE]; /* before: a symlink's, or a file's if `has_digest` */
    unsigned access;                          /* SEKALI_PATH_*, until it was first replaced */
    unsigned later_access;                    /* since then */
    uint64_t xattrs;                          /* when they were first used */
    unsigned char spelled;
    bool has_digest;
    bool is_ignored;
    bool lists_bytecode;
    bool is_made_if_absent; /* a directory */
    bool existence_matters; /* the computation has learned whether it was there at first */
    char path[];
};

/* What a computation's lookups mean for a result that goes to another store. */
enum store_use {
    STORE_UNUSED,
    STORE_MAY_CLEAR_IT, /* which the result would not hear of, so it needs a TTL */
    STORE_CHECKS_IT,    /* by a tag or a value, so the result is not stored */
};

struct sekali_inputs {
    pthread_mutex_t lock;
    sekali_inputs *enclosing;
    char *root; /* the working directory at the start */
    sekali_anchor anchor;
    struct buffer ignored, restored; /* patterns */

    struct node **buckets, *first, **end; /* a parent comes before its children */
    size_t bucket_count, node_count;
    uint64_t trusted_device;

    struct buffer tags;
    enum store_use store_use;
    uint64_t store;       /* 0 if several */
    struct buffer others; /* items that are no paths */
    char outside[SEKALI_TEXT_SIZE / 2];
    bool outside_is_covered; /* by this computation's TTL */
    int64_t expires_ms;      /* on CLOCK_BOOTTIME, or SEKALI_FOREVER */
    struct key_error error;
};

/* These need the lock. */

struct node *list_find(const sekali_inputs *inputs, const char *path);

/* Finds the node or adds it. NULL, with the list's error set, if it cannot. */
struct node *list_node(sekali_inputs *inputs, struct node *parent, const char *path);

/* Fills `now`. A replacement was reported before it was tried, so this takes back one that failed.
 */
void node_look(struct node *node, struct stat *now);

bool is_same_file(const struct stat *before, const struct stat *now);

void list_note_outside(sekali_inputs *inputs, const char *verb, const char *object);

static inline unsigned all_access(const struct node *node)
{
    return node->access | node->later_access;
}

#endif
