/* The class Sekali\Cache: its construction, its status and the signatures of its methods. */
#include "cache.h"

#include <math.h>
#include <zend_attributes.h>

static zend_object_handlers cache_handlers;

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
static char *read_store_name(char *name, char buffer[MAXPATHLEN])
{
    if (!name[0]) {
        zend_argument_value_error(1, "cannot be empty");
        return NULL;
    }
    if (!strchr(name, '/'))
        return name;
    char *path = ext_absolute_path(name, buffer);
    if (path && php_check_open_basedir_ex(path, false) == 0)
        return path;
    zend_argument_value_error(1, path ? "is outside open_basedir" : "cannot be made absolute");
    return NULL;
}

static ZEND_METHOD(Cache, __construct)
{
    /* A worker must not inherit what its master opened as another user, as when preloading. */
    struct ext_settings settings = {.user = geteuid()};
    size_t unused_length;
    zend_string *size_text = NULL;
    zend_long size_number = 0;
    bool no_size = true;
    ZEND_PARSE_PARAMETERS_START(1, 4)
    Z_PARAM_PATH(settings.name, unused_length)
    Z_PARAM_OPTIONAL
    Z_PARAM_STR_OR_LONG_OR_NULL(size_text, size_number, no_size)
    Z_PARAM_PATH_OR_NULL(settings.upstream, unused_length)
    Z_PARAM_PATH_OR_NULL(settings.upstream_secret, unused_length)
    ZEND_PARSE_PARAMETERS_END();

    struct cache *cache = cache_of(Z_OBJ_P(ZEND_THIS));
    if (cache->store) {
        zend_throw_error(NULL, "Sekali\\Cache has already been constructed");
        RETURN_THROWS();
    }
    char buffer[MAXPATHLEN];
    settings.name = read_store_name(settings.name, buffer);
    if (!settings.name || (!no_size && !read_max_size(size_text, size_number, &settings.max_size)))
        RETURN_THROWS();
    cache->store = ext_store_acquire(&settings);
    ext_log_trouble(cache->store);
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
    ZEND_ARG_TYPE_MASK(0, fields, MAY_BE_ARRAY | MAY_BE_STRING, NULL)
#define DURATION(name, default)                                                                    \
    ZEND_ARG_OBJ_TYPE_MASK(0, name, DateInterval|DateTimeInterface,                                \
                           MAY_BE_LONG | MAY_BE_DOUBLE | MAY_BE_STRING | MAY_BE_NULL, default)
#define DURATION_ARGUMENT(name) DURATION(name, "null")
#define TAG_TYPES (MAY_BE_ARRAY | MAY_BE_STRING | MAY_BE_LONG)
#define TAGS_ARGUMENT ZEND_ARG_TYPE_MASK(0, tags, TAG_TYPES, "[]")
#define TAG_ARGUMENTS                                                                              \
    {"tags", ZEND_TYPE_INIT_MASK(TAG_TYPES | _ZEND_ARG_INFO_FLAGS(0, 1, 0)), NULL},

ZEND_BEGIN_ARG_INFO_EX(construct_signature, 0, 0, 1)
    ZEND_ARG_TYPE_INFO(0, store, IS_STRING, 0)
    ZEND_ARG_TYPE_MASK(0, maxSize, MAY_BE_LONG | MAY_BE_STRING | MAY_BE_NULL, "null")
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, upstream, IS_STRING, 1, "null")
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, upstream_secret, IS_STRING, 1, "null")
ZEND_END_ARG_INFO()

/* A call with `tags:` reads the defaults that it skips, and "null" is the fastest to read. */
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(fetch_signature, 0, 3, IS_MIXED, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO(0, compute, IS_CALLABLE, 0)
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
    DURATION_ARGUMENT(wait)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, verify, IS_DOUBLE, 1, "null")
    TAGS_ARGUMENT
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, defer, _IS_BOOL, 0, "true")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(get_signature, 0, 2, IS_MIXED, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, default, IS_MIXED, 0, "null")
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(get_many_signature, 0, 2, IS_ARRAY, 0)
    ZEND_ARG_TYPE_INFO(0, namespace, IS_STRING, 0)
    ZEND_ARG_TYPE_INFO(0, listOfFields, IS_ARRAY, 0)
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(ttl_signature, 0, 2, IS_DOUBLE, 1)
    KEY_ARGUMENTS
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(tag_signature, 0, 0, IS_VOID, 0)
    TAG_ARGUMENTS
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(expire_after_signature, 0, 1, IS_VOID, 0)
    DURATION(ttl, NULL)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(discard_signature, 0, 0, IS_VOID, 0)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(put_signature, 0, 3, _IS_BOOL, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO(0, value, IS_MIXED, 0)
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
    TAGS_ARGUMENT
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(add_signature, 0, 3, _IS_BOOL, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO(0, value, IS_MIXED, 0)
    DURATION_ARGUMENT(ttl)
    TAGS_ARGUMENT
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, evictable, _IS_BOOL, 0, "false")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_MASK_EX(increment_signature, 0, 2, MAY_BE_LONG | MAY_BE_FALSE)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, by, IS_LONG, 0, "1")
    DURATION_ARGUMENT(ttl)
    TAGS_ARGUMENT
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, create, _IS_BOOL, 0, "true")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(touch_signature, 0, 2, _IS_BOOL, 0)
    KEY_ARGUMENTS
    DURATION_ARGUMENT(ttl)
    DURATION_ARGUMENT(stale)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(delete_signature, 0, 2, _IS_BOOL, 0)
    KEY_ARGUMENTS
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(remove_signature, 0, 2, _IS_BOOL, 0)
    KEY_ARGUMENTS
    ZEND_ARG_TYPE_MASK(0, onlyIf, MAY_BE_LONG | MAY_BE_STRING | MAY_BE_NULL, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(clear_signature, 0, 0, _IS_BOOL, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, namespace, IS_STRING, 1, "null")
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(invalidate_signature, 0, 0, _IS_BOOL, 0)
    TAG_ARGUMENTS
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(optional_text_signature, 0, 0, IS_STRING, 1)
ZEND_END_ARG_INFO()

ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(text_signature, 0, 0, IS_STRING, 0)
ZEND_END_ARG_INFO()

static const zend_function_entry cache_methods[] = {
    ZEND_ME(Cache, __construct, construct_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, fetch, fetch_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, get, get_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, getMany, get_many_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, ttl, ttl_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, tag, tag_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, expireAfter, expire_after_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, discard, discard_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, put, put_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, add, add_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, increment, increment_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, touch, touch_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, delete, delete_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, remove, remove_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, clear, clear_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Cache, invalidate, invalidate_signature, ZEND_ACC_PUBLIC)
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
    /* Keeps the server's password and the secret out of stack traces. */
    for (uint32_t offset = 2; offset <= 3; offset++)
        zend_add_parameter_attribute(class->constructor, offset, zend_ce_sensitive_parameter->name,
                                     0);

    cache_handlers = std_object_handlers;
    cache_handlers.offset = offsetof(struct cache, object);
    cache_handlers.free_obj = free_cache;
    cache_handlers.clone_obj = NULL;
}
