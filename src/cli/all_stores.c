#include "all_stores.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "allocate.h"
#include "escape.h"
#include "json.h"
#include "message.h"

store_list list_all_stores(const subcommand *command, const arguments *given)
{
    store_list stores;
    if (given->store)
        usage_error(command, "--store chooses one store, and this is for all of them");
    sekali_result result = list_stores(&stores);
    if (result != SEKALI_OK) {
        say("cannot list the stores: %s", sekali_describe(result));
        exit(EXIT_FAILURE);
    }
    return stores;
}

/* A store that gives no document has said why. */
static int add_document(json_t *documents, const named_store *store,
                        int (*work)(const char *store, void *context), void *context)
{
    int output = memfd_create("report", MFD_CLOEXEC);
    if (output < 0) {
        say("cannot hold the report of %s: %m", store->path);
        return EXIT_FAILURE;
    }
    int status = run_in_child(work, store->path, context, output);
    lseek(output, 0, SEEK_SET);
    FILE *report = allocated(fdopen(output, "r"));
    json_t *document = json_loadf(report, 0, NULL);
    fclose(report);
    if (document) {
        json_object_del(document, "version");
        put_member(document, "store", text_to_json(store->path));
        put_member(document, "owner", text_to_json(store->owner));
        put_member(document, "name", text_to_json(store->name));
        add_item(documents, document);
    }
    return status;
}

int for_all_stores(const subcommand *command, const arguments *given, bool json,
                   int (*work)(const char *store, void *context), void *context)
{
    store_list stores = list_all_stores(command, given);
    json_t *documents = allocated(json_array());
    bool failed = false;
    for (size_t i = 0; i < stores.count; i++) {
        const named_store *store = &stores.items[i];
        if (json) {
            failed |= add_document(documents, store, work, context) != EXIT_SUCCESS;
            continue;
        }
        char *name = allocated(escape_copy(store->name, KEEP_PRINTABLE));
        printf("%s== %s:%s\n", i ? "\n" : "", store->owner, name);
        free(name);
        failed |= run_in_child(work, store->path, context, -1) != EXIT_SUCCESS;
    }
    if (json)
        print_document(json_pack("{si sO}", "version", DOCUMENT_VERSION, "stores", documents));
    else if (!stores.count)
        puts("There are no named stores.");
    json_decref(documents);
    free(stores.items);
    return finish_output(failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
