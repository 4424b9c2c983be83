/* Threads count themselves in and out of a handle, each processor on a line of its own. An
 * attachment that is no longer current is freed once every count has been seen at zero.
 *
 * `registry_mutex` guards the list of handles and all of a handle that is not atomic. */
#include "cache/handle.h"

#include "local/table.h"
#include "store/environment.h"
#include "store/gate.h"
#include "store/markers.h"
#include "store/session.h"
#include "system/clock.h"
#include "system/host.h"
#include "upgrade/format1.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHECK_INTERVAL_MS = 100, STEP_ATTEMPTS = 256, DAMAGE_ATTEMPTS = 4 };

/* A step was cut off. It never reaches the library's callers. */
#define STORE_FAULTED ((sekali_result)101)

struct sekali {
    struct {
        alignas(2 * CACHE_LINE) _Atomic uint32_t count;
    } callers[STRIPES];
    _Atomic(struct store *) current;
    _Atomic int64_t next_check_ms;
    struct store *detached;
    _Atomic sekali_result status;
    uint32_t stripes_to_drain;
    bool has_location;
    _Atomic bool is_checking;
    _Atomic bool has_import; /* pending, as of the last check */
    _Atomic uint64_t generation;
    _Atomic uint64_t logged_generation; /* of the store whose limit and import have been logged */
    _Atomic int64_t next_refresh_ms;
    struct upstream *upstream;
    const struct upstream_calls *upstream_calls;
    sekali *next;
    sekali_options options;
    char why[SEKALI_TEXT_SIZE];
    struct location location;
};

static pthread_mutex_t registry_mutex = PTHREAD_MUTEX_INITIALIZER;
static sekali *registry;
static pthread_key_t thread_watch;
static bool has_thread_watch;
static void (*_Atomic abandon_upstream_claims)(void);

/* Stands in when a handle cannot be allocated. */
static sekali out_of_memory;

static void free_attachment(struct store *store)
{
    environment_close(store);
    session_end(store);
    store_free(store);
}

static void free_detached(sekali *cache)
{
    for (unsigned stripe = 0; stripe < STRIPES && cache->detached; stripe++) {
        if (cache->callers[stripe].count == 0)
            cache->stripes_to_drain &= ~(1U << stripe);
    }
    while (cache->detached && cache->stripes_to_drain == 0) {
        struct store *store = cache->detached;
        cache->detached = store->next_detached;
        free_attachment(store);
    }
}

static void log_message(sekali *cache, sekali_result trouble, const char *why)
{
    char text[LOCATION_PATH_SIZE + SEKALI_TEXT_SIZE + 16];
    if (!cache->options.log)
        return;
    snprintf(text, sizeof text, "store %s: %s", cache->location.path, why);
    cache->options.log(cache->options.context, trouble, text);
}

static void set_status(sekali *cache, sekali_result status, const char *why)
{
    pthread_mutex_lock(&registry_mutex);
    bool is_news = atomic_exchange(&cache->status, status) != status;
    snprintf(cache->why, sizeof cache->why, "%s", why);
    pthread_mutex_unlock(&registry_mutex);
    if (is_news && status != SEKALI_OK)
        log_message(cache, status, why);
}

static sekali_result reattach(sekali *cache, bool *replaced, char *why)
{
    struct store *old = cache->current;
    struct store *fresh = NULL;
    sekali_result result = store_attach(&cache->location, &fresh, why);
    if (old && fresh)
        session_hand_over(old, fresh);
    *replaced |= fresh && fresh->replaces_damaged;
    cache->current = fresh;
    if (old) {
        old->next_detached = cache->detached;
        cache->detached = old;
        cache->stripes_to_drain = (1U << STRIPES) - 1;
    }
    return result;
}

static sekali_result guarded(struct store *store, handle_step *step, void *argument,
                             unsigned stripe)
{
    struct guard guard;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.recovery, 0) != 0) {
        guard_leave(&guard);
        return STORE_FAULTED;
    }
    sekali_result result = store_has_moved(store) ? STORE_MOVED : step(store, argument, stripe);
    guard_leave(&guard);
    return result;
}

static sekali_result note_state(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    sekali *cache = argument;
    cache->generation = store->generation;
    cache->has_import = store->control->identity.import == IMPORT_PENDING;
    return SEKALI_OK;
}

/* Attaches anew if the current attachment is `failed`, or a check is due and finds it gone. */
static void refresh(sekali *cache, const struct store *failed, bool replaced)
{
    char why[SEKALI_TEXT_SIZE] = "";
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&registry_mutex);
    const struct store *store = cache->current;
    int64_t now_ms = clock_ms(CLOCK_MONOTONIC_COARSE);
    bool due = now_ms >= cache->next_refresh_ms;
    bool attaches = failed ? store == failed : due && (!store || !store_is_in_place(store));
    sekali_result result = attaches ? reattach(cache, &replaced, why) : SEKALI_OK;
    bool is_news = attaches && atomic_exchange(&cache->status, result) != result;
    if (attaches)
        snprintf(cache->why, sizeof cache->why, "%s", why);
    if (attaches || (due && !failed))
        cache->next_refresh_ms = now_ms + CHECK_INTERVAL_MS;
    if (cache->current)
        guarded(cache->current, note_state, cache, 0);
    free_detached(cache);
    pthread_mutex_unlock(&registry_mutex);
    pthread_setcancelstate(cancel_state, NULL);

    if (result != SEKALI_OK && is_news)
        log_message(cache, result, why);
    else if (attaches && replaced)
        log_message(cache, SEKALI_DAMAGED, "it was damaged, and is replaced by an empty one");
}

static sekali_result do_nothing(struct store *store, void *argument, unsigned stripe)
{
    (void)store;
    (void)argument;
    (void)stripe;
    return SEKALI_OK;
}

struct notices {
    uint64_t generation;
    uint64_t max_size;
    bool was_resized;
    sekali_result refusal;
    char why[SEKALI_TEXT_SIZE];
};

static sekali_result read_notices(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct notices *notices = argument;
    notices->generation = store->generation;
    notices->max_size = store->max_size;
    notices->was_resized = without_check(store->limit_word) % 2;
    guard_defer_cancellation();
    notices->refusal = import_refusal(store, notices->why);
    return SEKALI_OK;
}

/* What the caller would not expect of a store is logged once. */
static void log_notices(sekali *cache)
{
    char sizes[2][SEKALI_UNIT_TEXT_SIZE], word[LOCATION_WORD_SIZE];
    struct notices notices = {0};
    uint64_t asked = cache->location.may_create ? cache->location.max_size : 0;
    if (handle_run(cache, read_notices, &notices) != SEKALI_OK ||
        atomic_exchange(&cache->logged_generation, notices.generation) == notices.generation)
        return;
    if (notices.refusal != SEKALI_OK)
        set_status(cache, notices.refusal, notices.why);
    if (!asked || asked == notices.max_size || (notices.was_resized && asked < notices.max_size))
        return;
    snprintf(notices.why, sizeof notices.why,
             "it keeps its limit of %s, not the %s asked for; to change it, run: "
             "sekali resize -s %s %" PRIu64,
             sekali_format_size(notices.max_size, sizes[0]), sekali_format_size(asked, sizes[1]),
             sekali_format_word(cache->location.path, word, sizeof word), asked);
    log_message(cache, SEKALI_INVALID, notices.why);
}

static void run_import(sekali *cache)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    struct import *import = import_new();
    while (import && handle_run(cache, import_step, import) == SEKALI_OK && import_has_more(import))
        continue;
    if (import)
        import_free(import);
    pthread_setcancelstate(cancel_state, NULL);
}

/* What is done every CHECK_INTERVAL_MS. */
static void check(sekali *cache)
{
    refresh(cache, NULL, false);
    if (cache->current && !atomic_exchange(&cache->is_checking, true)) {
        /* Only on coming to a store, so that no later hit is held up. */
        if (cache->generation != cache->logged_generation) {
            if (cache->has_import)
                run_import(cache);
            log_notices(cache);
        }
        cache->is_checking = false;
    }
    /* Last, so that no other thread serves from a store that has yet to catch up. */
    int64_t next_ms = cache->next_refresh_ms;
    if (!cache->upstream || cache->upstream_calls->keep_up(cache))
        cache->next_check_ms = next_ms;
}

/* Returns whether it retired the store. A reader that a punch has overtaken can fault on a full
 * filesystem, so outside the gate it takes a second fault to show damage. */
static bool recover(struct store *store, sekali_result result, int failures)
{
    bool is_doubtful = result == STORE_FAULTED && failures == 1 && !gate_is_mine(store);
    bool retires = !is_doubtful && store->location->may_create &&
                   guarded(store, do_nothing, NULL, 0) != STORE_MOVED;
    if (retires)
        files_retire(store->location, store->control_file);
    gate_abandon(store);
    return retires;
}

/* An atomic addition takes a tenth of a repeated hit. */
static inline void count_caller(sekali *cache, unsigned stripe, int change)
{
    _Atomic uint32_t *count = &cache->callers[stripe].count;
    if (cache->options.flags & SEKALI_OPEN_ONE_THREAD)
        store_relaxed(count, load_relaxed(count) + (uint32_t)change);
    else
        *count += (uint32_t)change;
}

sekali_result handle_run(sekali *cache, handle_step *step, void *argument)
{
    if (!cache || !cache->has_location)
        return cache && cache != &out_of_memory ? cache->status : SEKALI_NO_MEMORY;
    for (int attempt = 0, failures = 0; attempt < STEP_ATTEMPTS && failures < DAMAGE_ATTEMPTS;
         attempt++) {
        if (clock_ms(CLOCK_MONOTONIC_COARSE) >= load_relaxed(&cache->next_check_ms))
            check(cache);
        unsigned stripe = (unsigned)sched_getcpu() % STRIPES;
        count_caller(cache, stripe, 1);
        struct store *store = cache->current;
        sekali_result result = store ? guarded(store, step, argument, stripe) : cache->status;
        bool has_failed = store && (result == SEKALI_DAMAGED || result == STORE_FAULTED);
        bool replaced = has_failed && recover(store, result, ++failures);
        count_caller(cache, stripe, -1);
        if (store ? result != STORE_MOVED && !has_failed : result != SEKALI_OK)
            return result;
        refresh(cache, store, replaced);
    }
    set_status(cache, SEKALI_DAMAGED, "it is damaged; the next program that caches replaces it");
    return SEKALI_DAMAGED;
}

static sekali_result leave_if_removed(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    return store_control_is_in_place(store) ? SEKALI_OK : STORE_MOVED;
}

void handle_follow_path(sekali *cache)
{
    handle_run(cache, leave_if_removed, NULL);
}

sekali_result handle_run_writer(sekali *cache, handle_step *step, void *argument)
{
    sekali_result result = handle_run(cache, step, argument);
    bool is_trouble = result == SEKALI_NO_MEMORY || result == SEKALI_UNUSABLE ||
                      result == SEKALI_NO_ROOM || result == SEKALI_BUSY;
    if (is_trouble && cache && cache->current && cache->status != result) {
        char why[SEKALI_TEXT_SIZE], word[LOCATION_WORD_SIZE];
        if (result == SEKALI_UNUSABLE && errno == FOREIGN_LMDB_ERRNO)
            snprintf(why, sizeof why,
                     "cannot write: it was made with another major version of LMDB; once all its "
                     "programs use the same one, empty it with sekali prune --all -s %s",
                     sekali_format_word(cache->location.path, word, sizeof word));
        else if (result == SEKALI_UNUSABLE)
            location_failure("write", why);
        else
            snprintf(why, sizeof why, "cannot write: %s", sekali_describe(result));
        set_status(cache, result, why);
    }
    return result;
}

void handle_note_health(sekali *cache)
{
    if (cache->status != SEKALI_OK && cache->current)
        set_status(cache, SEKALI_OK, "");
}

void handle_set_status(sekali *cache, sekali_result status, const char *why)
{
    set_status(cache, status, why);
}

uint64_t handle_generation(const sekali *cache)
{
    return cache ? cache->generation : 0;
}

bool handle_is_named(const sekali *cache)
{
    return cache && cache->has_location && cache->location.named;
}

const sekali_options *handle_options(const sekali *cache)
{
    return cache ? &cache->options : &out_of_memory.options;
}

struct upstream *handle_upstream(const sekali *cache)
{
    return cache ? cache->upstream : NULL;
}

const struct upstream_calls *handle_upstream_calls(const sekali *cache)
{
    return cache->upstream_calls;
}

void handle_set_upstream(sekali *cache, struct upstream *upstream,
                         const struct upstream_calls *calls)
{
    cache->upstream = upstream;
    cache->upstream_calls = calls;
    abandon_upstream_claims = calls->abandon_thread;
}

static sekali_result abandon_markers(struct store *store, void *argument, unsigned stripe)
{
    (void)argument;
    (void)stripe;
    markers_abandon_thread(store);
    return SEKALI_OK;
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    if (abandon_upstream_claims)
        abandon_upstream_claims();
    pthread_mutex_lock(&registry_mutex);
    for (sekali *cache = registry; cache; cache = cache->next) {
        if (cache->current)
            guarded(cache->current, abandon_markers, NULL, 0);
    }
    pthread_mutex_unlock(&registry_mutex);
}

void handle_watch_thread(void)
{
    if (has_thread_watch)
        pthread_setspecific(thread_watch, &thread_watch);
}

static void before_fork(void)
{
    pthread_mutex_lock(&registry_mutex);
    pthread_mutex_lock(&session_mutex);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&session_mutex);
    pthread_mutex_unlock(&registry_mutex);
}

/* The other threads and the sessions stay with the parent. */
static void after_fork_in_child(void)
{
    host_forget_this_thread();
    for (sekali *cache = registry; cache; cache = cache->next) {
        for (unsigned stripe = 0; stripe < STRIPES; stripe++)
            cache->callers[stripe].count = 0;
        cache->is_checking = false;
        if (cache->current)
            session_forget(cache->current);
        for (struct store *store = cache->detached; store; store = store->next_detached)
            session_forget(store);
    }
    after_fork();
}

static void hook_into_process(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    has_thread_watch = pthread_key_create(&thread_watch, on_thread_exit) == 0;
}

int sekali_is_disabled(void)
{
    const char *setting = secure_getenv("SEKALI_DISABLE");
    return setting && *setting && strcmp(setting, "0") != 0;
}

sekali *handle_new(const char *store, const sekali_options *options, sekali_result *result,
                   char why[SEKALI_TEXT_SIZE])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sekali *cache = aligned_alloc(alignof(sekali), sizeof *cache);
    if (!cache) {
        *result = SEKALI_NO_MEMORY;
        return &out_of_memory;
    }
    *cache = (sekali){.options = SEKALI_OPTIONS_INIT};
    /* A program that was built with an older header gives shorter options. */
    if (options)
        memcpy(&cache->options, options,
               options->struct_size < sizeof *options ? offsetof(sekali_options, upstream)
                                                      : sizeof *options);
    pthread_once(&once, hook_into_process);
    if (!(cache->options.flags & SEKALI_OPEN_NO_FAULT_GUARD))
        guard_install();

    *result = location_choose(&cache->location, store, &cache->options, why);
    cache->location.older_store_size = format1_size;
    if (sekali_is_disabled()) {
        cache->options.log = NULL; /* it is no trouble */
        *result = SEKALI_DISABLED;
        snprintf(why, SEKALI_TEXT_SIZE, "%s", sekali_describe(*result));
    }
    return cache;
}

void handle_start(sekali *cache, sekali_result result, const char *why)
{
    if (cache == &out_of_memory)
        return;
    cache->has_location = result == SEKALI_OK;
    pthread_mutex_lock(&registry_mutex);
    cache->next = registry;
    registry = cache;
    pthread_mutex_unlock(&registry_mutex);
    if (cache->has_location)
        check(cache);
    else
        set_status(cache, result, why);
}

void handle_free(sekali *cache)
{
    if (!cache || cache == &out_of_memory)
        return;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&registry_mutex);
    sekali **link = &registry;
    while (*link != cache)
        link = &(*link)->next;
    *link = cache->next;
    cache->stripes_to_drain = 0;
    free_detached(cache);
    if (cache->current)
        free_attachment(cache->current);
    pthread_mutex_unlock(&registry_mutex);
    pthread_setcancelstate(cancel_state, NULL);
    table_free_own();
    free(cache);
}

sekali_result sekali_status(sekali *cache)
{
    if (!cache || cache == &out_of_memory)
        return SEKALI_NO_MEMORY;
    if (cache->has_location)
        handle_run(cache, do_nothing, NULL);
    return cache->status;
}

char *sekali_status_text(sekali *cache, char text[SEKALI_TEXT_SIZE])
{
    enum { SHOWN_PATH = 200, SHOWN_CAUSE = 300 };
    sekali_result status = sekali_status(cache);
    pthread_mutex_lock(&registry_mutex);
    snprintf(text, SEKALI_TEXT_SIZE, "store %.*s: %.*s", SHOWN_PATH, sekali_path(cache),
             SHOWN_CAUSE, cache && cache->why[0] ? cache->why : sekali_describe(status));
    pthread_mutex_unlock(&registry_mutex);
    return text;
}

const char *sekali_path(const sekali *cache)
{
    return cache ? cache->location.path : "";
}
