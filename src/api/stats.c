/* Statistics and listings. Each copies what it needs in a step, and shows it outside. */
#include "cache/handle.h"
#include "diagnosis/findings.h"
#include "diagnosis/recent.h"
#include "entries/read.h"
#include "store/counters.h"
#include "store/markers.h"
#include "system/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A namespace, or all of them. */
struct selection {
    const char *name;
    unsigned first;
    unsigned end;
};

static void select_spaces(const struct store *store, struct selection *selection)
{
    selection->first = selection->name ? namespace_find(store, selection->name) : 0;
    selection->end = selection->name && selection->first < SPACES ? selection->first + 1 : SPACES;
}

struct stats {
    sekali_stats public; /* first, so that the caller's pointer frees it all */
    struct selection selection;
    uint64_t totals[SEKALI_COUNTER_COUNT];
    sekali_namespace_stats namespaces[SPACES];
    char names[SPACES][SPACE_NAME_SIZE];
    uint64_t counters[SPACES][SEKALI_COUNTER_COUNT];
};

static sekali_result read_stats(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct stats *stats = argument;
    size_t used = 0;
    int64_t now = time(NULL), since = now;
    select_spaces(store, &stats->selection);
    for (unsigned space = stats->selection.first; space < stats->selection.end; space++) {
        if (!namespace_name(store, space, stats->names[used]))
            continue;
        counters_read(store, space, stats->counters[used]);
        stats->namespaces[used] =
            (sekali_namespace_stats){stats->names[used], stats->counters[used]};
        used++;
        uint32_t counted_since = store->control->space_names[space].counted_since;
        since = counted_since < since ? counted_since : since;
    }
    stats->public = (sekali_stats){FORMAT_VERSION,    store->generation,    store->max_size,
                                   store_size(store), stats->totals,        used,
                                   stats->namespaces, (double)(now - since)};
    return SEKALI_OK;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const sekali_namespace_stats *)a)->name,
                  ((const sekali_namespace_stats *)b)->name);
}

static void add_up(struct stats *stats)
{
    for (size_t counter = 0; counter < SEKALI_COUNTER_COUNT; counter++) {
        uint64_t total = 0;
        for (size_t i = 0; i < stats->public.namespace_count; i++) {
            uint64_t value = stats->counters[i][counter];
            total = counter != SEKALI_SLOWEST_SECONDS ? total + value
                    : value > total                   ? value
                                                      : total;
        }
        stats->totals[counter] = total;
    }
}

sekali_result sekali_stats_read(sekali *cache, const char *name_space, sekali_stats **out)
{
    struct stats *stats = malloc(sizeof *stats);
    *out = NULL;
    if (!stats)
        return SEKALI_NO_MEMORY;
    stats->selection.name = name_space;
    sekali_result result = handle_run(cache, read_stats, stats);
    if (result != SEKALI_OK) {
        free(stats);
        return result;
    }
    add_up(stats);
    qsort(stats->namespaces, stats->public.namespace_count, sizeof *stats->namespaces, by_name);
    *out = &stats->public;
    return SEKALI_OK;
}

void sekali_stats_free(sekali_stats *stats)
{
    free(stats);
}

static sekali_result reset(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct selection *selection = argument;
    select_spaces(store, selection);
    for (unsigned space = selection->first; space < selection->end; space++)
        counters_reset(store, space);
    return SEKALI_OK;
}

sekali_result sekali_stats_reset(sekali *cache, const char *name_space)
{
    return handle_run(cache, reset, &(struct selection){.name = name_space});
}

struct flight_listing {
    struct selection selection;
    uint32_t position;
    bool is_over;
    sekali_flight_info info;
    char name[SPACE_NAME_SIZE];
};

static sekali_result next_flight(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct flight_listing *listing = argument;
    select_spaces(store, &listing->selection);
    while (listing->position < markers_count(store)) {
        uint32_t position = listing->position++;
        if (!marker_is_pending(store, position))
            continue;
        unsigned space = marker_describe(store, position, &listing->info);
        if (space >= listing->selection.first && space < listing->selection.end &&
            namespace_name(store, space, listing->name))
            return SEKALI_OK;
    }
    listing->is_over = true;
    return SEKALI_OK;
}

sekali_result sekali_list_flights(sekali *cache, const char *name_space,
                                  int (*visit)(void *context, const sekali_flight_info *flight),
                                  void *context)
{
    struct flight_listing listing = {.selection.name = name_space};
    sekali_result result;
    listing.info.name_space = listing.name;
    while ((result = handle_run(cache, next_flight, &listing)) == SEKALI_OK && !listing.is_over) {
        if (visit(context, &listing.info) != 0)
            return SEKALI_INTERRUPTED;
    }
    return result;
}

enum { ENTRY_BATCH = 256 };

struct entry_listing {
    struct selection selection;
    uint64_t generation;
    uint64_t bucket;
    bool is_over;
    size_t count;
    struct listed_entry entries[ENTRY_BATCH];
    bool is_named[SPACES];
    char names[SPACES][SPACE_NAME_SIZE];
};

static sekali_result next_entries(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct entry_listing *listing = argument;
    const struct selection *selection = &listing->selection;
    if (listing->generation != store->generation) {
        select_spaces(store, &listing->selection);
        memset(listing->is_named, 0, sizeof listing->is_named);
        listing->generation = store->generation;
        listing->bucket = 0;
    }
    size_t count;
    sekali_result result =
        entries_list(store, &listing->bucket, listing->entries, ENTRY_BATCH, &count);
    listing->count = 0;
    for (size_t i = 0; result == SEKALI_OK && i < count; i++) {
        const struct head *head = &listing->entries[i].entry.head;
        if (listing->entries[i].is_corrupt || head->space < selection->first ||
            head->space >= selection->end || head->space == SPACE_INTERNAL ||
            entry_is_void(store, &listing->entries[i].entry))
            continue;
        if (!listing->is_named[head->space])
            listing->is_named[head->space] =
                namespace_name(store, head->space, listing->names[head->space]);
        listing->entries[listing->count++] = listing->entries[i];
    }
    listing->is_over = listing->bucket >= index_shape(store).count;
    return result;
}

static sekali_entry_info describe_entry(const struct entry *entry, const char *name_space)
{
    const struct head *head = &entry->head;
    int64_t age_ms = head_age_ms(head, CLOCK_REALTIME);
    int64_t left_ms = (int64_t)head->ttl_ms > age_ms ? (int64_t)head->ttl_ms - age_ms : 0;
    sekali_entry_info info = {
        .name_space = name_space,
        .size = head->size,
        .tag = (sekali_tag)head->encoding,
        .age_ms = age_ms,
        .ttl_left_ms = head->ttl_ms == TTL_NONE ? SEKALI_FOREVER : left_ms,
        .compute_seconds = head->compute_seconds,
        .ever_hit = entry_was_hit(entry),
        .locator = head->id.locator,
    };
    memcpy(info.digest, head->id.digest, sizeof info.digest);
    return info;
}

sekali_result sekali_list_entries(sekali *cache, const char *name_space,
                                  int (*visit)(void *context, const sekali_entry_info *entry),
                                  void *context)
{
    struct entry_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return SEKALI_NO_MEMORY;
    listing->selection.name = name_space;
    sekali_result result = SEKALI_OK;
    while (result == SEKALI_OK && !listing->is_over) {
        result = handle_run(cache, next_entries, listing);
        for (size_t i = 0; result == SEKALI_OK && i < listing->count; i++) {
            const struct entry *entry = &listing->entries[i].entry;
            sekali_entry_info info = describe_entry(entry, listing->names[entry->head.space]);
            result = visit(context, &info) == 0 ? SEKALI_OK : SEKALI_INTERRUPTED;
        }
    }
    free(listing);
    return result;
}

struct expiry_sample {
    struct selection selection;
    uint64_t bytes;
    struct listed_entry entries[ENTRY_BATCH];
};

/* The index is in the order of a hash, so its first entries are a fair sample. */
static sekali_result sample_expired(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    enum { SAMPLE_ENTRIES = 4096, SAMPLE_BUCKETS = 16384 };
    struct expiry_sample *sample = argument;
    uint64_t bucket = 0, seen = 0, buckets = index_shape(store).count;
    double bytes = 0;
    select_spaces(store, &sample->selection);
    while (bucket < min_u64(index_shape(store).count, SAMPLE_BUCKETS) && seen < SAMPLE_ENTRIES) {
        size_t count;
        sekali_result result = entries_list(store, &bucket, sample->entries, ENTRY_BATCH, &count);
        if (result != SEKALI_OK)
            return result;
        seen += count;
        for (size_t i = 0; i < count; i++) {
            const struct head *head = &sample->entries[i].entry.head;
            if (!sample->entries[i].is_corrupt && head->space >= sample->selection.first &&
                head->space < sample->selection.end && head_ttl_left_ms(head) == 0)
                bytes += (double)head_footprint(head);
        }
    }
    if (bucket < buckets && seen)
        bytes *= (double)(uint32_t)store->control->ledger.entries / (double)seen;
    sample->bytes = bytes < (double)store->max_size ? (uint64_t)bytes : store->max_size;
    return SEKALI_OK;
}

sekali_result sekali_expired_bytes(sekali *cache, const char *name_space, uint64_t *bytes)
{
    struct expiry_sample *sample = calloc(1, sizeof *sample);
    if (!sample)
        return SEKALI_NO_MEMORY;
    sample->selection.name = name_space;
    sekali_result result = handle_run(cache, sample_expired, sample);
    *bytes = sample->bytes;
    free(sample);
    return result;
}

struct miss_listing {
    struct selection selection;
    size_t count;
    struct recent_miss misses[RECENT_MOST];
    char names[RECENT_MOST][SPACE_NAME_SIZE];
};

static sekali_result read_misses(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct miss_listing *listing = argument;
    struct diagnosis_subject subject = namespace_subject(store, 0);
    size_t count = recent_list(block_of(&subject), listing->misses);
    select_spaces(store, &listing->selection);
    listing->count = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned space = listing->misses[i].space;
        if (space >= listing->selection.first && space < listing->selection.end &&
            namespace_name(store, space, listing->names[listing->count]))
            listing->misses[listing->count++] = listing->misses[i];
    }
    return SEKALI_OK;
}

sekali_result sekali_list_misses(sekali *cache, const char *name_space,
                                 int (*visit)(void *context, const sekali_miss_info *miss),
                                 void *context)
{
    struct miss_listing listing = {.selection.name = name_space};
    sekali_result result = handle_run(cache, read_misses, &listing);
    double now_ns = (double)clock_ns(CLOCK_REALTIME);
    for (size_t i = 0; result == SEKALI_OK && i < listing.count; i++) {
        const struct recent_miss *miss = &listing.misses[i];
        double age = (now_ns - (double)miss->time_ns) / NS_PER_SECOND;
        sekali_miss_info info = {listing.names[i], miss->text, age > 0 ? age : 0, miss->seconds,
                                 miss->is_bypass};
        result = visit(context, &info) == 0 ? SEKALI_OK : SEKALI_INTERRUPTED;
    }
    return result;
}

struct diagnosis_listing {
    struct selection selection;
    unsigned next;
    bool wants_fields;
    bool is_over;
    char name[SPACE_NAME_SIZE];
    size_t count;
    struct diagnosis_finding findings[DIAGNOSIS_FINDINGS];
    struct diagnosis_field fields[DIAGNOSIS_FIELDS];
};

/* Diagnoses the next namespace. */
static sekali_result next_diagnosis(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct diagnosis_listing *listing = argument;
    select_spaces(store, &listing->selection);
    if (listing->next < listing->selection.first)
        listing->next = listing->selection.first;
    for (; listing->next < listing->selection.end; listing->next++) {
        if (!namespace_name(store, listing->next, listing->name))
            continue;
        struct diagnosis_subject subject = namespace_subject(store, listing->next++);
        listing->count = listing->wants_fields ? diagnosis_fields(&subject, listing->fields)
                                               : diagnosis_findings(&subject, listing->findings);
        return SEKALI_OK;
    }
    listing->is_over = true;
    return SEKALI_OK;
}

/* The command names the store by its path, which means the same store to root and to its owner.
 * The caller frees it. NULL if the finding has none, or memory has run out. */
static char *make_command(const sekali *cache, const struct diagnosis_finding *finding)
{
    const size_t word_size = SEKALI_WORD_SIZE(strlen(sekali_path(cache)));
    char *word = finding->subcommand ? malloc(word_size) : NULL;
    char *command = NULL, operand[SEKALI_UNIT_TEXT_SIZE] = "";
    if (finding->new_limit_mib)
        snprintf(operand, sizeof operand, " %" PRIu64 "M", finding->new_limit_mib);
    if (word && asprintf(&command, "sekali %s -s %s%s", finding->subcommand,
                         sekali_format_word(sekali_path(cache), word, word_size), operand) < 0)
        command = NULL;
    free(word);
    return command;
}

sekali_result sekali_list_findings(sekali *cache, const char *name_space,
                                   int (*visit)(void *context, const sekali_finding *finding),
                                   void *context)
{
    struct diagnosis_listing listing = {.selection.name = name_space};
    sekali_result result;
    while ((result = handle_run(cache, next_diagnosis, &listing)) == SEKALI_OK &&
           !listing.is_over) {
        for (size_t i = 0; i < listing.count; i++) {
            const struct diagnosis_finding *found = &listing.findings[i];
            const char *fields[DIAGNOSIS_FIELDS];
            for (size_t field = 0; field < found->field_count; field++)
                fields[field] = found->fields[field];
            char *command = make_command(cache, found);
            sekali_finding finding = {listing.name,
                                      found->kind,
                                      found->message,
                                      found->advice,
                                      found->field_count,
                                      fields,
                                      found->hit_ratio,
                                      found->hit_ratio_without,
                                      command};
            const int stops = visit(context, &finding);
            free(command);
            if (stops)
                return SEKALI_INTERRUPTED;
        }
    }
    return result;
}

sekali_result sekali_list_fields(sekali *cache, const char *name_space,
                                 int (*visit)(void *context, const sekali_field_info *field),
                                 void *context)
{
    struct diagnosis_listing listing = {.selection.name = name_space, .wants_fields = true};
    sekali_result result =
        name_space ? handle_run(cache, next_diagnosis, &listing) : SEKALI_INVALID;
    for (size_t i = 0; result == SEKALI_OK && i < listing.count; i++) {
        const struct diagnosis_field *field = &listing.fields[i];
        sekali_field_info info = {field->name, field->distinct_values, field->verdict};
        result = visit(context, &info) == 0 ? SEKALI_OK : SEKALI_INTERRUPTED;
    }
    return result;
}
