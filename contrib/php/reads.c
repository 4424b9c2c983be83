/* The methods that look values up, and those that a callback calls about its own result. */
#include "cache.h"

#include <math.h>
#include <zend_closures.h>

static zend_always_inline bool check_callback(zval *compute, uint32_t position)
{
    /* A hit should not pay for resolving a closure, which is always callable. */
    bool is_closure = Z_TYPE_P(compute) == IS_OBJECT && Z_OBJCE_P(compute) == zend_ce_closure;
    char *why = NULL;
    if (is_closure || zend_is_callable_ex(compute, NULL, 0, NULL, NULL, &why))
        return true;
    zend_wrong_callback_error(position, why);
    return false;
}

ZEND_METHOD(Cache, fetch)
{
    struct ext_call call;
    zval *compute, *ttl = NULL, *stale = NULL, *wait = NULL, *tags = NULL;
    double verify = 0;
    bool has_no_verify, may_defer = true;
    ZEND_PARSE_PARAMETERS_START(3, 9)
    Z_PARAM_KEY(call)
    Z_PARAM_ZVAL(compute)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    Z_PARAM_ZVAL(wait)
    Z_PARAM_DOUBLE_OR_NULL(verify, has_no_verify)
    Z_PARAM_ZVAL(tags)
    Z_PARAM_BOOL(may_defer)
    ZEND_PARSE_PARAMETERS_END();

    if (!(verify >= 0 && verify <= 1)) {
        zend_argument_value_error(7, "must be between 0 and 1");
        RETURN_THROWS();
    }
    if (!check_callback(compute, 3) || !start_call(&call, ZEND_THIS, tags, 8) ||
        !read_lifetime(&call, ttl, stale, 4) || !ext_read_duration(wait, 6, &call.policy.wait_ms))
        RETURN_THROWS();
    call.policy.verify = verify;
    if (ttl && Z_TYPE_P(ttl) != IS_NULL)
        call.policy.flags = SEKALI_OUTSIDE_IS_CONSTANT; /* matters if it is FOREVER */
    ext_fetch(&call, compute, may_defer, return_value);
}

ZEND_METHOD(Cache, get)
{
    struct ext_call call;
    zval *fallback = NULL, *ttl = NULL, *stale = NULL;
    ZEND_PARSE_PARAMETERS_START(2, 5)
    Z_PARAM_KEY(call)
    Z_PARAM_OPTIONAL
    Z_PARAM_ZVAL(fallback)
    Z_PARAM_ZVAL(ttl)
    Z_PARAM_ZVAL(stale)
    ZEND_PARSE_PARAMETERS_END();

    if (start_call(&call, ZEND_THIS, NULL, 0) && read_lifetime(&call, ttl, stale, 4) &&
        !ext_get(&call, return_value) && fallback)
        RETURN_COPY(fallback);
}

static bool get_one(struct ext_call call, zval *fields, zval *value)
{
    ZVAL_DEREF(fields);
    ZVAL_NULL(value);
    if (Z_TYPE_P(fields) == IS_ARRAY) {
        call.fields = Z_ARRVAL_P(fields);
        return ext_get(&call, value);
    }
    if (Z_TYPE_P(fields) != IS_STRING && Z_TYPE_P(fields) != IS_LONG) {
        zend_argument_type_error(2, "must hold only strings and arrays of fields, %s given",
                                 zend_zval_type_name(fields));
        return false;
    }
    call.fields = NULL;
    call.text = zval_get_string(fields);
    bool is_hit = ext_get(&call, value);
    zend_string_release(call.text);
    return is_hit;
}

ZEND_METHOD(Cache, getMany)
{
    struct ext_call call = {0};
    HashTable *list;
    zval *ttl = NULL, *stale = NULL;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "Sh|zz", &call.name_space, &list, &ttl, &stale) ==
            FAILURE ||
        !start_call(&call, ZEND_THIS, NULL, 0) || !read_lifetime(&call, ttl, stale, 3))
        RETURN_THROWS();

    array_init(return_value);
    zend_ulong index;
    zend_string *label;
    zval *fields, value;
    ZEND_HASH_FOREACH_KEY_VAL (list, index, label, fields) {
        if (EG(exception) || !get_one(call, fields, &value))
            continue;
        if (label)
            zend_hash_add_new(Z_ARRVAL_P(return_value), label, &value);
        else
            zend_hash_index_add_new(Z_ARRVAL_P(return_value), index, &value);
    }
    ZEND_HASH_FOREACH_END();
}

ZEND_METHOD(Cache, ttl)
{
    struct ext_call call;
    ZEND_PARSE_PARAMETERS_START(2, 2)
    Z_PARAM_KEY(call)
    ZEND_PARSE_PARAMETERS_END();
    if (!start_call(&call, ZEND_THIS, NULL, 0))
        RETURN_THROWS();

    int64_t left_ms;
    sekali_result outcome =
        sekali_ttl(call.store->handle, ext_key(&call), reporting_policy(&call), &left_ms);
    ext_log_trouble(call.store);
    if (outcome == SEKALI_HIT)
        RETURN_DOUBLE(left_ms == SEKALI_FOREVER ? INFINITY : (double)left_ms / 1000);
}

static void report_tag(void *context, const char *tag, size_t size)
{
    const struct ext_store *store = context;
    sekali_inputs_tag(ext_inputs_of(ext_current_computation()), store->handle, tag, size);
}

ZEND_METHOD(Cache, tag)
{
    struct ext_store *store = store_of(ZEND_THIS);
    if (store)
        ext_each_tag_argument(execute_data, report_tag, store);
}

ZEND_METHOD(Cache, expireAfter)
{
    zval *ttl;
    int64_t ttl_ms = SEKALI_FOREVER;
    if (zend_parse_parameters(ZEND_NUM_ARGS(), "z", &ttl) == FAILURE ||
        !ext_read_duration(ttl, 1, &ttl_ms))
        RETURN_THROWS();
    const struct ext_computation *computation = ext_current_computation();
    if (!computation)
        return;
    sekali_limit_ttl(computation->flight, ttl_ms);
    sekali_inputs_expire(ext_inputs_of(computation->enclosing), ttl_ms);
}

ZEND_METHOD(Cache, discard)
{
    ZEND_PARSE_PARAMETERS_NONE();
    ext_discard_results();
}
