/* sekali stores: a row for each named store. */
#include <stdlib.h>
#include <unistd.h>

#include "all_stores.h"
#include "allocate.h"
#include "escape.h"
#include "json.h"
#include "message.h"
#include "stats_forms.h"
#include "subcommands.h"

#define ROW_FORMAT "%9s %9s %11s %9s %8s  %s%s%s\n"

static void print_row(const named_store *store, const store_reading *reading)
{
    cell size = "-", limit = "-", lookups = "-", findings = "-", ratio;
    if (reading->status == SEKALI_OK) {
        sekali_format_size(reading->size_bytes, size);
        sekali_format_size(reading->max_size_bytes, limit);
        format_counter(reading->totals, SEKALI_LOOKUPS, lookups);
        snprintf(findings, sizeof findings, "%u", reading->findings);
    }
    char *name = allocated(escape_copy(store->name, KEEP_PRINTABLE));
    printf(ROW_FORMAT, size, limit, lookups,
           format_share(reading->totals[SEKALI_HITS], reading->totals[SEKALI_LOOKUPS], ratio),
           findings, store->owner, ":", name);
    free(name);
}

static json_t *store_to_json(const named_store *store, const store_reading *reading)
{
    json_t *object = json_pack("{so sI so so}", "owner", text_to_json(store->owner), "uid",
                               (json_int_t)store->uid, "name", text_to_json(store->name), "store",
                               text_to_json(store->path));
    if (reading->status != SEKALI_OK) {
        put_member(object, "trouble", text_to_json(reading->trouble));
        return object;
    }
    uint64_t lookups = reading->totals[SEKALI_LOOKUPS];
    put_member(object, "size_bytes", json_integer(reading->size_bytes));
    put_member(object, "max_size_bytes", json_integer(reading->max_size_bytes));
    put_member(object, "lookups", json_integer(lookups));
    put_member(object, "hit_ratio",
               lookups ? json_real((double)reading->totals[SEKALI_HITS] / lookups) : json_null());
    put_member(object, "findings", json_integer(reading->findings));
    return object;
}

static int stores_main(int argc, char **argv)
{
    bool json = false;
    arguments given = parse_arguments(&stores_subcommand, argc, argv, &json);
    store_list stores = list_all_stores(&stores_subcommand, &given);
    store_reading *reading = allocated(malloc(sizeof *reading));
    json_t *rows = allocated(json_array());
    if (!json && stores.count)
        printf(ROW_FORMAT, "SIZE", "LIMIT", "LOOKUPS", "HIT RATIO", "FINDINGS", "STORE", "", "");
    else if (!json)
        puts(geteuid() ? "You have no named stores. Root sees those of all users."
                       : "There are no named stores.");
    for (size_t i = 0; i < stores.count; i++) {
        read_store_in_child(stores.items[i].path, given.name_space, reading);
        if (json)
            add_item(rows, store_to_json(&stores.items[i], reading));
        else
            print_row(&stores.items[i], reading);
        if (!json && reading->status != SEKALI_OK)
            say("%s", reading->trouble);
    }
    if (json)
        print_document(json_pack("{si sO}", "version", DOCUMENT_VERSION, "stores", rows));
    json_decref(rows);
    free(reading);
    free(stores.items);
    return finish_output(EXIT_SUCCESS);
}

static const option_spec stores_options[] = {
    {0, "json", NULL, OPTION_FLAG, 0, "print the stores as JSON"},
    {0},
};

const subcommand stores_subcommand = {
    .name = "stores",
    .summary = "list the named stores; root sees everyone's",
    .details = "A store that is chosen by its path is not listed.\n",
    .options = stores_options,
    .main = stores_main,
};
