#include "digest_memory.h"

#include "entries/read.h"
#include "entries/write.h"
#include "handle.h"
#include "store/txn.h"
#include "value.h"

/* For eviction: about what hashing a few megabytes again would cost. */
static const double WORTH_SECONDS = 0.01;

static sekali_result read_memory(struct store *store, void *query, unsigned stripe)
{
    (void)stripe;
    sekali_result result = write_settle_if_needed(store);
    return result == SEKALI_OK ? entry_read(store, query) : result;
}

static bool recall(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], sekali_value *out)
{
    struct query query = {.digest = id, .ttl_ms = SEKALI_FOREVER, .out = out};
    value_clear(out);
    return handle_run(cache, read_memory, &query) == SEKALI_OK && query.found == FOUND_FRESH &&
           query.head.space == SPACE_INTERNAL;
}

static sekali_result write_memory(struct store *store, void *offer, unsigned stripe)
{
    (void)stripe;
    return entry_write(store, offer);
}

static void remember(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], const void *data,
                     size_t size)
{
    struct offer offer = {.digest = id,
                          .data = data,
                          .size = size,
                          .value_sum = checksum_of(data, size),
                          .ttl_ms = SEKALI_FOREVER,
                          .compute_seconds = WORTH_SECONDS,
                          .space = SPACE_INTERNAL};
    handle_run_writer(cache, write_memory, &offer);
}

static struct key_services services_of(sekali *cache)
{
    const sekali_options *options = handle_options(cache);
    return (struct key_services){recall,           remember,        cache, sekali_path(cache),
                                 options->hashing, options->context};
}

sekali_result digest_for_lookup(sekali *cache, sekali_key *key,
                                unsigned char digest[SEKALI_DIGEST_SIZE])
{
    if (!key || !key_has_files(key))
        return key_resolve(key, NULL, digest);
    struct key_services services = services_of(cache);
    return key_resolve(key, &services, digest);
}

sekali_result digest_for_storing(sekali *cache, sekali_key *key,
                                 unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct key_services services = services_of(cache);
    return key_confirm(key, &services, digest);
}
