/* sekali: a cache that the processes of one Linux host share, with no server.
 *
 * Caveats first:
 *  - A value is only as right as its key. Put every input in the key, the code's release too:
 *    the store outlives a deploy.
 *  - Trouble in the cache never fails a call that can compute. sekali_open() always gives a usable
 *    handle, and sekali_status() says why it bypasses. The library never prints, exits or aborts.
 *  - sekali_open() installs handlers for SIGBUS, SIGSEGV and SIGFPE, to survive a store that is
 *    truncated or damaged. They pass on every other fault. See SEKALI_OPEN_NO_FAULT_GUARD.
 *  - A handle may be shared by threads and carried across fork(). A value, a flight and a key
 *    with file fields belong to one thread at a time.
 *
 * Conventions:
 *  - Calls return a sekali_result. Negative results are errors.
 *  - Structs that begin with `struct_size` can grow; start them from their _INIT macro.
 *  - The library keeps no pointer that it is given, unless the call says so.
 */
#ifndef SEKALI_H
#define SEKALI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct sekali sekali;
typedef struct sekali_key sekali_key;
typedef struct sekali_flight sekali_flight;
typedef struct sekali_inputs sekali_inputs;

/* ---- Results ---- */

typedef enum sekali_result {
    SEKALI_OK = 0,
    SEKALI_HIT = 1,    /* served from the cache */
    SEKALI_MISS = 2,   /* not in the cache; sekali_fetch() has computed it */
    SEKALI_BYPASS = 3, /* the cache or the key was unusable; sekali_fetch() has computed it */

    SEKALI_FAILED = -1,            /* the caller's computation failed */
    SEKALI_INTERRUPTED = -2,       /* a callback asked to stop */
    SEKALI_INVALID = -3,           /* a wrong argument, or a key with a name used twice */
    SEKALI_NO_MEMORY = -4,         /* an allocation or a mapping failed */
    SEKALI_NO_STORE = -5,          /* it does not exist, and SEKALI_OPEN_EXISTING was given */
    SEKALI_UNTRUSTED = -6,         /* someone else could have written the store */
    SEKALI_UNUSABLE = -7,          /* the system refuses: permissions, limits, kind of filesystem */
    SEKALI_DAMAGED = -8,           /* the store was damaged, and is being replaced */
    SEKALI_NO_ROOM = -9,           /* the filesystem is full */
    SEKALI_BUSY = -10,             /* other processes held the write lock for too long */
    SEKALI_TOO_LARGE = -11,        /* the value is over half the size limit */
    SEKALI_INPUT_UNREADABLE = -12, /* a file field is unreadable, a FIFO or a symlink loop */
    SEKALI_INPUT_TOO_LARGE = -13,  /* a directory is past the bounds of its field */
    SEKALI_INPUT_CHANGED = -14,    /* a file field changed after the lookup */
    SEKALI_SUPERSEDED = -15,       /* the key was put, deleted or cleared during the computation */
    SEKALI_CROWDED = -16,          /* too many computations are in flight in the store */
    SEKALI_NEEDS_TTL = -17,        /* the computation used the outside world, and has no TTL */
    SEKALI_EDITS_INPUT = -18,      /* it changed a file that it had read */
    SEKALI_INPUTS_UNKNOWN = -19,   /* what it depends on could not be found */
    SEKALI_DISABLED = -20,         /* $SEKALI_DISABLE is set */
    SEKALI_NOT_A_COUNTER = -21,    /* the value is no integer, or the sum would overflow */
    SEKALI_PINNED_FULL = -22,      /* pinned entries take their whole share of the store */
    SEKALI_APPENDS = -23,          /* the computation appended to a file that it did not read */
    SEKALI_UNREACHABLE = -24,      /* the upstream did not take it, so other hosts have not heard */
    SEKALI_OTHER_OWNER = -25       /* a removal's store is missing, and another user has its name */
} sekali_result;

/* A static phrase for a result. */
const char *sekali_describe(sekali_result result);

/* The library's release, such as "0.2.0". */
const char *sekali_version(void);

/* ---- Sizes and durations ---- */

#define SEKALI_FOREVER INT64_MAX
#define SEKALI_TEXT_SIZE 512 /* room for any message of this library */

/* "512K", "1.5G", "16MiB": powers of 1024, in any letter case. SEKALI_OK or SEKALI_INVALID. */
sekali_result sekali_parse_size(const char *text, uint64_t *bytes);

/* "250ms", "1h30m", "7d", "forever"; a bare number is seconds. SEKALI_OK or SEKALI_INVALID. */
sekali_result sekali_parse_duration(const char *text, int64_t *milliseconds);

/* Short forms for people, such as "1.5 MiB" and "2m05s". Both return `text`. */
#define SEKALI_UNIT_TEXT_SIZE 24
char *sekali_format_size(uint64_t bytes, char text[SEKALI_UNIT_TEXT_SIZE]);
char *sekali_format_duration(double seconds, char text[SEKALI_UNIT_TEXT_SIZE]);

/* A path or name as one word for a shell, or "(PATH)" if that needs over `size` bytes. Returns
 * `text`. */
#define SEKALI_WORD_SIZE(length) (7 * (length) + 3) /* always enough */
char *sekali_format_word(const char *word, char *text, size_t size);

/* ---- Stores ---- */

#define SEKALI_SMALLEST_STORE (UINT64_C(4) << 20)
#define SEKALI_LARGEST_STORE (UINT64_C(64) << 30)

enum {
    SEKALI_OPEN_EXISTING = 1 << 0, /* never create or replace a store; follow one that appears */
    SEKALI_OPEN_NO_FAULT_GUARD = 1 << 1, /* for hosts that forbid signal handlers */
    SEKALI_OPEN_ONE_THREAD = 1 << 2, /* no two threads use the handle at once; hits are faster */
};

typedef struct sekali_options {
    size_t struct_size;
    /* Of a new store. A smaller store grows to it, unless sekali_resize() set its limit.
     * 0: SEKALI_MAX_SIZE, or the default. */
    uint64_t max_size;
    unsigned flags; /* SEKALI_OPEN_* */
    /* Called once each time the status turns to another trouble, and with SEKALI_INVALID when
     * `max_size` is not applied, and with SEKALI_UNREACHABLE when the upstream begins to fail. */
    void (*log)(void *context, sekali_result trouble, const char *message);
    /* Called about ten times a second, on the caller's thread, while long hashing goes on. */
    void (*hashing)(void *context, const char *path, uint64_t bytes_done, uint64_t bytes_total);
    void *context; /* for both; kept until sekali_close() */
    /* A Valkey or Redis server through which hosts share values and removals, and the secret that
     * authenticates those values. NULL means $SEKALI_UPSTREAM and $SEKALI_UPSTREAM_SECRET, and an
     * empty address means none. While the server fails, puts and removals take effect in this store
     * and give SEKALI_UNREACHABLE; so do locks and counters, which then take no effect here. */
    const char *upstream;
    const char *upstream_secret;
} sekali_options;
#define SEKALI_OPTIONS_INIT {sizeof(sekali_options), 0, 0, NULL, NULL, NULL, NULL, NULL}

/* Opens the store of that name, or at that path if it has a "/". NULL means $SEKALI_STORE, else
 * "default". Never returns NULL. */
sekali *sekali_open(const char *store, const sekali_options *options);

/* Whether $SEKALI_DISABLE is set to anything but "" or "0". Handles then touch no store. */
int sekali_is_disabled(void);

/* Installs the fault handlers again, where the application has since restored the default action,
 * as it does by removing a handler of its own that was older than they. */
void sekali_restore_fault_guard(void);

/* Whether $SEKALI_UPSTREAM is set to anything but spaces. */
int sekali_has_upstream(void);

/* End the handle's calls and flights first. NULL is allowed. */
void sekali_close(sekali *cache);

/* SEKALI_OK, or the trouble that keeps the handle from caching. It clears by itself. */
sekali_result sekali_status(sekali *cache);

/* The status as a sentence that names the path and the cause. Returns `text`. */
char *sekali_status_text(sekali *cache, char text[SEKALI_TEXT_SIZE]);

/* The store's directory; valid until sekali_close(). */
const char *sekali_path(const sekali *cache);

/* The largest value that the store takes now; 0 while it bypasses. */
uint64_t sekali_max_value_size(sekali *cache);

typedef struct sekali_store_info {
    const char *path;
    const char *name;
    const char *owner; /* the name in /etc/passwd, or else the number */
    uint32_t uid;
} sekali_store_info;

/* The named stores that this user can see, which for root is everyone's, by user ID and name. It
 * opens none. Nonzero from `visit` ends the listing with SEKALI_INTERRUPTED. */
sekali_result sekali_list_stores(int (*visit)(void *context, const sekali_store_info *store),
                                 void *context);

/* ---- Keys ----
 *
 * A key is a namespace and named, typed fields in any order. Adding a field cannot fail: the key
 * remembers its first error, and calls that are given it bypass the cache. They do the same for
 * the NULL that sekali_key_new() returns when memory runs out.
 */

#define SEKALI_DIGEST_SIZE 32

sekali_key *sekali_key_new(const char *name_space);
void sekali_key_reset(sekali_key *key, const char *name_space);
void sekali_key_free(sekali_key *key);

void sekali_key_str(sekali_key *key, const char *name, const char *text); /* NULL: as _null */
void sekali_key_strn(sekali_key *key, const char *name, const char *text, size_t size);
void sekali_key_bytes(sekali_key *key, const char *name, const void *data, size_t size);
void sekali_key_int(sekali_key *key, const char *name, int64_t number);
void sekali_key_float(sekali_key *key, const char *name, double number);
void sekali_key_bool(sekali_key *key, const char *name, int truth);
void sekali_key_null(sekali_key *key, const char *name);

/* Groups nest up to 64 deep. Until sekali_key_end(), the calls above and these add ordered items,
 * and their `name` is ignored. A map's items are key, value, key, value. An object is a list
 * marked with the name of its type. */
void sekali_key_list(sekali_key *key, const char *name);
void sekali_key_map(sekali_key *key, const char *name);
void sekali_key_object(sekali_key *key, const char *name, const char *type);
void sekali_key_end(sekali_key *key);

/* The content of a file or directory tree, or of the paths that match a pattern ("**" crosses
 * directories). It is read at each lookup, and checked again before a result is stored. A missing
 * file is a content of its own. These cannot be items of a group. */
void sekali_key_file(sekali_key *key, const char *name, const char *path);
void sekali_key_glob(sekali_key *key, const char *name, const char *pattern);

/* As sekali_key_file(), but a directory past either bound gives SEKALI_INPUT_TOO_LARGE. */
void sekali_key_file_bounded(sekali_key *key, const char *name, const char *path,
                             uint64_t max_files, uint64_t max_bytes);

/* Leaves a path, which need not exist yet, out of this key's trees and patterns. */
void sekali_key_exclude(sekali_key *key, const char *path);

/* Tags what is stored under this key, for sekali_invalidate(). A tag is no part of the digest. */
#define SEKALI_MAX_TAGS 4096
void sekali_key_tag(sekali_key *key, const char *tag, size_t size);

/* Marks the key as unusable, for an input that has no fingerprint. Calls count as bypassed. */
void sekali_key_reject(sekali_key *key, const char *reason);

/* SEKALI_OK or the key's error; its text names the field or file, and lives as long as the error.
 * Errors of file fields appear when the key is used. */
sekali_result sekali_key_status(const sekali_key *key);
const char *sekali_key_status_text(const sekali_key *key);

/* The first path or pattern that named nothing when the key was last used, or NULL. That is no
 * error, but may be a typing mistake. It lives until the key is changed. */
const char *sekali_key_missing_file(const sekali_key *key);

/* The key's SHA-256. File fields are hashed afresh. */
sekali_result sekali_key_digest(sekali_key *key, unsigned char digest[SEKALI_DIGEST_SIZE]);

/* ---- Values ---- */

/* How a value is encoded. It has nothing to do with sekali_key_tag(). */
typedef enum sekali_tag {
    SEKALI_TAG_RAW = 0,
    SEKALI_TAG_PICKLE = 1,
    SEKALI_TAG_PHP = 2,
    SEKALI_TAG_COMMAND = 3,
    SEKALI_TAG_INTEGER = 4 /* in decimal digits */
} sekali_tag;

/* The caller owns it. Its buffer is reused from call to call, until sekali_value_free(). */
typedef struct sekali_value {
    void *data;
    size_t size;
    size_t capacity;
    sekali_tag tag;
    int incomplete; /* an append failed, so it will not be stored */
    /* Optional: acts as realloc() for the buffer, so that a hit lands in the caller's own kind
     * of memory, which the caller then frees. It gets the exact size, and must return. */
    void *(*resize)(struct sekali_value *value, size_t capacity);
} sekali_value;
#define SEKALI_VALUE_INIT {NULL, 0, 0, SEKALI_TAG_RAW, 0, NULL}

sekali_result sekali_value_append(sekali_value *value, const void *data, size_t size);
void sekali_value_free(sekali_value *value);

/* One part of a value that is stored from several places. */
typedef struct sekali_buffer {
    const void *data;
    size_t size;
} sekali_buffer;

/* ---- Policy ---- */

typedef enum sekali_cause {
    SEKALI_CAUSE_NONE = 0, /* no miss */
    SEKALI_CAUSE_UNIQUE,   /* not seen before */
    SEKALI_CAUSE_EXPIRED,
    SEKALI_CAUSE_EVICTED,
    SEKALI_CAUSE_OTHER /* deleted, corrupt, never stored, forced, or the wait ran out */
} sekali_cause;

/* What became of one call. */
typedef struct sekali_report {
    size_t struct_size;
    sekali_cause cause;
    sekali_result trouble;      /* why it bypassed, or why the result was not stored */
    int stale;                  /* a hit past its TTL */
    int coalesced;              /* a hit that waited for another caller */
    int verifying;              /* a hit that was turned into a miss, to compare the results */
    int impure;                 /* ... and they differed; set by the commit */
    double age_seconds;         /* of a hit */
    double compute_seconds;     /* that the hit took to compute */
    double waited_seconds;      /* for another caller */
    char why[SEKALI_TEXT_SIZE]; /* of a miss: "expired", "orders.csv changed"; may hold any bytes */
    int64_t newest_input_ns;    /* of a hit: the latest mtime among its found inputs, or 0 */
} sekali_report;
#define SEKALI_REPORT_INIT                                                                         \
    {sizeof(sekali_report), SEKALI_CAUSE_NONE, SEKALI_OK, 0, 0, 0, 0, 0, 0, 0, {0}, 0}

/* A computation in flight. */
typedef struct sekali_flight_info {
    const char *name_space;
    int64_t owner_pid; /* in the owner's PID namespace */
    double age_seconds;
    unsigned waiters;
} sekali_flight_info;

enum {
    SEKALI_FORCE = 1 << 0,      /* compute even if a value is stored */
    SEKALI_NO_REFRESH = 1 << 1, /* take a stale value without becoming the one who refreshes it */
    SEKALI_UNCOUNTED = 1 << 2,  /* leave this lookup out of the statistics */
    SEKALI_SPAWNS =
        1 << 3, /* the computation waits for child processes, so they never wait for it */
    SEKALI_RAW_IS_USABLE = 1 << 4,       /* ask `usable` only about other tags, which is faster */
    SEKALI_MAP = 1 << 5,                 /* a hit may be a mapping, as from sekali_map() */
    SEKALI_OUTSIDE_IS_CONSTANT = 1 << 6, /* a TTL of SEKALI_FOREVER covers the outside world */
    SEKALI_TOUCH_OUTPUTS = 1 << 7, /* a hit dates found outputs now, even if no input is newer */
    SEKALI_DRY_RUN = 1 << 8,       /* a hit dates none */
    SEKALI_EXISTING = 1 << 9,      /* sekali_increment() makes no counter */
    SEKALI_EVICTABLE = 1 << 10,    /* sekali_add() and sekali_increment() do not pin */
};

/* For bindings: keeps what they decode from a value that is hit again and again, so that later hits
 * need no copy. One thread may use it at a time. It starts as zeroes and the two callbacks, which
 * must not call the library. */
typedef struct sekali_keeper {
    /* Called after `usable`, with its context. Gives an object that no caller can change, and the
     * memory that it takes; or NULL, and then the value is decoded on each hit. */
    void *(*keep)(void *context, const sekali_value *value, size_t *bytes);
    void (*release)(void *kept);
    size_t pending_bytes; /* that were released but cannot be freed yet; they count as in use */
    /* After a hit: NULL, or the kept object. Then the value is empty, and `usable` was not asked.
     */
    void *found;
    struct sekali_table *table; /* the library's */
} sekali_keeper;

/* Releases all that it keeps. */
void sekali_keeper_clear(sekali_keeper *keeper);

/* A binding's own spelling of a key, which it can make faster than the key itself. With one keeper,
 * equal bytes must mean the same key with the same tags, and have the same hash. */
typedef struct sekali_alias {
    const void *data;
    size_t size;   /* not 0 */
    uint64_t hash; /* with well-mixed low bits */
} sekali_alias;

/* The object that was kept by a lookup whose policy had this alias, if that lookup would hit now
 * with this TTL. It counts as that hit. Otherwise NULL, with nothing counted: build the key, and
 * look it up with the alias. A call that needs `verify`, `report` or `used_by` must do that at
 * once. */
void *sekali_recall(sekali *cache, sekali_keeper *keeper, const sekali_alias *alias,
                    int64_t ttl_ms);

typedef struct sekali_policy {
    size_t struct_size;
    int64_t ttl_ms;   /* 0: already expired */
    int64_t stale_ms; /* past the TTL, how long the value is served while one caller refreshes it */
    int64_t wait_ms;  /* for another's computation, before computing too */
    double verify;    /* share of hits to recompute and compare, 0 to 1 */
    unsigned flags;
    sekali_tag tag;        /* of a value given to sekali_put() */
    sekali_report *report; /* optional; filled by the call, and by the commit of its flight */
    /* Optional: called every 10 ms of a wait. Nonzero ends the call with SEKALI_INTERRUPTED. */
    int (*waiting)(void *context, const sekali_flight_info *flight, double waited_seconds);
    void *context; /* for both callbacks */
    /* Optional: zero turns a hit that the caller cannot use into a miss, before it is counted. */
    int (*usable)(void *context, const sekali_value *value);
    /* Optional: the list of the computation that makes this call. It inherits the key's files, and
     * the tags, found inputs, outputs and expiry of the result, and ends when the key's namespace
     * is cleared. It must outlive the flight. */
    sekali_inputs *used_by;
    sekali_keeper *keeper;     /* optional */
    const sekali_alias *alias; /* optional, with a keeper; ignored for a key with file fields */
} sekali_policy;
#define SEKALI_POLICY_INIT                                                                         \
    {sizeof(sekali_policy),                                                                        \
     SEKALI_FOREVER,                                                                               \
     0,                                                                                            \
     30000,                                                                                        \
     0,                                                                                            \
     0,                                                                                            \
     SEKALI_TAG_RAW,                                                                               \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL,                                                                                         \
     NULL}

/* ---- Caching. A NULL policy means the defaults. ---- */

/* Fills `out`, which starts empty, and may set its tag. Nonzero means failure. */
typedef int sekali_compute(void *context, sekali_value *out);

/* The value, computed once across threads and processes. `out` holds it after SEKALI_HIT,
 * SEKALI_MISS and SEKALI_BYPASS; otherwise SEKALI_FAILED or SEKALI_INTERRUPTED. */
sekali_result sekali_fetch(sekali *cache, sekali_key *key, const sekali_policy *policy,
                           sekali_compute *compute, void *context, sekali_value *out);

/* sekali_fetch() in steps. SEKALI_HIT fills `out`. After SEKALI_MISS or SEKALI_BYPASS, compute,
 * then end `*flight` with exactly one of the three calls below; it may be NULL, which they accept.
 * The key may be changed or freed meanwhile. The policy's report must outlive the flight.
 * A flight is abandoned when the thread that began it exits, and a forked child cannot end it. */
sekali_result sekali_begin(sekali *cache, sekali_key *key, const sekali_policy *policy,
                           sekali_value *out, sekali_flight **flight);

/* Stores the result and wakes the waiters. SEKALI_OK, or why it was not stored. */
sekali_result sekali_commit(sekali_flight *flight, const void *data, size_t size, sekali_tag tag);
sekali_result sekali_commit_buffers(sekali_flight *flight, const sekali_buffer *buffers,
                                    size_t count, sekali_tag tag);

/* The computation failed: one waiter takes over. */
void sekali_abandon(sekali_flight *flight);

/* Shortens the TTL that the result will get, for a computation that learns it late. */
void sekali_limit_ttl(sekali_flight *flight, int64_t ttl_ms);

/* For a computation that has written a file of its own key: the result is to be stored under `key`,
 * built again. Only fields whose names start with one of `prefixes` may differ or have been
 * touched; otherwise it gives SEKALI_INPUT_CHANGED. On trouble, nothing is moved. */
sekali_result sekali_flight_move(sekali_flight *flight, sekali_key *key,
                                 const char *const *prefixes, size_t count);

/* As sekali_abandon(). If the flight was refreshing a stale value that is still within its bound,
 * it then gives SEKALI_HIT with that in `out`; else SEKALI_FAILED. sekali_fetch() does this too. */
sekali_result sekali_fall_back(sekali_flight *flight, sekali_value *out);

/* The result is not to be stored: all waiters go ahead at once. `why` picks the counter:
 * SEKALI_TOO_LARGE, SEKALI_INPUT_CHANGED, or SEKALI_OK for a reason of the caller's. With
 * SEKALI_SUPERSEDED, the caller has found the result elsewhere, and no computation is counted. */
void sekali_decline(sekali_flight *flight, sekali_result why);

/* Before a flight ends: says why its result is not stored, for sekali_list_misses(). The text is
 * kept in the store, so it must hold no secret. */
void sekali_flight_note(sekali_flight *flight, const char *why_not_stored);

/* SEKALI_HIT, SEKALI_MISS or SEKALI_BYPASS. Never waits for a computation. */
sekali_result sekali_get(sekali *cache, sekali_key *key, sekali_value *out);
sekali_result sekali_get_with(sekali *cache, sekali_key *key, const sekali_policy *policy,
                              sekali_value *out);

/* As sekali_get_with(), but a value over 64 KiB is not copied: `out->data` is then a private
 * mapping, which starts on a page. The caller may change it, and it stays good whatever becomes of
 * the entry or the handle, until `out` is used again or freed. A value with a `resize` of its own
 * gets a copy. */
sekali_result sekali_map(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         sekali_value *out);

/* The hit that sekali_begin() would give without blocking, else an uncounted SEKALI_MISS. For
 * callers that must prepare to block, such as by releasing an interpreter's lock. It does not try
 * keys with file fields or found inputs, nor policies that verify. */
sekali_result sekali_try(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         sekali_value *out);

/* What a lookup would give, and why, in the policy's report. Changes and counts nothing. */
sekali_result sekali_explain(sekali *cache, sekali_key *key, const sekali_policy *policy);

/* SEKALI_OK, or why it did not take effect. If the key and the store could be used at all, the
 * older value is then gone too. */
sekali_result sekali_put(sekali *cache, sekali_key *key, const void *data, size_t size,
                         const sekali_policy *policy);

/* As sekali_put(), for the buffers' bytes in a row. Large values are not gathered first. */
sekali_result sekali_put_buffers(sekali *cache, sekali_key *key, const sekali_buffer *buffers,
                                 size_t count, const sekali_policy *policy);

/* SEKALI_OK if the key now has no value, whether or not it had one; else why it may still. It
 * needs no lock and no room, so neither other processes nor a full filesystem can stop it. */
sekali_result sekali_delete(sekali *cache, sekali_key *key);

/* As sekali_delete(), and also ends the results of other namespaces that were computed from any
 * entry of the key's. The commit of a SEKALI_FORCE flight ends those too. */
sekali_result sekali_forget(sekali *cache, sekali_key *key);

/* As sekali_delete(), but SEKALI_HIT if it removed a fresh value and SEKALI_MISS if not. Given
 * `only_if`, it removes only a value with those bytes, which releases a lock safely. */
sekali_result sekali_remove(sekali *cache, sekali_key *key, const sekali_buffer *only_if,
                            const sekali_policy *policy);

/* These two end the entries, and the computations under way, of one tag, of one namespace, or of
 * all if that is NULL. They take constant time, and like a delete cannot be held up. */
sekali_result sekali_invalidate(sekali *cache, const char *tag, size_t size);
sekali_result sekali_clear(sekali *cache, const char *name_space);

/* SEKALI_HIT with what is left of the value's TTL, which may be SEKALI_FOREVER; or SEKALI_MISS. */
sekali_result sekali_ttl(sekali *cache, sekali_key *key, const sekali_policy *policy,
                         int64_t *left_ms);

/* ---- Locks and counters ----
 *
 * Each call is atomic across processes. After an error it has changed nothing. What the first two
 * make is pinned: it is not evicted, and all such entries may take an eighth of the limit.
 * To the policy's `used_by` these calls are the outside world, as are sekali_remove() and
 * sekali_ttl().
 */

/* SEKALI_OK if it stored the value, and SEKALI_HIT if the key has one. */
sekali_result sekali_add(sekali *cache, sekali_key *key, const void *data, size_t size,
                         const sekali_policy *policy);

/* Adds to a value of decimal digits, which keeps its TTL and tags. A key with no value starts from
 * zero with the policy's TTL, or gives SEKALI_MISS under SEKALI_EXISTING. `sum` may be NULL. */
sekali_result sekali_increment(sekali *cache, sekali_key *key, int64_t by,
                               const sekali_policy *policy, int64_t *sum);

/* Gives a value the policy's TTL, from now. SEKALI_HIT, or SEKALI_MISS if there is none or it has
 * found inputs. */
sekali_result sekali_touch(sekali *cache, sekali_key *key, const sekali_policy *policy);

/* ---- Found inputs ----
 *
 * A computation reports what it finds itself depending on, and sekali_commit_with() stores that
 * list with the result. Every lookup checks it, and a miss names the item that changed. A key keeps
 * its latest SEKALI_MAX_VARIANTS results, and a put or delete of the key drops them all.
 *
 * Any number of threads may report at once. Reporting cannot fail: the list remembers its first
 * error, and the commit returns it. Every call accepts the NULL that sekali_inputs_new() returns
 * when memory runs out. The calls use open() and lstat(), so a hook on those must not re-enter.
 */

#define SEKALI_MAX_VARIANTS 8
#define SEKALI_MAX_FOUND_PATHS 500000

/* `enclosing` is NULL, or the list of the computation that this one is part of. That list is told
 * all that this one is, and must outlive it. */
sekali_inputs *sekali_inputs_new(sekali_inputs *enclosing);
void sekali_inputs_free(sekali_inputs *inputs);

/* What is about to be done to a path. The bits may be combined. */
enum {
    SEKALI_PATH_PROBE = 1 << 0,       /* access(), chdir(), readlink() */
    SEKALI_PATH_STAT = 1 << 1,        /* times count only for a file that is not also read */
    SEKALI_PATH_TIMES = 1 << 2,       /* a stat whose times count in any case */
    SEKALI_PATH_READ = 1 << 3,        /* read or execute */
    SEKALI_PATH_LIST = 1 << 4,        /* read a directory */
    SEKALI_PATH_EDIT = 1 << 5,        /* open to write without truncating, or set attributes */
    SEKALI_PATH_APPEND = 1 << 6,      /* open to append */
    SEKALI_PATH_REPLACE = 1 << 7,     /* truncate or mkdir(); with _PROBE, unlink() */
    SEKALI_PATH_MOVE_IN = 1 << 8,     /* rename a file or tree to it */
    SEKALI_PATH_WRITTEN = 1 << 9,     /* it has been written already, with all that is under it */
    SEKALI_PATH_NOFOLLOW = 1 << 10,   /* a symlink at its end is itself meant */
    SEKALI_PATH_BY_PYTHON = 1 << 11,  /* a .py counts by content, and __pycache__ not at all */
    SEKALI_PATH_XATTRS = 1 << 12,     /* read or set extended attributes */
    SEKALI_PATH_EITHER_WAY = 1 << 13, /* the outcome is the same whether or not it exists */
};

/* Call it before the access, whether or not that will succeed. A relative path starts from
 * `directory`, which is absolute and free of symlinks; NULL means the working directory. */
void sekali_inputs_path(sekali_inputs *inputs, unsigned access, const char *directory,
                        const char *path);

/* The computation read this environment variable. A NULL value means that it is not set. */
void sekali_inputs_variable(sekali_inputs *inputs, const char *name, const char *value);

/* It may depend on these facts about the process. The bits may be combined. */
enum {
    SEKALI_PROCESS_USER = 1 << 0,
    SEKALI_PROCESS_GROUPS = 1 << 1,
    SEKALI_PROCESS_LIMITS = 1 << 2,     /* as getrlimit() gives them */
    SEKALI_PROCESS_HOST = 1 << 3,       /* all that uname() gives */
    SEKALI_PROCESS_PROCESSORS = 1 << 4, /* how many it may run on */
    SEKALI_PROCESS_ALL = (1 << 5) - 1
};
void sekali_inputs_process(sekali_inputs *inputs, unsigned facts);

/* It did something that cannot be checked, such as "used the network". Its result is then stored
 * only with a TTL, and served only to callers that give one. */
void sekali_inputs_outside(sekali_inputs *inputs, const char *what);

/* It used something that is good for this long. That bounds a result with no TTL of its own. */
void sekali_inputs_expire(sekali_inputs *inputs, int64_t ttl_ms);

/* The result is to carry this tag of `cache`. An invalidation since its flight began counts. */
void sekali_inputs_tag(sekali_inputs *inputs, sekali *cache, const char *tag, size_t size);

/* The list is incomplete, so the result must not be stored. */
void sekali_inputs_reject(sekali_inputs *inputs, const char *reason);

/* Call these two first, and put their arguments in the key. The first leaves out a file, a tree or
 * the paths that match a pattern; a pattern without a "/" matches a name anywhere. The second
 * names a file or tree that the caller saves in the value and restores on a hit. */
void sekali_inputs_ignore(sekali_inputs *inputs, const char *pattern);
void sekali_inputs_restored(sekali_inputs *inputs, const char *path);

/* A path that was reported as relative is checked from the working directory of each lookup. This
 * says where to check one that was reported as absolute, and lies under the working directory. */
typedef enum sekali_anchor {
    SEKALI_ANCHOR_FIXED, /* where it was; the default */
    SEKALI_ANCHOR_MOVES, /* under the lookup's directory, so that another checkout hits */
    SEKALI_ANCHOR_BOTH
} sekali_anchor;
void sekali_inputs_anchor(sekali_inputs *inputs, sekali_anchor anchor);

/* As sekali_commit_buffers(). Nothing is stored if an input changed after it was reported. */
sekali_result sekali_commit_with(sekali_flight *flight, sekali_inputs *inputs,
                                 const sekali_buffer *buffers, size_t count, sekali_tag tag);

/* SEKALI_OK or the list's error, which a commit may add. The text names the path or the cause. */
sekali_result sekali_inputs_status(const sekali_inputs *inputs);
const char *sekali_inputs_status_text(const sekali_inputs *inputs);

/* What sekali_inputs_expire() and inherited results have left, or SEKALI_FOREVER. */
int64_t sekali_inputs_ttl(sekali_inputs *inputs);

typedef struct sekali_input_info {
    const char *kind; /* content, stat, kind, absent, link, listing, output, variable, ... */
    const char *name;
    unsigned access; /* SEKALI_PATH_* that report it again; 0 unless it is a path */
} sekali_input_info;

/* Nonzero ends the listing with SEKALI_INTERRUPTED. */
typedef int sekali_input_visitor(void *context, const sekali_input_info *input);

/* The paths that were reported so far, resolved, and the inherited tags. `visit` must not use the
 * list. */
sekali_result sekali_inputs_list(sekali_inputs *inputs, sekali_input_visitor *visit, void *context);

/* Reports an item of the kind "tag" by its listed name, which may come from another process. */
void sekali_inputs_listed_tag(sekali_inputs *inputs, const char *name);

/* The found inputs of the result that a lookup would give, or else of the key's latest one. */
sekali_result sekali_list_inputs(sekali *cache, sekali_key *key, const sekali_policy *policy,
                                 sekali_input_visitor *visit, void *context);

/* ---- Statistics. Reading them takes no lock. ---- */

typedef enum sekali_counter {
    SEKALI_ENTRIES,
    SEKALI_VALUE_BYTES,
    SEKALI_LOOKUPS,
    SEKALI_HITS,
    SEKALI_COALESCED,
    SEKALI_STALE_HITS,
    SEKALI_MISSES,
    SEKALI_MISSES_UNIQUE,
    SEKALI_MISSES_EXPIRED,
    SEKALI_MISSES_EVICTED,
    SEKALI_MISSES_OTHER,
    SEKALI_BYPASSED,
    SEKALI_SECONDS_SAVED,
    SEKALI_COMPUTED,
    SEKALI_SECONDS_COMPUTING,
    SEKALI_SLOWEST_SECONDS,
    SEKALI_COMPUTE_FAILURES,
    SEKALI_TAKEOVERS,
    SEKALI_WAIT_TIMEOUTS,
    SEKALI_STORED,
    SEKALI_UNSTORED_TOO_LARGE,
    SEKALI_UNSTORED_INPUT_CHANGED,
    SEKALI_UNSTORED_DECLINED,
    SEKALI_UNSTORED_TROUBLE,
    SEKALI_EVICTIONS,
    SEKALI_EXPIRATIONS,
    SEKALI_CORRUPT,
    SEKALI_VERIFIED,
    SEKALI_VERIFY_MISMATCHES,
    SEKALI_BYPASSED_CROWDED,
    SEKALI_UPSTREAM_HITS,
    SEKALI_UPSTREAM_MISSES,
    SEKALI_UPSTREAM_TROUBLE,
    SEKALI_UPSTREAM_TOO_LARGE,
    SEKALI_COUNTER_COUNT
} sekali_counter;

typedef enum sekali_unit {
    SEKALI_UNIT_COUNT,
    SEKALI_UNIT_BYTES,
    SEKALI_UNIT_MICROSECONDS /* the number is in microseconds; show it as seconds */
} sekali_unit;

typedef struct sekali_counter_info {
    const char *name;
    const char *help;
    sekali_unit unit;
    int gauge;  /* can fall, unlike a counter */
    int parent; /* the sekali_counter that this is a part of, or -1 */
} sekali_counter_info;

/* A row of the one counter table; NULL past its end. */
const sekali_counter_info *sekali_counter_describe(sekali_counter counter);

/* Past this many, a new namespace takes the place of an idle, empty one. If there is none, it
 * shares the statistics of SEKALI_POOLED_NAMESPACE. */
#define SEKALI_MAX_NAMESPACES 254
#define SEKALI_POOLED_NAMESPACE "(other)"

/* Names are the users' bytes: escape them before they reach a terminal or a document. A long name
 * is shown cut short, with a suffix that keeps it distinct. */
typedef struct sekali_namespace_stats {
    const char *name;
    const uint64_t *counters; /* indexed by sekali_counter */
} sekali_namespace_stats;

typedef struct sekali_stats {
    unsigned format_version;
    uint64_t store_id; /* changes when the store is replaced */
    uint64_t max_size_bytes;
    uint64_t size_bytes;      /* as du counts it */
    const uint64_t *counters; /* totals over the namespaces below */
    size_t namespace_count;
    const sekali_namespace_stats *namespaces; /* sorted by name */
    double counted_seconds;                   /* since the oldest of their counters began */
} sekali_stats;

/* Here and below, a NULL namespace means all of them. Free `*stats` with sekali_stats_free(). */
sekali_result sekali_stats_read(sekali *cache, const char *name_space, sekali_stats **stats);
void sekali_stats_free(sekali_stats *stats);

/* The RAM that expired entries still hold. It reads a few thousand entries at most, so in a larger
 * store it is an estimate. */
sekali_result sekali_expired_bytes(sekali *cache, const char *name_space, uint64_t *bytes);

/* Zeroes the counters and forgets the diagnosis. Entries stay. */
sekali_result sekali_stats_reset(sekali *cache, const char *name_space);

/* The listings below call `visit` with no lock held. What it is shown lives until it returns, and
 * nonzero from it ends the listing with SEKALI_INTERRUPTED. */

sekali_result sekali_list_flights(sekali *cache, const char *name_space,
                                  int (*visit)(void *context, const sekali_flight_info *flight),
                                  void *context);

typedef struct sekali_entry_info {
    const char *name_space;
    unsigned char digest[SEKALI_DIGEST_SIZE];
    uint64_t size;
    sekali_tag tag;
    int64_t age_ms;
    int64_t ttl_left_ms; /* SEKALI_FOREVER, or 0 once expired */
    double compute_seconds;
    int ever_hit;
    uint64_t locator; /* for sekali_remove_listed() */
} sekali_entry_info;

sekali_result sekali_list_entries(sekali *cache, const char *name_space,
                                  int (*visit)(void *context, const sekali_entry_info *entry),
                                  void *context);

/* As sekali_remove(), for a copy of what that listing showed. */
sekali_result sekali_remove_listed(sekali *cache, const sekali_entry_info *entry);

/* ---- Diagnosis ---- */

typedef struct sekali_miss_info {
    const char *name_space;
    const char *why; /* "orders.csv changed; not stored: used the network"; may hold any bytes */
    double age_seconds;
    double compute_seconds; /* negative after a get or a bypass, where it is not known */
    int bypassed;
} sekali_miss_info;

/* The latest misses and bypasses, the newest first. A computation is listed once it has ended. */
sekali_result sekali_list_misses(sekali *cache, const char *name_space,
                                 int (*visit)(void *context, const sekali_miss_info *miss),
                                 void *context);

typedef struct sekali_finding {
    const char *name_space;
    /* needless_field, unique_field, never_hits, impure, too_small, ttl_too_short, bypassing or
     * waits_run_out */
    const char *kind;
    const char *message; /* what is wrong, with the evidence */
    const char *advice;  /* what to do */
    size_t field_count;
    const char *const *fields;
    double hit_ratio;         /* 0 to 1, or negative where it does not apply */
    double hit_ratio_without; /* the same */
    const char *command; /* a line for a shell that follows the advice in this store; or NULL */
} sekali_finding;

sekali_result sekali_list_findings(sekali *cache, const char *name_space,
                                   int (*visit)(void *context, const sekali_finding *finding),
                                   void *context);

typedef enum sekali_verdict {
    SEKALI_FIELD_UNDECIDED,
    SEKALI_FIELD_CONSTANT, /* one value so far */
    SEKALI_FIELD_MATTERS,  /* seen to change the result */
    SEKALI_FIELD_NEEDLESS, /* changes, and the result does not */
    SEKALI_FIELD_UNIQUE    /* almost never repeats */
} sekali_verdict;

typedef struct sekali_field_info {
    const char *name;
    uint64_t distinct_values; /* an estimate, over recent misses */
    sekali_verdict verdict;
} sekali_field_info;

/* The fields of one namespace's keys. */
sekali_result sekali_list_fields(sekali *cache, const char *name_space,
                                 int (*visit)(void *context, const sekali_field_info *field),
                                 void *context);

/* ---- Upkeep ---- */

enum {
    SEKALI_PRUNE_NEVER_HIT = 1 << 0,
    SEKALI_PRUNE_ALL = 1 << 1,
    SEKALI_PRUNE_DRY_RUN = 1 << 2,
};

/* Expired entries always go. Given both, `older_than_ms` and SEKALI_PRUNE_NEVER_HIT choose the
 * entries that meet both. `to_size` then evicts until the store is that small, or, given a
 * namespace, until its values are; a dry run only estimates this part. */
typedef struct sekali_prune_options {
    size_t struct_size;
    const char *name_space;
    int64_t older_than_ms; /* SEKALI_FOREVER: none */
    uint64_t to_size;      /* UINT64_MAX: none */
    unsigned flags;
    /* Optional: called between short steps with the share done, 0 to 1. Nonzero stops. */
    int (*progress)(void *context, double done);
    void *context;
} sekali_prune_options;
#define SEKALI_PRUNE_OPTIONS_INIT                                                                  \
    {sizeof(sekali_prune_options), NULL, SEKALI_FOREVER, UINT64_MAX, 0, NULL, NULL}

typedef struct sekali_prune_report {
    size_t struct_size;
    uint64_t entries;     /* removed, or that a dry run would remove */
    uint64_t value_bytes; /* in those entries */
    uint64_t markers;     /* of dead owners */
    uint64_t size_before; /* of the store, as du counts it */
    uint64_t size_after;
} sekali_prune_report;
#define SEKALI_PRUNE_REPORT_INIT {sizeof(sekali_prune_report), 0, 0, 0, 0, 0}

/* Removes entries and gives their RAM back. Both pointers may be NULL. SEKALI_PRUNE_ALL takes
 * effect at once, also on computations under way. Behind a stalled writer the entries go all the
 * same, but their RAM stays, and the status is SEKALI_BUSY.
 * SEKALI_INVALID for a namespace that may be among the pooled ones. */
sekali_result sekali_prune(sekali *cache, const sekali_prune_options *options,
                           sekali_prune_report *report);

/* Changes the size limit while the store is in use, evicting what no longer fits. */
sekali_result sekali_resize(sekali *cache, uint64_t max_size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
