/* A handle: it follows the store at its path, and is the one way in to an attachment.
 *
 * Work on the store runs as a step, under the fault guard. A step may be cut off by a fault, and is
 * run again on a new attachment after STORE_MOVED or SEKALI_DAMAGED. It calls nothing of the
 * application's that may block, fork or jump. */
#ifndef SEKALI_HANDLE_H
#define SEKALI_HANDLE_H

#include "store/store.h"

struct query;
struct upstream;

/* What a handle asks of its upstream, which is a layer above it. upstream/open.c fills it in. */
struct upstream_calls {
    bool (*keep_up)(sekali *cache);
    void (*start_lookup)(void);
    void (*describe)(sekali *cache, struct query *query);
    void (*abandon_thread)(void);
};

/* Never NULL. If it gives a `*result` other than SEKALI_OK, the handle will have no store. */
sekali *handle_new(const char *store, const sekali_options *options, sekali_result *result,
                   char why[SEKALI_TEXT_SIZE]);

void handle_set_upstream(sekali *cache, struct upstream *upstream,
                         const struct upstream_calls *calls);

/* Attaches a new handle to its store, unless `result` is trouble, which then stays its status. */
void handle_start(sekali *cache, sekali_result result, const char *why);

void handle_free(sekali *cache);

/* `stripe` is below STRIPES, and differs between processors. */
typedef sekali_result handle_step(struct store *store, void *argument, unsigned stripe);

/* The step's result, or the trouble that keeps the handle from a store. */
sekali_result handle_run(sekali *cache, handle_step *step, void *argument);

/* For a step that writes: trouble becomes the handle's status. */
sekali_result handle_run_writer(sekali *cache, handle_step *step, void *argument);

/* Moves to the store that is at the path now, which takes a system call. A removal needs that:
 * made in a store that has just been removed, it would miss a value in the next one. */
void handle_follow_path(sekali *cache);

/* Of the store that it last attached to, or 0. */
uint64_t handle_generation(const sekali *cache);

/* A value was stored, so earlier trouble with writing is over. */
void handle_note_health(sekali *cache);

/* It lasts until a value is stored, or the handle attaches anew. */
void handle_set_status(sekali *cache, sekali_result status, const char *why);

/* Whether its store was chosen by a name, not a path. */
bool handle_is_named(const sekali *cache);

const sekali_options *handle_options(const sekali *cache);

/* NULL if it has none. */
struct upstream *handle_upstream(const sekali *cache);
const struct upstream_calls *handle_upstream_calls(const sekali *cache);

/* Sees to it that this thread's markers are abandoned when it exits. */
void handle_watch_thread(void);

#endif
