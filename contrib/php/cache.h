/* The class Sekali\Cache, whose methods are in reads.c and writes.c. Only a wrong argument throws.
 */
#ifndef PHP_SEKALI_CACHE_H
#define PHP_SEKALI_CACHE_H

#include "php_sekali.h"

struct cache {
    struct ext_store *store; /* NULL until constructed */
    zend_string *last_error;
    zend_object object;
};

static inline struct cache *cache_of(zend_object *object)
{
    return (struct cache *)((char *)object - offsetof(struct cache, object));
}

/* NULL after throwing. */
static inline struct ext_store *store_of(const zval *object)
{
    struct ext_store *store = cache_of(Z_OBJ_P(object))->store;
    if (UNEXPECTED(!store))
        zend_throw_error(NULL, "Sekali\\Cache has not been constructed");
    return store;
}

/* The namespace and the fields, with which most methods start. */
#define Z_PARAM_KEY(call)                                                                          \
    Z_PARAM_STR((call).name_space)                                                                 \
    Z_PARAM_ARRAY_HT_OR_STR((call).fields, (call).text)

/* Completes a call whose key has been read. False after throwing. */
static zend_always_inline bool start_call(struct ext_call *call, const zval *object, zval *tags,
                                          uint32_t tags_position)
{
    call->policy = (sekali_policy)SEKALI_POLICY_INIT;
    call->tags = tags;
    call->store = store_of(object);
    return call->store && (!tags || ext_check_tags(tags, tags_position));
}

/* For a call whose answer differs each time, such as increment(): a result that is computed from it
 * then needs a TTL. No PHP code may run between this and the library's call. */
static inline const sekali_policy *reporting_policy(struct ext_call *call)
{
    call->policy.used_by = ext_inputs_of(ext_current_computation());
    return &call->policy;
}

/* For the arguments `ttl` and `stale`, of which the first is at `position`. */
static zend_always_inline bool read_lifetime(struct ext_call *call, zval *ttl, zval *stale,
                                             uint32_t position)
{
    return ext_read_duration(ttl, position, &call->policy.ttl_ms) &&
           ext_read_duration(stale, position + 1, &call->policy.stale_ms);
}

ZEND_METHOD(Cache, fetch);
ZEND_METHOD(Cache, get);
ZEND_METHOD(Cache, getMany);
ZEND_METHOD(Cache, ttl);
ZEND_METHOD(Cache, tag);
ZEND_METHOD(Cache, expireAfter);
ZEND_METHOD(Cache, discard);
ZEND_METHOD(Cache, put);
ZEND_METHOD(Cache, add);
ZEND_METHOD(Cache, increment);
ZEND_METHOD(Cache, touch);
ZEND_METHOD(Cache, delete);
ZEND_METHOD(Cache, remove);
ZEND_METHOD(Cache, clear);
ZEND_METHOD(Cache, invalidate);

#endif
