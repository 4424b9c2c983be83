/* The methods that change the store. Each leaves in lastError() why it could not take effect. */
#include "cache.h"

static void set_last_error(const zval *object, const char *error)
{
    struct cache *cache = cache_of(Z_OBJ_P(object));
    zend_string *previous = cache->last_error;
    cache->last_error = error ? zend_string_init(error, strlen(error), false) : NULL;
    if (previous)
        zend_string_release(previous);
    ext_log_trouble(cache->store);
}

static const char *explain(sekali_result outcome, sekali *handle, char text[SEKALI_TEXT_SIZE])
{
    if (outcome == SEKALI_OK || outcome == SEKALI_HIT || outcome == SEKALI_MISS)
        return NULL;
    return sekali_status(handle) == outcome ? sekali_status_text(handle, text)
                                            : sekali_describe(outcome);
}

static void record_error(const zval *object, const struct ext_call *call, const char *what,
                         const char *error)
{
    set_last_error(object, error);
    if (error && sekali_status(call->store->handle) == SEKALI_OK)
        ext_log_once(call->name_space, what, error);
}

/* Records how a call that used the key ended, and passes that on. */
static sekali_result record(const zval *object, const struct ext_call *call, const char *what,
                            sekali_result outcome)
{
    char text[SEKALI_TEXT_SIZE];
    const char *error = explain(outcome, call->store->handle, text);
    if (error && sekali_key_status(SEKALI_G(key)) != SEKALI_OK)
        error = sekali_key_status_text(SEKALI_G(key));
    record_error(object, call, what, error);
    return outcome;
}

/* For calls that have no key. */
static bool record_alone(const zval *object, sekali *handle, sekali_result outcome)
{
    char text[SEKALI_TEXT_SIZE];
    set_last_error(object, explain(outcome, handle, text));
    return outcome == SEKALI_OK;
}

static bool store_value(const zval *object, struct ext_call *call, zval *value, bool replaces)
{
    const char *what = replaces ? "cannot put" : "cannot add";
    char why[SEKALI_TEXT_SIZE] = "";
    zend_string *bytes = ext_encode(value, &call->policy.tag, why);
    sekali_key *key = ext_key(call);
    if (!bytes) {
        if (replaces)
            sekali_delete(call->store->handle, key); /* the older value is out of date anyway */
        if (!EG(exception))
            record_error(object, call, what, why);
        return false;
    }
    sekali *handle = call->store->handle;
    sekali_result outcome =
        replaces
            ? sekali_put(handle, key, ZSTR_VAL(bytes), ZSTR_LEN(bytes), &call->policy)
            : sekali_add(handle, key, ZSTR_VAL(bytes), ZSTR_LEN(bytes), reporting_policy(call));
    if (outcome == SEKALI_TOO_LARGE)
        record_error(object, call, what, ext_describe_too_large(call->store, ZSTR_LEN(bytes), why));
    else
        record(object, call, what, outcome);
    zend_string_release(bytes);
    return outcome == SEKALI_OK;
}

ZEND_METHOD(Cache, put)
{
    struct ext_call call;
    zval *value, *ttl = NULL, *stale = NULL, *tags = NULL;
    ZEND_PARSE_PARAMETERS_START(3, 6)
    Z_PARAM_KEY(call)
    Z_PARAM_ZVAL(value)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    Z_PARAM_ZVAL(tags)
    ZEND_PARSE_PARAMETERS_END();

    if (start_call(&call, ZEND_THIS, tags, 6) && read_lifetime(&call, ttl, stale, 4))
        RETURN_BOOL(store_value(ZEND_THIS, &call, value, true));
}

ZEND_METHOD(Cache, add)
{
    struct ext_call call;
    zval *value, *ttl = NULL, *tags = NULL;
    bool is_evictable = false;
    ZEND_PARSE_PARAMETERS_START(3, 6)
    Z_PARAM_KEY(call)
    Z_PARAM_ZVAL(value)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(tags)
    Z_PARAM_BOOL(is_evictable)
    ZEND_PARSE_PARAMETERS_END();

    if (!start_call(&call, ZEND_THIS, tags, 5) || !read_lifetime(&call, ttl, NULL, 4))
        RETURN_THROWS();
    call.policy.flags = is_evictable ? SEKALI_EVICTABLE : 0;
    RETURN_BOOL(store_value(ZEND_THIS, &call, value, false));
}

ZEND_METHOD(Cache, increment)
{
    struct ext_call call;
    zend_long by = 1;
    zval *ttl = NULL, *tags = NULL;
    bool creates = true;
    ZEND_PARSE_PARAMETERS_START(2, 6)
    Z_PARAM_KEY(call)
    Z_PARAM_OPTIONAL
    Z_PARAM_LONG(by)
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(tags)
    Z_PARAM_BOOL(creates)
    ZEND_PARSE_PARAMETERS_END();

    if (!start_call(&call, ZEND_THIS, tags, 5) || !read_lifetime(&call, ttl, NULL, 4))
        RETURN_THROWS();
    call.policy.flags = creates ? 0 : SEKALI_EXISTING;
    int64_t sum;
    sekali_result outcome =
        sekali_increment(call.store->handle, ext_key(&call), by, reporting_policy(&call), &sum);
    if (record(ZEND_THIS, &call, "cannot increment", outcome) != SEKALI_OK)
        RETURN_FALSE;
    RETURN_LONG(sum);
}

ZEND_METHOD(Cache, touch)
{
    struct ext_call call;
    zval *ttl = NULL, *stale = NULL;
    ZEND_PARSE_PARAMETERS_START(2, 4)
    Z_PARAM_KEY(call)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    ZEND_PARSE_PARAMETERS_END();

    if (!start_call(&call, ZEND_THIS, NULL, 0) || !read_lifetime(&call, ttl, stale, 3))
        RETURN_THROWS();
    sekali_result outcome =
        sekali_touch(call.store->handle, ext_key(&call), reporting_policy(&call));
    RETURN_BOOL(record(ZEND_THIS, &call, "cannot touch", outcome) == SEKALI_HIT);
}

ZEND_METHOD(Cache, delete)
{
    struct ext_call call;
    ZEND_PARSE_PARAMETERS_START(2, 2)
    Z_PARAM_KEY(call)
    ZEND_PARSE_PARAMETERS_END();

    if (!start_call(&call, ZEND_THIS, NULL, 0))
        RETURN_THROWS();
    sekali_result outcome = sekali_delete(call.store->handle, ext_key(&call));
    RETURN_BOOL(record(ZEND_THIS, &call, "cannot delete", outcome) == SEKALI_OK);
}

ZEND_METHOD(Cache, remove)
{
    struct ext_call call;
    zend_string *text = NULL;
    zend_long number = 0;
    bool is_unconditional = true;
    ZEND_PARSE_PARAMETERS_START(2, 3)
    Z_PARAM_KEY(call)
    Z_PARAM_OPTIONAL
    Z_PARAM_STR_OR_LONG_OR_NULL(text, number, is_unconditional)
    ZEND_PARSE_PARAMETERS_END();

    if (!start_call(&call, ZEND_THIS, NULL, 0))
        RETURN_THROWS();
    zend_string *bytes = text ? zend_string_copy(text) : zend_long_to_str(number);
    sekali_buffer only_if = {ZSTR_VAL(bytes), ZSTR_LEN(bytes)};
    sekali_result outcome =
        sekali_remove(call.store->handle, ext_key(&call), is_unconditional ? NULL : &only_if,
                      reporting_policy(&call));
    zend_string_release(bytes);
    RETURN_BOOL(record(ZEND_THIS, &call, "cannot remove", outcome) == SEKALI_HIT);
}

ZEND_METHOD(Cache, clear)
{
    char *name_space = NULL;
    size_t size;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "|p!", &name_space, &size) == FAILURE)
        RETURN_THROWS();
    const struct ext_store *store = store_of(ZEND_THIS);
    if (store)
        RETURN_BOOL(
            record_alone(ZEND_THIS, store->handle, sekali_clear(store->handle, name_space)));
}

struct invalidation {
    sekali *handle;
    sekali_result outcome;
};

static void invalidate_tag(void *context, const char *tag, size_t size)
{
    struct invalidation *invalidation = context;
    sekali_result outcome = sekali_invalidate(invalidation->handle, tag, size);
    if (outcome != SEKALI_OK)
        invalidation->outcome = outcome;
}

ZEND_METHOD(Cache, invalidate)
{
    const struct ext_store *store = store_of(ZEND_THIS);
    if (!store)
        RETURN_THROWS();
    struct invalidation invalidation = {store->handle, SEKALI_OK};
    if (ext_each_tag_argument(execute_data, invalidate_tag, &invalidation))
        RETURN_BOOL(record_alone(ZEND_THIS, store->handle, invalidation.outcome));
}
