/* Opening and closing a handle, with its upstream if it has one. */
#include "cache/handle.h"
#include "upstream/upstream.h"

sekali *sekali_open(const char *store, const sekali_options *options)
{
    char why[SEKALI_TEXT_SIZE];
    sekali_result result;
    sekali *cache = handle_new(store, options, &result, why);
    if (result == SEKALI_OK)
        result = upstream_open(cache, why);
    handle_start(cache, result, why);
    return cache;
}

void sekali_close(sekali *cache)
{
    struct upstream *upstream = handle_upstream(cache);
    handle_free(cache);
    upstream_close(upstream);
}
