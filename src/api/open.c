/* Opening and closing a handle, with its upstream if it has one. */
#include "cache/handle.h"
#include "upstream/upstream.h"

sekali *sekali_open(const char *store, const sekali_options *options)
{
    static const struct upstream_calls calls = {upstream_keep_up, upstream_describe,
                                                upstream_abandon_thread};
    char why[SEKALI_TEXT_SIZE];
    struct upstream *upstream = NULL;
    sekali_result result;
    sekali *cache = handle_new(store, options, &result, why);
    if (result == SEKALI_OK)
        result = upstream_open(handle_options(cache), &upstream, why);
    if (upstream)
        handle_set_upstream(cache, upstream, &calls);
    handle_start(cache, result, why);
    return cache;
}

void sekali_close(sekali *cache)
{
    struct upstream *upstream = handle_upstream(cache);
    handle_free(cache);
    upstream_close(upstream);
}
