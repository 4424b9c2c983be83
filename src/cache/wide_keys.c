/* The latest wide keys of a namespace are one internal entry, in the format of a manifest. Each
 * field is an item, with its name and 16 bits of its value's hash. */
#include "cache/wide_keys.h"

#include "cache/digest_memory.h"
#include "diagnosis/diagnosis.h"
#include "diagnosis/names.h"
#include "diagnosis/reason.h"
#include "inputs/manifest.h"
#include "key/sha256.h"

#include <stdlib.h>

enum { MAX_FIELDS = 1024 };

struct difference {
    size_t total, counts[CHANGE_COUNT];
    char names[CHANGE_COUNT][DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE];
};

static bool encode_fields(const sekali_key *key, size_t count, struct buffer *encoded)
{
    struct key_field *fields = malloc(count * sizeof *fields);
    bool is_whole = fields && key_fields(key, fields, count) == count;
    for (size_t at = 0; is_whole && at < count; at++) {
        char name[DIAGNOSIS_NAME_SIZE];
        uint16_t hash = (uint16_t)fields[at].value_hash;
        names_shorten(fields[at].name, fields[at].name_size, name);
        is_whole = items_add(encoded, (struct item){FOUND_VARIABLE, 0, name,
                                                    (const unsigned char *)&hash, sizeof hash});
    }
    free(fields);
    return is_whole;
}

static void note(struct difference *difference, enum change change, const char *name)
{
    difference->total++;
    if (difference->counts[change] < DIAGNOSIS_FIELDS)
        names_shorten(name, strlen(name), difference->names[change][difference->counts[change]++]);
}

/* Both are in the order of their names. */
static void compare(struct items ours, struct items theirs, struct difference *difference)
{
    struct item new, old;
    bool has_new = items_next(&ours, &new), has_old = items_next(&theirs, &old);
    memset(difference, 0, offsetof(struct difference, names));
    while (has_new || has_old) {
        int order = !has_new ? 1 : !has_old ? -1 : strcmp(new.name, old.name);
        if (order != 0)
            note(difference, order < 0 ? ADDED : GONE, order < 0 ? new.name : old.name);
        else if (new.size != old.size || memcmp(new.data, old.data, new.size) != 0)
            note(difference, CHANGED, new.name);
        if (order <= 0)
            has_new = items_next(&ours, &new);
        if (order >= 0)
            has_old = items_next(&theirs, &old);
    }
}

static void explain(struct items ours, const struct manifest *recent, struct diagnosis_reason *why)
{
    struct difference *difference = malloc(sizeof *difference);
    size_t nearest = SIZE_MAX;
    for (size_t at = 0; difference && at < recent->count; at++) {
        compare(ours, recent->lists[at], difference);
        if (difference->total == 0 || difference->total > nearest)
            continue;
        nearest = difference->total;
        reason_set(why, "");
        for (enum change change = CHANGED; change < CHANGE_COUNT; change++)
            reason_add(why, change, difference->names[change], difference->counts[change]);
    }
    free(difference);
}

static void remember(const struct key_services *services, const unsigned char *id,
                     struct items ours, const struct manifest *recent)
{
    struct buffer encoded = {0};
    bool is_whole = manifest_append(&encoded, (struct variant){0}, ours);
    for (size_t at = 0; is_whole && at < recent->count && at < SEKALI_MAX_VARIANTS - 1; at++)
        is_whole = manifest_append(&encoded, (struct variant){0}, recent->lists[at]);
    if (is_whole)
        services->remember(services->cache, id, encoded.data, encoded.size);
    free(encoded.data);
}

static void id_of_namespace(const sekali_key *key, unsigned char id[SEKALI_DIGEST_SIZE])
{
    /* No key's message begins with this, which is a padded varint. */
    static const char domain[] = "\x80\0wide keys";
    size_t size;
    const char *name = key_namespace(key, &size);
    struct sha256 hash;
    key_sha256_start(&hash);
    key_sha256_add(&hash, domain, sizeof domain);
    key_sha256_add(&hash, name, size);
    key_sha256_finish(&hash, id);
}

void wide_keys_explain(sekali *cache, const sekali_key *key, bool remembers,
                       struct diagnosis_reason *why)
{
    size_t count = key_fields(key, NULL, 0);
    if (count <= DIAGNOSIS_FIELDS || count > MAX_FIELDS)
        return;
    struct key_services services = digest_services(cache);
    unsigned char id[SEKALI_DIGEST_SIZE];
    struct buffer fields = {0};
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct manifest recent = {0};
    id_of_namespace(key, id);
    if (services.recall(cache, id, &bytes))
        manifest_parse(&recent, bytes.data, bytes.size);
    if (encode_fields(key, count, &fields)) {
        struct items ours = items_in(fields.data, fields.size);
        explain(ours, &recent, why);
        if (remembers)
            remember(&services, id, ours, &recent);
    }
    sekali_value_free(&bytes);
    free(fields.data);
}
