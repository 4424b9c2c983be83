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

#if PHP_VERSION_ID < 80200
#error "sekali needs PHP 8.2 or later"
#endif

/* An open store. It outlives the request. */
struct ext_store {
    sekali *handle;
    char trouble[SEKALI_TEXT_SIZE]; /* waits to be logged, unless empty */
    struct ext_store *next;
    size_t users; /* Cache objects */
    uid_t owner;
    uint64_t max_size;
    char name[];
};

enum { EXT_MAX_NOTICES = 64 };

/* One set for each thread of a thread-safe PHP. */
ZEND_BEGIN_MODULE_GLOBALS(sekali)
sekali_key *key;
struct ext_store *stores; /* the most recently opened first */
HashTable flights;        /* by ticket */
zend_ulong last_ticket;
bool inside_library; /* PHP is allocating for it */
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

/* ---- cache.c ---- */

void ext_register_cache(void);

/* ---- fetch.c ---- */

struct ext_call {
    struct ext_store *store;
    zend_string *name_space;
    HashTable *fields;
    sekali_policy policy;
};

/* False on a miss, which leaves `result` null. */
bool ext_get(struct ext_call *call, zval *result);
void ext_fetch(struct ext_call *call, zval *compute, zval *result);
void ext_abandon_flights(void);

/* ---- fields.c ---- */

void ext_register_fields(void);

/* The one key, rebuilt. A field that has no fingerprint leaves it rejected. */
sekali_key *ext_key(const zend_string *name_space, HashTable *fields);

/* ---- values.c ---- */

/* The bytes to store and their tag. NULL if there are none: `why` then has the reason, and an
 * exception is pending only if the script is exiting. */
zend_string *ext_encode(zval *value, sekali_tag *tag, char why[SEKALI_TEXT_SIZE]);

/* The reverse, for anything but a raw value. It fails in the same way, leaving `result` null. */
bool ext_decode(const sekali_value *stored, zval *result, char why[SEKALI_TEXT_SIZE]);

/* ---- stores.c ---- */

/* `path` itself, or `buffer` holding it below the script's directory. NULL if it does not fit. */
const char *ext_absolute_path(const char *path, char buffer[MAXPATHLEN]);

/* The user's handle for a name or an absolute path, opened if this thread has none. */
struct ext_store *ext_store_acquire(const char *name, uint64_t max_size);
void ext_store_release(struct ext_store *store);
void ext_close_stores(struct ext_store *first);

/* ---- log.c ---- */

/* Logs what the library reported during the last call, if anything. */
void ext_log_trouble(struct ext_store *store);

/* Logs that `what` happened in a namespace, unless this thread has logged it before. */
void ext_log_once(const zend_string *name_space, const char *what, const char *why);

#endif
