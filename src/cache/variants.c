#include "cache/variants.h"

#include "cache/digest_memory.h"
#include "cache/put.h"
#include "cache/steps.h"
#include "cache/tags.h"
#include "cache/used.h"
#include "diagnosis/reason.h"
#include "entries/remove.h"
#include "inputs/check.h"
#include "inputs/manifest.h"
#include "system/clock.h"
#include "system/value.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* Every lookup copies the manifest, so older variants are kept only within this size. */
enum { OLDER_VARIANTS_BYTES = 4 << 20 };

enum { SEARCH_BATCH = 256 };

struct deletion {
    struct key_id id;
    bool was_there;
};

static sekali_result delete_entry(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct deletion *deletion = argument;
    return entry_delete(&(struct writer){.store = store, .patience_ns = DELETE_PATIENCE_NS},
                        &deletion->id, &deletion->was_there);
}

static void delete_result(sekali *cache, const struct key_id *key, struct variant variant)
{
    handle_run_writer(cache, delete_entry,
                      &(struct deletion){.id = manifest_result_id(key, variant)});
}

/* The caller frees `bytes`. The head is read first, since a plain value may be large. */
static void read_manifest(sekali *cache, const struct key_id *id, sekali_value *bytes,
                          struct manifest *manifest)
{
    struct query query = {.id = id, .ttl_ms = SEKALI_FOREVER, .stale_ms = SEKALI_FOREVER};
    manifest->count = 0;
    if (handle_run(cache, step_read, &query) != SEKALI_OK || !query_has_manifest(&query))
        return;
    query.out = bytes;
    if (handle_run(cache, step_read, &query) == SEKALI_OK && query_has_manifest(&query))
        manifest_parse(manifest, bytes->data, bytes->size);
}

static struct input_services services_for(sekali *cache, const struct key_id *id)
{
    return (struct input_services){digest_services(cache), id, used_value_holds};
}

/* ---- Looking up ---- */

/* The position of the first variant that holds, or `count`. `why` is about the newest. */
static size_t find_variant(const struct manifest *manifest, struct check *check,
                           struct diagnosis_reason *why)
{
    check->variants = manifest->lists;
    check->variant_count = manifest->count;
    for (size_t at = 0; at < manifest->count; at++, check->waited = false) {
        if (check_items(check, manifest->lists[at]))
            return at;
        if (at == 0 && why)
            reason_set_found(why, check->why, check->changed_name_size);
    }
    return manifest->count;
}

static void read_result(struct lookup *lookup, struct variant variant, bool is_awaited)
{
    struct query *query = &lookup->query;
    struct key_id id = manifest_result_id(&lookup->id, variant);
    query->id = &id;
    /* A result that was computed during the call will do, however short its TTL. */
    query->stale_ms = is_awaited ? SEKALI_FOREVER : lookup->policy->stale_ms;
    if (handle_run(lookup->cache, lookup_read_result, lookup) != SEKALI_OK)
        query->found = FOUND_NOTHING;
    query->id = &lookup->id;
    query->stale_ms = lookup->policy->stale_ms;
    if (is_awaited && query->found == FOUND_STALE)
        query->found = FOUND_FRESH;
}

static void use_list(struct lookup *lookup, struct check *check, struct items list)
{
    unsigned flags = lookup->policy->flags;
    sekali_inputs *used_by = policy_used_by(lookup->policy);
    report_newest_input(lookup->policy->report, check->newest_input_ns);
    if (lookup->query.out && !(flags & SEKALI_DRY_RUN) && check->oldest_output_ns != INT64_MAX &&
        (check->oldest_output_ns < check->newest_input_ns || flags & SEKALI_TOUCH_OUTPUTS ||
         key_has_files(lookup->key)))
        check_touch_outputs(list);
    if (!used_by)
        return;
    /* The enclosing list notes each path as it is now, which must be as it was just checked. */
    list_inherit(used_by, list);
    struct items rest = list;
    for (struct item item; items_next(&rest, &item);)
        if (item.kind == FOUND_RESULT)
            list_use_store(used_by, tags_store_of(lookup->cache));
    if (!check_items(check, list))
        sekali_inputs_reject(used_by, check->why);
}

/* Takes the bytes out of the caller's value, unless that is the caller's own kind of memory. */
static void take_manifest(struct lookup *lookup, sekali_value *bytes, struct manifest *manifest)
{
    sekali_value *out = lookup->query.out;
    if (!out || out->resize) {
        read_manifest(lookup->cache, &lookup->id, bytes, manifest);
        if (out)
            value_clear(out);
        return;
    }
    *bytes = *out;
    *out = (sekali_value)SEKALI_VALUE_INIT;
    manifest_parse(manifest, bytes->data, bytes->size);
}

void variants_choose(struct lookup *lookup)
{
    const sekali_policy *policy = lookup->policy;
    struct input_services services = services_for(lookup->cache, &lookup->id);
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct manifest manifest;
    lookup->checked_version = lookup->query.entry.head.version;
    bool is_new = lookup->waited_seconds > 0; /* one from before the wait has been checked */
    struct check check = {
        .services = &services, .covers_outside = policy_covers_outside(policy), .waited = is_new};
    take_manifest(lookup, &bytes, &manifest);

    size_t at = find_variant(&manifest, &check, &lookup->reason);
    lookup->query.found = FOUND_NOTHING;
    lookup->has_other_inputs = manifest.count > 0 && at == manifest.count;
    lookup->cause = lookup->has_other_inputs ? SEKALI_CAUSE_UNIQUE : SEKALI_CAUSE_OTHER;
    if (at < manifest.count)
        read_result(lookup, manifest.variants[at], is_new && at == 0);
    if (lookup_has_value(lookup))
        use_list(lookup, &check, manifest.lists[at]);
    sekali_value_free(&bytes);
}

bool variants_list_holds(const struct lookup *lookup, sekali_buffer list)
{
    struct input_services services = services_for(lookup->cache, &lookup->id);
    struct items items = items_in(list.data, list.size);
    struct check check = {&services, &items, 1, policy_covers_outside(lookup->policy),
                          .waited = lookup->waited_seconds > 0};
    return check_items(&check, items);
}

sekali_result sekali_list_inputs(sekali *cache, sekali_key *key, const sekali_policy *policy,
                                 sekali_input_visitor *visit, void *context)
{
    struct key_id id;
    sekali_result result = digest_for_lookup(cache, key, &id);
    if (result != SEKALI_OK)
        return result;
    struct input_services services = services_for(cache, &id);
    struct check check = {.services = &services,
                          .covers_outside = policy && policy_covers_outside(policy)};
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct manifest manifest;
    read_manifest(cache, &id, &bytes, &manifest);
    size_t at = find_variant(&manifest, &check, NULL);
    struct items list = manifest.count ? manifest.lists[at % manifest.count] : (struct items){0};
    for (struct item item; result == SEKALI_OK && items_next(&list, &item);) {
        sekali_input_info info = item_describe(&item);
        if (!(item.kind == FOUND_IGNORED && item.flags & ITEM_RESTORED) && visit(context, &info))
            result = SEKALI_INTERRUPTED;
    }
    sekali_value_free(&bytes);
    return result;
}

/* ---- Storing and deleting ---- */

sekali_result variants_seal(sekali *cache, const struct key_id *id, sekali_inputs *inputs,
                            bool covers_outside, struct buffer *list)
{
    struct input_services services = services_for(cache, id);
    return list_seal(inputs, &services, covers_outside, list);
}

static bool is_kept(const struct new_variant *added, const struct manifest *older, size_t at,
                    const struct buffer *encoded, int64_t now_ms)
{
    const struct items *list = &older->lists[at];
    size_t size = (size_t)(list->end - list->next);
    uint64_t room = min_u64(OLDER_VARIANTS_BYTES, sekali_max_value_size(added->cache) / 4);
    return !added->drops_others && older->variants[at].ends_ms > now_ms &&
           encoded->size + size <= room &&
           (size != added->list->size || memcmp(list->next, added->list->data, size) != 0);
}

static sekali_result write_manifest(const struct new_variant *added, const struct buffer *encoded,
                                    int64_t lifetime_ms)
{
    sekali_buffer bytes = {encoded->data, encoded->size};
    struct new_entry new_entry = new_entry_of(&added->new_entry->head.id, &bytes, 1);
    head_set_lifetime(&new_entry.head, lifetime_ms, 0);
    new_entry.head.space = SPACE_INTERNAL;
    new_entry.head.compute_seconds = added->new_entry->head.compute_seconds;
    new_entry.head.is_computed = true;
    new_entry.head.version = added->new_entry->head.version;
    new_entry.ticket = added->new_entry->ticket;
    new_entry.patience_ns = added->new_entry->patience_ns;
    return handle_run_writer(added->cache, step_write, &new_entry);
}

/* A put or delete that comes after the old manifest is read also ends our computation, so the
 * variants that it dropped are never written back. */
static sekali_result renew_manifest(const struct new_variant *added, struct variant newest,
                                    int64_t now_ms)
{
    const struct key_id *id = &added->new_entry->head.id;
    struct items list = items_in(added->list->data, added->list->size);
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct buffer encoded = {0};
    struct manifest older;
    bool kept[SEKALI_MAX_VARIANTS] = {false};
    int64_t ends_ms = newest.ends_ms;
    read_manifest(added->cache, id, &bytes, &older);
    bool is_whole = manifest_append(&encoded, newest, list);
    for (size_t at = 0, count = 1; is_whole && at < older.count && count < SEKALI_MAX_VARIANTS;
         at++) {
        if (!(kept[at] = is_kept(added, &older, at, &encoded, now_ms)))
            continue;
        count++;
        is_whole = manifest_append(&encoded, older.variants[at], older.lists[at]);
        ends_ms = older.variants[at].ends_ms > ends_ms ? older.variants[at].ends_ms : ends_ms;
    }
    int64_t lifetime_ms = ends_ms == SEKALI_FOREVER ? SEKALI_FOREVER : ends_ms - now_ms;
    sekali_result result =
        is_whole ? write_manifest(added, &encoded, lifetime_ms) : SEKALI_NO_MEMORY;
    for (size_t at = 0; result == SEKALI_OK && at < older.count; at++)
        if (!kept[at])
            delete_result(added->cache, id, older.variants[at]);
    sekali_value_free(&bytes);
    free(encoded.data);
    return result;
}

sekali_result variants_add(const struct new_variant *added)
{
    const struct key_id *id = &added->new_entry->head.id;
    int64_t now_ms = clock_ms(CLOCK_REALTIME),
            lifetime_ms = head_lifetime_ms(&added->new_entry->head);
    struct variant newest = {.ends_ms = lifetime_ms == SEKALI_FOREVER ? SEKALI_FOREVER
                                                                      : now_ms + lifetime_ms};
    if (getentropy(&newest.number, sizeof newest.number) != 0)
        return SEKALI_UNUSABLE;
    struct new_entry result_entry = *added->new_entry;
    result_entry.head.id = manifest_result_id(id, newest);
    result_entry.head.is_in_manifest = true;
    result_entry.ticket = NULL;
    result_entry.generation =
        added->new_entry->ticket->generation; /* so that it keeps its version */
    sekali_result result = put_entry(added->cache, added->key, &result_entry, added->cause);
    if (result == SEKALI_OK && (result = renew_manifest(added, newest, now_ms)) != SEKALI_OK)
        delete_result(added->cache, id, newest);
    /* As for a plain entry, a forced result that is not stored takes the older ones with it. */
    if (result != SEKALI_OK && result != SEKALI_SUPERSEDED && added->drops_others)
        variants_delete(added->cache, id, &(bool){false});
    return result;
}

struct search {
    uint64_t bucket;
    bool is_over;
    size_t count;
    struct listed_entry entries[SEARCH_BATCH];
};

static sekali_result next_batch(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct search *search = argument;
    sekali_result result =
        entries_list(store, &search->bucket, search->entries, SEARCH_BATCH, &search->count);
    search->is_over = search->bucket >= index_shape(store).count;
    return result;
}

static bool leads_to(sekali *cache, const struct key_id *key, const struct key_id *result)
{
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct manifest manifest;
    bool leads = false;
    read_manifest(cache, key, &bytes, &manifest);
    for (size_t at = 0; at < manifest.count; at++)
        leads |= memcmp(manifest_result_id(key, manifest.variants[at]).digest, result->digest,
                        sizeof result->digest) == 0;
    sekali_value_free(&bytes);
    return leads;
}

sekali_result variants_find_key(sekali *cache, struct key_id *id)
{
    struct query query = {.id = id, .ttl_ms = SEKALI_FOREVER, .stale_ms = SEKALI_FOREVER};
    sekali_result result = handle_run(cache, step_read, &query);
    if (result != SEKALI_OK || query.found >= FOUND_NOTHING || !query.entry.head.is_in_manifest)
        return result;
    struct search *search = calloc(1, sizeof *search);
    if (!search)
        return SEKALI_NO_MEMORY;
    while (!search->is_over && (result = handle_run(cache, next_batch, search)) == SEKALI_OK) {
        for (size_t i = 0; i < search->count; i++) {
            const struct head *head = &search->entries[i].entry.head;
            if (!search->entries[i].is_corrupt && head->space == SPACE_INTERNAL &&
                leads_to(cache, &head->id, id)) {
                *id = head->id;
                free(search);
                return SEKALI_OK;
            }
        }
    }
    free(search);
    return result == SEKALI_OK ? SEKALI_MISS : result;
}

sekali_result variants_delete(sekali *cache, const struct key_id *id, bool *was_there)
{
    sekali_value bytes = SEKALI_VALUE_INIT;
    struct manifest manifest;
    struct deletion deletion = {.id = *id};
    read_manifest(cache, id, &bytes, &manifest);
    sekali_result result = handle_run_writer(cache, delete_entry, &deletion);
    *was_there = deletion.was_there;
    for (size_t at = 0; at < manifest.count; at++)
        delete_result(cache, id, manifest.variants[at]);
    sekali_value_free(&bytes);
    return result;
}
