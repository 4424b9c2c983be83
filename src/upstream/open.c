/* Giving a handle its upstream, and taking it away. */
#include "upstream/leases.h"
#include "upstream/link.h"
#include "upstream/request.h"
#include "upstream/upstream.h"

#include <pthread.h>
#include <stdlib.h>

int sekali_has_upstream(void)
{
    return *setting(NULL, "SEKALI_UPSTREAM") != '\0';
}

sekali_result upstream_open(sekali *cache, char why[SEKALI_TEXT_SIZE])
{
    static const struct upstream_calls calls = {keep_up, timeout_restart, upstream_describe,
                                                leases_end_for_thread};
    const sekali_options *options = handle_options(cache);
    if (!*setting(options->upstream, "SEKALI_UPSTREAM"))
        return SEKALI_OK;
    struct upstream *upstream = calloc(1, sizeof *upstream);
    if (!upstream) {
        snprintf(why, SEKALI_TEXT_SIZE, "%s", sekali_describe(SEKALI_NO_MEMORY));
        return SEKALI_NO_MEMORY;
    }
    if (!settings_read(upstream, options, why)) {
        upstream_close(upstream);
        return SEKALI_INVALID;
    }
    handle_set_upstream(cache, upstream, &calls);
    return SEKALI_OK;
}

void upstream_close(struct upstream *upstream)
{
    int cancel_state;
    if (!upstream)
        return;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    leases_end_all(upstream);
    links_close_all(upstream);
    settings_clear(upstream);
    free(upstream);
    pthread_setcancelstate(cancel_state, NULL);
}
