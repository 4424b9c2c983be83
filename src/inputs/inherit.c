/* A computation that uses a cached result depends on all that the result does. */
#include "list.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Nothing can be noted of a path inside a directory that is absent. */
static bool is_yet_to_be_made(const struct item *item)
{
    return (item->kind == FOUND_EXISTENCE && !item->size) ||
           (item->kind == FOUND_NAMES && access(item->name, F_OK) != 0);
}

void list_inherit(sekali_inputs *inputs, struct items items)
{
    for (struct item item; items_next(&items, &item);) {
        sekali_input_info info = item_describe(&item);
        if (item.kind == FOUND_VARIABLE || item.kind == FOUND_RESULT || item.kind == FOUND_PROCESS)
            list_add_item(inputs, item);
        else if (item.kind == FOUND_ALTERED)
            sekali_inputs_reject(inputs, "it used a result that held only for those who waited");
        else if (is_yet_to_be_made(&item))
            sekali_inputs_reject(inputs, "it used a result that holds only before its first run");
        else if (info.access && (item.kind == FOUND_NAMES || !(item.flags & ITEM_RESTORED)))
            sekali_inputs_path(inputs, info.access, NULL, item.name);
    }
}

static void inherit_field(sekali_inputs *inputs, const sekali_key *key, const struct input *field,
                          struct exclusions *exclusions)
{
    const char *path = (const char *)key->paths.data + field->path;
    bool is_glob = key->encoded.data[field->item] == ITEM_GLOB;
    struct key_error error = {0};
    struct scan scan = {
        .base = AT_FDCWD, .input = field, .exclusions = exclusions, .error = &error};
    if (!(is_glob ? scan_glob(&scan, path) : scan_path(&scan, path)))
        sekali_inputs_reject(inputs, error.text);
    /* A pattern's root is in the scan only if it exists. */
    char root[PATH_MAX];
    size_t literal = is_glob ? strcspn(path, "*?[{") : strlen(path);
    while (is_glob && path[literal] && literal > 0 && path[literal - 1] != '/')
        literal--;
    snprintf(root, sizeof root, "%.*s", (int)literal, path);
    sekali_inputs_path(inputs, SEKALI_PATH_PROBE, NULL, root);
    for (size_t at = 0; at < entry_count(&scan); at++) {
        const struct scan_entry *entry = &entries_of(&scan)[at];
        const char *name = scan_text(&scan, entry->path);
        sekali_inputs_path(inputs,
                           entry->kind == ENTRY_DIRECTORY ? SEKALI_PATH_LIST | SEKALI_PATH_BY_PYTHON
                                                          : SEKALI_PATH_READ,
                           NULL, *name ? name : ".");
    }
    scan_free(&scan);
}

void list_inherit_key(sekali_inputs *inputs, const sekali_key *key, const char *store_path)
{
    struct exclusions exclusions = {
        .base = AT_FDCWD, .paths = &key->excluded, .store_path = store_path};
    const struct input *fields = (const struct input *)key->inputs.data;
    for (size_t at = 0; at < key->inputs.size / sizeof *fields; at++)
        inherit_field(inputs, key, &fields[at], &exclusions);
    exclusions_free(&exclusions);
}
