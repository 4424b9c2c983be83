/* The class Sekali\Cache: its signatures and arguments. Only a wrong argument throws. */
#include "php_sekali.h"

#include <math.h>
#include <zend_closures.h>
#include <zend_exceptions.h>

struct cache {
    struct ext_store *store; /* NULL until constructed */
    zend_string *last_error;
    zend_object object;
};

static zend_object_handlers cache_handlers;

static struct cache *cache_of(zend_object *object)
{
    return (struct cache *)((char *)object - offsetof(struct cache, object));
}

/* NULL after throwing. */
static struct ext_store *store_of(const zval *object)
{
    struct ext_store *store = cache_of(Z_OBJ_P(object))->store;
    if (UNEXPECTED(!store))
        zend_throw_error(NULL, "Sekali\\Cache has not been constructed");
    return store;
}

/* A deadline minus the time is often negative, and then means that no time is left. */
static int64_t seconds_to_ms(double seconds)
{
    double ms = seconds * 1000;
    if (ms >= (double)SEKALI_FOREVER)
        return SEKALI_FOREVER;
    return ms > 0 ? (int64_t)ms : 0;
}

static bool convert_duration(const zval *given, uint32_t position, int64_t *ms)
{
    if (Z_TYPE_P(given) == IS_LONG) {
        *ms = seconds_to_ms((double)Z_LVAL_P(given));
        return true;
    }
    if (Z_TYPE_P(given) == IS_DOUBLE && !isnan(Z_DVAL_P(given))) {
        *ms = seconds_to_ms(Z_DVAL_P(given));
        return true;
    }
    bool is_text = Z_TYPE_P(given) == IS_STRING;
    if (is_text && !ext_has_nul(Z_STR_P(given)) &&
        sekali_parse_duration(Z_STRVAL_P(given), ms) == SEKALI_OK)
        return true;
    zend_argument_error(is_text || Z_TYPE_P(given) == IS_DOUBLE ? zend_ce_value_error
                                                                : zend_ce_type_error,
                        position, "must be a number of seconds or a duration such as \"1h30m\"");
    return false;
}

/* An absent or null argument leaves the default in `ms`. False after throwing. */
static zend_always_inline bool read_duration(const zval *given, uint32_t position, int64_t *ms)
{
    return !given || Z_TYPE_P(given) == IS_NULL || convert_duration(given, position, ms);
}

static bool read_max_size(const zend_string *text, zend_long number, uint64_t *bytes)
{
    *bytes = (uint64_t)number;
    bool parsed =
        !text || (!ext_has_nul(text) && sekali_parse_size(ZSTR_VAL(text), bytes) == SEKALI_OK);
    if (parsed && *bytes >= SEKALI_SMALLEST_STORE && *bytes <= SEKALI_LARGEST_STORE)
        return true;
    char least[SEKALI_UNIT_TEXT_SIZE];
    char most[SEKALI_UNIT_TEXT_SIZE];
    zend_argument_value_error(2, "must be a size such as \"16M\", from %s to %s",
                              sekali_format_size(SEKALI_SMALLEST_STORE, least),
                              sekali_format_size(SEKALI_LARGEST_STORE, most));
    return false;
}

/* A path is made absolute, since the handle outlives the script's directory. */
static const char *read_store_name(const char *name, char buffer[MAXPATHLEN])
{
    if (!name[0]) {
        zend_argument_value_error(1, "cannot be empty");
        return NULL;
    }
    if (!strchr(name, '/'))
        return name;
    const char *path = ext_absolute_path(name, buffer);
    if (path && php_check_open_basedir_ex(path, false) == 0)
        return path;
    zend_argument_value_error(1, path ? "is outside open_basedir" : "cannot be made absolute");
    return NULL;
}

static ZEND_METHOD(Cache, __construct)
{
    zend_string *given_name;
    zend_string *size_text = NULL;
    zend_long size_number = 0;
    bool no_size = true;
    ZEND_PARSE_PARAMETERS_START(1, 2)
    Z_PARAM_PATH_STR(given_name)
    Z_PARAM_OPTIONAL
    Z_PARAM_STR_OR_LONG_OR_NULL(size_text, size_number, no_size)
    ZEND_PARSE_PARAMETERS_END();

    struct cache *cache = cache_of(Z_OBJ_P(ZEND_THIS));
    if (cache->store) {
        zend_throw_error(NULL, "Sekali\\Cache has already been constructed");
        RETURN_THROWS();
    }
    char buffer[MAXPATHLEN];
    uint64_t max_size = 0;
    const char *name = read_store_name(ZSTR_VAL(given_name), buffer);
    if (!name || (!no_size && !read_max_size(size_text, size_number, &max_size)))
        RETURN_THROWS();
    cache->store = ext_store_acquire(name, max_size);
    ext_log_trouble(cache->store);
}

static ZEND_METHOD(Cache, fetch)
{
    struct ext_call call;
    call.policy = (sekali_policy)SEKALI_POLICY_INIT;
    zval *compute;
    zval *ttl = NULL;
    zval *stale = NULL;
    zval *wait = NULL;
    ZEND_PARSE_PARAMETERS_START(3, 7)
    Z_PARAM_STR(call.name_space)
    Z_PARAM_ARRAY_HT(call.fields)
    Z_PARAM_ZVAL(compute)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    Z_PARAM_ZVAL(wait)
    Z_PARAM_DOUBLE(call.policy.verify)
    ZEND_PARSE_PARAMETERS_END();

    /* A hit should not pay for resolving a closure, which is always callable. */
    bool is_closure = Z_TYPE_P(compute) == IS_OBJECT && Z_OBJCE_P(compute) == zend_ce_closure;
    char *why = NULL;
    if (!is_closure && !zend_is_callable_ex(compute, NULL, 0, NULL, NULL, &why)) {
        zend_wrong_callback_error(3, why);
        RETURN_THROWS();
    }
    if (!(call.policy.verify >= 0 && call.policy.verify <= 1)) {
        zend_argument_value_error(7, "must be between 0 and 1");
        RETURN_THROWS();
    }
    call.store = store_of(ZEND_THIS);
    if (call.store && read_duration(ttl, 4, &call.policy.ttl_ms) &&
        read_duration(stale, 5, &call.policy.stale_ms) &&
        read_duration(wait, 6, &call.policy.wait_ms))
        ext_fetch(&call, compute, return_value);
}

/* The arguments of get() and put(), which differ only in whether the third is required. */
static zend_always_inline bool read_get_or_put(zend_execute_data *execute_data, uint32_t required,
                                               struct ext_call *call, zval **value)
{
    call->policy = (sekali_policy)SEKALI_POLICY_INIT;
    zval *ttl = NULL;
    zval *stale = NULL;
    ZEND_PARSE_PARAMETERS_START(required, 5)
    Z_PARAM_STR(call->name_space)
    Z_PARAM_ARRAY_HT(call->fields)
    _optional = required == 2;
    Z_PARAM_ZVAL(*value)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    ZEND_PARSE_PARAMETERS_END_EX(return false);

    call->store = store_of(ZEND_THIS);
    return call->store && read_duration(ttl, 4, &call->policy.ttl_ms) &&
           read_duration(stale, 5, &call->policy.stale_ms);
}

static ZEND_METHOD(Cache, get)
{
    struct ext_call call;
    zval *fallback = NULL;
    if (read_get_or_put(execute_data, 2, &call, &fallback) && !ext_get(&call, return_value) &&
        fallback)
        RETURN_COPY(fallback);
}

static const char *explain(sekali_result outcome, const struct ext_call *call,
                           char text[SEKALI_TEXT_SIZE])
{
    if (outcome == SEKALI_OK)
        return NULL;
    if (sekali_key_status(SEKALI_G(key)) != SEKALI_OK)
        return sekali_key_status_text(SEKALI_G(key));
    if (sekali_status(call->store->handle) == outcome)
        return sekali_status_text(call->store->handle, text);
    return sekali_describe(outcome);
}

/* Records how a put or delete ended; `error` is NULL if it took effect. */
static bool finish_write(const zval *object, const struct ext_call *call, const char *what,
                         const char *error)
{
    struct cache *cache = cache_of(Z_OBJ_P(object));
    zend_string *previous = cache->last_error;
    cache->last_error = error ? zend_string_init(error, strlen(error), false) : NULL;
    if (previous)
        zend_string_release(previous);
    ext_log_trouble(call->store);
    if (error && sekali_status(call->store->handle) == SEKALI_OK)
        ext_log_once(call->name_space, what, error);
    return !error;
}

static ZEND_METHOD(Cache, put)
{
    struct ext_call call;
    zval *value = NULL;
    if (!read_get_or_put(execute_data, 3, &call, &value))
        RETURN_THROWS();

    char why[SEKALI_TEXT_SIZE] = "";
    const char *error = why;
    zend_string *bytes = ext_encode(value, &call.policy.tag, why);
    sekali_key *key = ext_key(call.name_space, call.fields);
    if (bytes) {
        sekali_result outcome =
            sekali_put(call.store->handle, key, ZSTR_VAL(bytes), ZSTR_LEN(bytes), &call.policy);
        zend_string_release(bytes);
        error = explain(outcome, &call, why);
    } else {
        sekali_delete(call.store->handle, key); /* the older value is out of date all the same */
    }
    if (!EG(exception))
        RETURN_BOOL(finish_write(ZEND_THIS, &call, "cannot put", error));
}

static ZEND_METHOD(Cache, delete)
{
    struct ext_call call;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "Sh", &call.name_space, &call.fields) == FAILURE)
        RETURN_THROWS();
    call.store = store_of(ZEND_THIS);
    if (!call.store)
        RETURN_THROWS();

    char why[SEKALI_TEXT_SIZE];
    sekali_result outcome =
        sekali_delete(call.store->handle, ext_key(call.name_space, call.fields));
    RETURN_BOOL(finish_write(ZEND_THIS, &call, "cannot delete", explain(outcome, &call, why)));
}

static ZEND_METHOD(Cache, lastError)
{
    ZEND_PARSE_PARAMETERS_NONE();
    zend_string *error = cache_of(Z_OBJ_P(ZEND_THIS))->last_error;
    if (error)
        RETURN_STR_COPY(error);
}

static ZEND_METHOD(Cache, status)
{
    ZEND_PARSE_PARAMETERS_NONE();
    char text[SEKALI_TEXT_SIZE];
    struct ext_store *store = store_of(ZEND_THIS);
    if (store && sekali_status(store->handle) != SEKALI_OK)
        RETURN_STRING(sekali_status_text(store->handle, text));
}

static ZEND_METHOD(Cache, path)
{
    ZEND_PARSE_PARAMETERS_NONE();
    struct ext_store *store = store_of(ZEND_THIS);
    if (store)
        RETURN_STRING(sekali_path(store->handle));
}

/* clang-format off */
#define KEY_ARGUMENTS                                                                              \
    ZEND_ARG_TYPE_INFO(0, namespace, IS_STRING, 0)                                                 \
    ZEND_ARG_TYPE_INFO(0, fields, IS_ARRAY, 0)
#define DURATION_ARGUMENT(name)                                                                    \
    ZEND_ARG_TYPE_MASK(0, name, MAY_BE_LONG | MAY_BE_DOUBLE | MAY_BE_STRING | MAY_BE_NULL, "null")

ZEND_BEGIN_ARG_INFO_EX(construct_signature, 0, 0, 1)
    ZEND_ARG_TYPE_INFO(0, store, IS_STRING, 0)
    ZEND_ARG_TYPE_MASK(0, maxSize, MAY_BE_LONG | MAY_BE_STRING | MAY_BE_NULL, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(fetch_signature, 0, 3, IS_MIXED, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO(0, compute, IS_CALLABLE, 0)
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
    DURATION_ARGUMENT(wait)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, verify, IS_DOUBLE, 0, "0.0")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(get_signature, 0, 2, IS_MIXED, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, default, IS_MIXED, 0, "null")
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(put_signature, 0, 3, _IS_BOOL, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO(0, value, IS_MIXED, 0)
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(delete_signature, 0, 2, _IS_BOOL, 0)
    KEY_ARGUMENTS
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(optional_text_signature, 0, 0, IS_STRING, 1)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(text_signature, 0, 0, IS_STRING, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry cache_methods[] = {
    ZEND_ME(Cache, __construct, construct_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, fetch, fetch_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, get, get_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, put, put_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, delete, delete_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, lastError, optional_text_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, status, optional_text_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, path, text_signature, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
/* clang-format on */

static zend_object *create_cache(zend_class_entry *class)
{
    struct cache *cache = zend_object_alloc(sizeof *cache, class);
    zend_object_std_init(&cache->object, class);
    cache->object.handlers = &cache_handlers;
    return &cache->object;
}

static void free_cache(zend_object *object)
{
    struct cache *cache = cache_of(object);
    if (cache->store)
        ext_store_release(cache->store);
    if (cache->last_error)
        zend_string_release(cache->last_error);
    zend_object_std_dtor(object);
}

void ext_register_cache(void)
{
    zend_class_entry outline;
    INIT_NS_CLASS_ENTRY(outline, "Sekali", "Cache", cache_methods);
    zend_class_entry *class = zend_register_internal_class(&outline);
    class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    class->create_object = create_cache;
    zend_declare_class_constant_double(class, ZEND_STRL("FOREVER"), INFINITY);

    cache_handlers = std_object_handlers;
    cache_handlers.offset = offsetof(struct cache, object);
    cache_handlers.free_obj = free_cache;
    cache_handlers.clone_obj = NULL;
}
