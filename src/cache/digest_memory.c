#include "cache/digest_memory.h"

#include "cache/handle.h"
#include "cache/steps.h"
#include "system/value.h"

/* For eviction: about what hashing a few megabytes again would cost. */
static const float WORTH_SECONDS = 0.01F;

static struct key_id id_of(const unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct key_id id;
    memcpy(id.digest, digest, sizeof id.digest);
    key_id_locate(&id);
    return id;
}

static bool recall(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], sekali_value *out)
{
    struct key_id own = id_of(id);
    struct query query = {.id = &own, .ttl_ms = SEKALI_FOREVER, .out = out};
    value_clear(out);
    return handle_run(cache, step_read, &query) == SEKALI_OK && query.found == FOUND_FRESH &&
           query.entry.head.space == SPACE_INTERNAL;
}

static void remember(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], const void *data,
                     size_t size)
{
    struct key_id own = id_of(id);
    sekali_buffer buffer = {data, size};
    struct new_entry new_entry = new_entry_of(&own, &buffer, 1);
    new_entry.head.compute_seconds = WORTH_SECONDS;
    new_entry.head.space = SPACE_INTERNAL;
    handle_run_writer(cache, step_write, &new_entry);
}

struct key_services digest_services(sekali *cache)
{
    const sekali_options *options = handle_options(cache);
    return (struct key_services){recall,           remember,        cache, sekali_path(cache),
                                 options->hashing, options->context};
}

sekali_result digest_for_lookup(sekali *cache, sekali_key *key, struct key_id *id)
{
    struct key_services services = digest_services(cache);
    return key_resolve(key, &services, id);
}

sekali_result digest_for_storing(sekali *cache, sekali_key *key, struct key_id *id)
{
    struct key_services services = digest_services(cache);
    return key_confirm(key, &services, id);
}
