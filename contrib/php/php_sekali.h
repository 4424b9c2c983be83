/* What the files of the PHP extension share.
 *
 * Two rules hold throughout:
 *  - A fatal error is a longjmp(). It must not cross the library's frames, so a callback from
 *    the library either cannot raise one, or stops it until the library has returned.
 *  - PHP code can call the cache again. None runs between building the one key and its last use,
 *    unless the key is set aside first.
 */
#ifndef PHP_SEKALI_H
#define PHP_SEKALI_H

#include <php.h>
#include <sekali.h>
#include <zend_exceptions.h>

#if PHP_VERSION_ID < 80200
#error "sekali needs PHP 8.2 or later"
#endif

/* What a store is opened with. Cache objects share a handle if all of it is the same. */
struct ext_settings {
    char *name;     /* or an absolute path */
    char *upstream; /* NULL leaves this and the secret to the environment */
    char *upstream_secret;
    uint64_t max_size;
    uid_t user;
};

/* An open store. It outlives the request. */
struct ext_store {
    sekali *handle;
    char trouble[SEKALI_TEXT_SIZE]; /* waits to be logged, unless empty */
    struct ext_store *next;
    size_t users; /* Cache objects and computations */
    struct ext_settings settings;
};

enum { EXT_MAX_NOTICES = 64 };

/* One set for each thread of a thread-safe PHP. */
ZEND_BEGIN_MODULE_GLOBALS(sekali)
sekali_key *key;
struct ext_store *stores;             /* the most recently opened first */
struct ext_computation *computations; /* the most recently begun first */
struct ext_refresh *refreshes;
sekali_keeper keeper;
struct ext_kept *released; /* that this request may still be using */
uint64_t request;          /* counts them, from 1 */
bool refreshes_are_next;   /* the script's own shutdown functions have run */
bool inside_library;       /* PHP is allocating for it */
bool fault_guard;
size_t notice_count;
zend_ulong notices[EXT_MAX_NOTICES];
ZEND_END_MODULE_GLOBALS(sekali)

ZEND_EXTERN_MODULE_GLOBALS(sekali)
#define SEKALI_G(member) ZEND_MODULE_GLOBALS_ACCESSOR(sekali, member)

#ifdef ZTS
ZEND_TSRMLS_CACHE_EXTERN()
#endif

static inline bool ext_has_nul(const zend_string *text)
{
    return strlen(ZSTR_VAL(text)) != ZSTR_LEN(text);
}

/* exit() travels as an exception too, and has to go on. */
static inline bool ext_is_exit(const zend_object *exception)
{
    return zend_is_unwind_exit(exception) || zend_is_graceful_exit(exception);
}

/* The arguments of one call. */
struct ext_call {
    struct ext_store *store;
    zend_string *name_space;
    HashTable *fields; /* NULL: `text` is the one field */
    zend_string *text;
    zval *tags; /* or NULL */
    sekali_policy policy;
};

/* ---- cache.c ---- */

void ext_register_cache(void);

/* ---- arguments.c. Those that give a bool give false after throwing. ---- */

bool ext_convert_duration(zval *given, uint32_t position, int64_t *ms);

/* An absent or null argument leaves the default in `ms`. */
static zend_always_inline bool ext_read_duration(zval *given, uint32_t position, int64_t *ms)
{
    return !given || Z_TYPE_P(given) == IS_NULL || ext_convert_duration(given, position, ms);
}

bool ext_check_tags(zval *tags, uint32_t position);

/* `tags` is one tag or an array of them. What is no tag is passed over. */
typedef void ext_tag_visitor(void *context, const char *tag, size_t size);
void ext_each_tag(zval *tags, ext_tag_visitor *visit, void *context);
bool ext_each_tag_argument(zend_execute_data *execute_data, ext_tag_visitor *visit, void *context);

/* Calls one of PHP's functions, unless it is missing or disabled. A NULL `result` drops it. */
void ext_call_function(const char *name, zval *result, uint32_t count, zval *arguments);

/* ---- alias.c ---- */

enum { EXT_ALIAS_BYTES = 1280 };

struct ext_alias {
    sekali_alias alias;
    zend_ulong words[EXT_ALIAS_BYTES / sizeof(zend_ulong)];
};

/* The call's alias, made in `room`. NULL if its key is too long, or is not plain data. */
const sekali_alias *ext_alias(struct ext_alias *room, const struct ext_call *call);

/* ---- fetch.c ---- */

/* False on a miss, which leaves `result` null. */
bool ext_get(struct ext_call *call, zval *result);
void ext_fetch(struct ext_call *call, zval *compute, bool may_defer, zval *result);

/* The callback of the thread's keeper. */
void *ext_keep_result(void *lookup, const sekali_value *stored, size_t *bytes);

/* ---- kept.c ---- */

/* Its strings and arrays follow it in memory. */
struct ext_kept {
    zval value;
    uint64_t given_in; /* the last request that got it */
    size_t bytes;
    struct ext_kept *next;
};

/* An immutable copy of a raw value or of what it was decoded to. NULL if there can be none. */
struct ext_kept *ext_keep(const sekali_value *stored, const zval *decoded, size_t *bytes);
void ext_release_kept(void *released);

/* Between requests. */
void ext_free_released(zend_sekali_globals *globals);

/* ---- computations.c ---- */

/* A callback of fetch() that has yet to return. */
struct ext_computation {
    struct ext_computation *next;
    struct ext_computation *enclosing;
    struct ext_store *store;
    sekali_flight *flight; /* NULL if it bypasses the cache, or has ended */
    sekali_inputs *inputs; /* NULL until the callback uses the cache */
    zend_fiber *fiber;     /* valid while `is_running` */
    size_t users;
    bool is_running;
    bool is_discarded;
};

/* The computation that the running code is part of, or NULL. */
struct ext_computation *ext_current_computation(void);
sekali_inputs *ext_inputs_of(struct ext_computation *computation);

/* Makes the call report to the current computation, which it gives, retained; or NULL. */
struct ext_computation *ext_join_computation(struct ext_call *call);

struct ext_computation *ext_computation_new(struct ext_store *store, sekali_flight *flight,
                                            struct ext_computation *enclosing);

/* Runs the callback and stores its result. After an exception the flight is still open. */
void ext_compute(struct ext_computation *computation, const zend_string *name_space, zval *compute,
                 zval *result);
sekali_flight *ext_take_flight(struct ext_computation *computation);

/* The last user abandons the flight. NULL is allowed. */
void ext_computation_release(struct ext_computation *computation);

/* Keeps the current result, and those that enclose it, out of the store. */
void ext_discard_results(void);
void ext_abandon_flights(void);
void ext_free_computations(void);

/* ---- refresh.c ---- */

bool ext_can_defer(zval *compute);

/* Takes over the caller's hold on the computation. */
void ext_defer(struct ext_computation *computation, zend_string *name_space, zval *compute);
void ext_run_refreshes(void);
void ext_drop_refreshes(void);

/* ---- fields.c ---- */

void ext_register_fields(void);

/* The one key, rebuilt. A field that has no fingerprint leaves it rejected. */
sekali_key *ext_key(const struct ext_call *call);

/* ---- values.c ---- */

enum { EXT_MAX_DEPTH = 4096 }; /* the default of unserialize_max_depth */

/* The bytes to store and their tag. NULL if there are none: `why` then has the reason, and an
 * exception is pending only if the script is exiting. */
zend_string *ext_encode(zval *value, sekali_tag *tag, char why[SEKALI_TEXT_SIZE]);

/* The reverse, for anything but a raw value. It fails in the same way, leaving `result` null. */
bool ext_decode(const sekali_value *stored, zval *result, char why[SEKALI_TEXT_SIZE]);

/* ---- lossless.c. Both give false, and the reason, for a value that cannot be stored. ---- */

bool ext_check_value(zval *value, char why[SEKALI_TEXT_SIZE]);

/* `text` starts with the output of serialize(), and ends in a NUL. `layout` gets a hash of the
 * properties that its classes declare now, or 0 if it names none. Without `layout`, the text must
 * instead name each property that needs a value. Autoloaders may run. */
bool ext_check_serialized(const char *text, size_t size, uint64_t *layout,
                          char why[SEKALI_TEXT_SIZE]);

/* ---- stores.c ---- */

/* `path` itself, or `buffer` holding it below the script's directory. NULL if it does not fit. */
char *ext_absolute_path(char *path, char buffer[MAXPATHLEN]);

/* The thread's handle for these settings, opened if it has none. */
struct ext_store *ext_store_acquire(const struct ext_settings *settings);
void ext_store_release(struct ext_store *store);
void ext_close_stores(struct ext_store *first);

/* ---- log.c ---- */

/* Logs what the library reported during the last call, if anything. */
void ext_log_trouble(struct ext_store *store);

/* Logs that `what` happened in a namespace, unless this thread has logged it before. */
void ext_log_once(const zend_string *name_space, const char *what, const char *why);

/* For SEKALI_TOO_LARGE: the value's size, the limit and the remedy. Returns `text`. */
char *ext_describe_too_large(const struct ext_store *store, size_t size,
                             char text[SEKALI_TEXT_SIZE]);

void ext_describe_exception(zend_object *exception, char text[SEKALI_TEXT_SIZE]);

/* Logs an exception that the application will not see, and releases it. */
void ext_log_failed_refresh(const zend_string *name_space, zend_object *exception);

#endif
