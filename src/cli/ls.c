/* sekali ls: prints each entry as the library shows it, so memory does not grow with the store. */
#include <inttypes.h>
#include <stdlib.h>

#include "escape.h"
#include "json.h"
#include "listed_key.h"
#include "outcome.h"
#include "owner.h"
#include "subcommands.h"

/* The namespace comes last, where its width does not matter. */
#define ROW_FORMAT "%-12.12s  %9s  %8s  %8s  %-3s  %s\n"

typedef struct listing {
    bool json;
    uint64_t printed;
} listing;

static void print_row(const sekali_entry_info *entry)
{
    char digest[DIGEST_TEXT_SIZE];
    char size[SEKALI_UNIT_TEXT_SIZE], age[SEKALI_UNIT_TEXT_SIZE], ttl[SEKALI_UNIT_TEXT_SIZE];
    const char *ttl_left = entry->ttl_left_ms == SEKALI_FOREVER ? "-"
                           : entry->ttl_left_ms == 0
                               ? "expired"
                               : sekali_format_duration(entry->ttl_left_ms / 1e3, ttl);
    char *name = allocated(escape_copy(entry->name_space, KEEP_PRINTABLE));
    printf(ROW_FORMAT, format_digest(entry->digest, digest), sekali_format_size(entry->size, size),
           sekali_format_duration(entry->age_ms / 1e3, age), ttl_left,
           entry->ever_hit ? "yes" : "no", name);
    free(name);
}

static const char *tag_name(sekali_tag tag)
{
    static const char *const names[] = {"raw", "pickle", "php", "command", "integer"};
    return (size_t)tag < sizeof names / sizeof *names ? names[tag] : "unknown";
}

static void print_seconds(const char *name, int64_t milliseconds)
{
    if (milliseconds == SEKALI_FOREVER)
        printf(", \"%s\": null", name);
    else
        printf(", \"%s\": %.3f", name, milliseconds / 1e3);
}

/* Only the name needs the JSON library; a tree for each entry would be several times slower. */
static void print_item(const sekali_entry_info *entry)
{
    char digest[DIGEST_TEXT_SIZE];
    fputs("\n  {\"namespace\": ", stdout);
    print_json(text_to_json(entry->name_space));
    printf(", \"key\": \"%s\", \"tag\": \"%s\", \"size_bytes\": %" PRIu64,
           format_digest(entry->digest, digest), tag_name(entry->tag), entry->size);
    print_seconds("age_seconds", entry->age_ms);
    print_seconds("ttl_left_seconds", entry->ttl_left_ms);
    printf(", \"compute_seconds\": %.6f, \"ever_hit\": %s}", entry->compute_seconds,
           entry->ever_hit ? "true" : "false");
}

static void print_heading(const listing *list)
{
    if (list->json)
        printf("{\"version\": %d, \"entries\": [", DOCUMENT_VERSION);
    else
        printf(ROW_FORMAT, "KEY", "SIZE", "AGE", "TTL LEFT", "HIT", "NAMESPACE");
}

static int print_entry(void *context, const sekali_entry_info *entry)
{
    listing *list = context;
    if (list->printed++ == 0)
        print_heading(list);
    else if (list->json)
        putchar(',');
    if (list->json)
        print_item(entry);
    else
        print_row(entry);
    return ferror(stdout);
}

static int ls_main(int argc, char **argv)
{
    listing list = {0};
    arguments given = parse_arguments(&ls_subcommand, argc, argv, &list);
    sekali *cache = open_as_owner(given.store);
    sekali_result result = sekali_list_entries(cache, given.name_space, print_entry, &list);
    if (result == SEKALI_OK && !list.printed) {
        warn_if_unknown(cache, given.name_space);
        print_heading(&list);
    }
    /* After trouble the document stays open, so that no parser takes a part for the whole. */
    if (result == SEKALI_OK && list.json)
        puts(list.printed ? "\n]}" : "]}");
    return conclude(cache, "list the entries", result);
}

static const option_spec ls_options[] = {
    {0, "json", NULL, OPTION_FLAG, offsetof(listing, json), "print the entries as JSON"},
    {0},
};

const subcommand ls_subcommand = {
    .name = "ls",
    .summary = "list the entries",
    .options = ls_options,
    .main = ls_main,
};
