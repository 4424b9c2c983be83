/* Turns a key's file and glob fields into digests: scan, recall, read the rest, remember.
 *
 * Checking a field before a result is stored is the same work again. Its stat hash must be
 * unchanged, which catches an edit that was put back, and so must its digest, which catches a write
 * that moved no timestamp. */
#include "files/fields.h"

#include "files/read.h"
#include "key/sha256.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_sized_text(struct sha256 *hash, unsigned char kind, const char *text)
{
    unsigned char header[1 + VARINT_MAX_BYTES] = {kind};
    size_t size = strlen(text);
    key_sha256_add(hash, header, (size_t)(put_varint(header + 1, size) - header));
    key_sha256_add(hash, text, size);
}

/* Part of the stored format. Returns whether the listing has any entry. */
static bool digest_listing(const struct scan *scan, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct sha256 hash;
    bool has_any = false;
    key_sha256_start(&hash);
    for (size_t at = 0; at < entry_count(scan); at++) {
        const struct scan_entry *entry = &entries_of(scan)[at];
        if (!entry->listed)
            continue;
        has_any = true;
        if (entry->link)
            add_sized_text(&hash, ENTRY_LINK, scan_text(scan, entry->link));
        const char *name = scan_text(scan, entry->path) + scan->root_size;
        add_sized_text(&hash, entry->kind, name + (scan->root_size > 0 && *name == '/'));
        if (is_regular(entry))
            key_sha256_add(&hash, entry->digest, sizeof entry->digest);
    }
    key_sha256_finish(&hash, digest);
    return has_any;
}

static bool fail_changed(sekali_key *key, const char *path)
{
    key->input_error.status = SEKALI_OK;
    return key_fail(&key->input_error, SEKALI_INPUT_CHANGED, "%s changed after the lookup", path);
}

static bool visit_input(sekali_key *key, struct input *input, const struct key_services *services,
                        struct exclusions *exclusions, bool checking)
{
    const char *path = (const char *)key->paths.data + input->path;
    unsigned char *item = key->encoded.data + input->item;
    struct memo memo;
    memo_start(&memo, services, key->cwd.size ? (const char *)key->cwd.data : "", path);
    struct scan scan = {.base = exclusions->base,
                        .input = input,
                        .exclusions = exclusions,
                        .error = &key->input_error};
    bool good = item[0] == ITEM_GLOB ? scan_glob(&scan, path) : scan_path(&scan, path);
    struct stat_hash stat_hash = good ? scan_stat_hash(&scan) : (struct stat_hash){0};
    if (checking && key->input_error.status != SEKALI_NO_MEMORY &&
        !same_stat_hash(stat_hash, input->stat_hash))
        good = fail_changed(key, path);
    if (good) {
        memo_recall(&memo, &scan);
        good = read_files(&scan, &memo, services, path);
        memo_remember(&memo, &scan);
    }
    unsigned char digest[SEKALI_DIGEST_SIZE];
    input->is_missing = good && !digest_listing(&scan, digest);
    scan_free(&scan);

    if (checking)
        return good && (memcmp(digest, item + ITEM_HEADER_BYTES, sizeof digest) == 0 ||
                        fail_changed(key, path));
    input->stat_hash = stat_hash;
    if (good)
        memcpy(item + ITEM_HEADER_BYTES, digest, sizeof digest);
    else
        memset(item + ITEM_HEADER_BYTES, 0, sizeof digest); /* so that no check can pass */
    return good;
}

static bool visit_inputs(sekali_key *key, const struct key_services *services, int base,
                         bool checking)
{
    struct exclusions exclusions = {.base = base,
                                    .paths = &key->excluded,
                                    .store_path = services ? services->store_path : NULL};
    struct input *inputs = (struct input *)key->inputs.data;
    key->input_error.status = SEKALI_OK;
    bool good = true;
    for (size_t at = 0; good && at < key->inputs.size / sizeof *inputs; at++)
        good = visit_input(key, &inputs[at], services, &exclusions, checking);
    exclusions_free(&exclusions);
    return good;
}

const char *sekali_key_missing_file(const sekali_key *key)
{
    const struct input *inputs = key ? (const struct input *)key->inputs.data : NULL;
    for (size_t at = 0; inputs && at < key->inputs.size / sizeof *inputs; at++)
        if (inputs[at].is_missing)
            return (const char *)key->paths.data + inputs[at].path;
    return NULL;
}

static bool has_relative(const struct buffer *paths)
{
    const char *text = (const char *)paths->data;
    for (size_t at = 0; at < paths->size; at += strlen(text + at) + 1)
        if (text[at] != '/')
            return true;
    return false;
}

static bool read_inputs(sekali_key *key, const struct key_services *services)
{
    /* Without the directory's name, a chdir() merely makes the inputs look changed. */
    struct buffer *cwd = &key->cwd;
    cwd->size = 0;
    if ((has_relative(&key->paths) || has_relative(&key->excluded)) &&
        buffer_reserve(cwd, PATH_MAX) && getcwd((char *)cwd->data, PATH_MAX))
        cwd->size = strlen((char *)cwd->data) + 1;
    key->noted = true;
    return visit_inputs(key, services, AT_FDCWD, false);
}

/* The directory of the last resolve, if the process has left it; else negative. */
static int open_former_directory(const sekali_key *key)
{
    char now[PATH_MAX];
    const char *then = (const char *)key->cwd.data;
    if (key->cwd.size == 0 || (getcwd(now, sizeof now) && strcmp(now, then) == 0))
        return -1;
    return open(then, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static bool check_inputs(sekali_key *key, const struct key_services *services)
{
    bool good;
    if (key->noted) {
        int former = open_former_directory(key);
        good = visit_inputs(key, services, former >= 0 ? former : AT_FDCWD, true);
        if (former >= 0)
            close(former);
    } else {
        good = read_inputs(key, services);
    }
    key->noted = false;
    return good;
}

sekali_result key_read(sekali_key *key, const struct key_services *services)
{
    sekali_result result = key_finish(key);
    return result == SEKALI_OK && key_has_files(key) && !read_inputs(key, services)
               ? key->input_error.status
               : result;
}

sekali_result key_resolve(sekali_key *key, const struct key_services *services, struct key_id *id)
{
    sekali_result result = key_read(key, services);
    if (result == SEKALI_OK)
        key_identify(key, id);
    return result;
}

sekali_result key_confirm(sekali_key *key, const struct key_services *services, struct key_id *id)
{
    sekali_result result = key_finish(key);
    if (result == SEKALI_OK && key_has_files(key) && !check_inputs(key, services))
        return key->input_error.status;
    if (result == SEKALI_OK)
        key_identify(key, id);
    return result;
}

static bool has_any_prefix(const struct key_field *field, const char *const *prefixes, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        size_t size = strlen(prefixes[at]);
        if (size <= field->name_size && !memcmp(field->name, prefixes[at], size))
            return true;
    }
    return false;
}

static int compare_item(const void *offset, const void *input)
{
    const size_t wanted = *(const size_t *)offset, item = ((const struct input *)input)->item;
    return (wanted > item) - (wanted < item);
}

/* NULL unless it is a file or glob field. Inputs are in the order of their items. */
static const struct input *input_of(const sekali_key *key, const struct key_field *field)
{
    const size_t offset = (size_t)(field->item - key->encoded.data);
    const size_t count = key->inputs.size / sizeof(struct input);
    return count ? bsearch(&offset, key->inputs.data, count, sizeof(struct input), compare_item)
                 : NULL;
}

/* A hash of the namespace and of the fields that count. False when memory runs out. */
static bool hash_state(const sekali_key *key, const char *const *prefixes, size_t count,
                       unsigned char digest[SEKALI_DIGEST_SIZE])
{
    const size_t field_count = key_fields(key, NULL, 0);
    const uint64_t name_space = key_namespace_tag(key);
    struct key_field *fields = calloc(field_count + 1, sizeof *fields);
    struct sha256 hash;
    if (!fields)
        return false;
    key_fields(key, fields, field_count);
    key_sha256_start(&hash);
    key_sha256_add(&hash, &name_space, sizeof name_space);
    for (const struct key_field *field = fields; field < fields + field_count; field++) {
        if (has_any_prefix(field, prefixes, count))
            continue;
        key_sha256_add(&hash, field->name, field->name_size);
        key_sha256_add(&hash, field->item, ITEM_HEADER_BYTES + (size_t)field->item[1]);
        const struct input *input = input_of(key, field);
        if (input)
            key_sha256_add(&hash, &input->stat_hash, sizeof input->stat_hash);
    }
    key_sha256_finish(&hash, digest);
    free(fields);
    return true;
}

sekali_result key_compare(const sekali_key *before, const sekali_key *after,
                          const char *const *prefixes, size_t count)
{
    unsigned char first[SEKALI_DIGEST_SIZE], second[SEKALI_DIGEST_SIZE];
    if (!hash_state(before, prefixes, count, first) || !hash_state(after, prefixes, count, second))
        return SEKALI_NO_MEMORY;
    return memcmp(first, second, sizeof first) == 0 ? SEKALI_OK : SEKALI_INPUT_CHANGED;
}

sekali_result sekali_key_digest(sekali_key *key, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct key_id id;
    /* On a copy, so that a later put is still checked against the last lookup. */
    sekali_key *used = key_has_files(key) ? key_clone(key) : key;
    sekali_result result = key_resolve(used, NULL, &id);
    if (result == SEKALI_OK)
        memcpy(digest, id.digest, sizeof id.digest);
    if (used && used != key) {
        key->input_error = used->input_error;
        sekali_key_free(used);
    }
    return result;
}
