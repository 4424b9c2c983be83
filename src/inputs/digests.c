/* Each key has one record of all its files' digests, so that a hit reads the store once. A large
 * file also has a record of its own, which spares a new key the hashing of common libraries. */
#include "digests.h"

#include "files/read.h"

#include <fcntl.h>

enum { OWN_RECORD_BYTES = 32 << 10 /* less is hashed about as fast as a record is kept */ };

static bool read_remembering(struct scan *files, struct memo *memo,
                             const struct key_services *services, const char *name)
{
    bool complete = read_files(files, memo, services, name);
    memo_remember(memo, files);
    return complete;
}

static bool read_large(const struct scan *files, struct scan_entry *entry,
                       const struct key_services *services)
{
    const char *path = scan_text(files, entry->path);
    struct scan alone = *files;
    struct memo memo;
    alone.entries = (struct buffer){(unsigned char *)entry, sizeof *entry, sizeof *entry};
    memo_start(&memo, services, "", path);
    memo_recall(&memo, &alone);
    return read_remembering(&alone, &memo, services, path);
}

bool digests_read(struct scan *files, const struct input_services *services)
{
    const struct key_services *keys = services ? &services->keys : NULL;
    char name[2 * SEKALI_DIGEST_SIZE + 1] = "";
    struct memo memo;
    for (size_t at = 0; services && at < sizeof name - 1; at++)
        name[at] = (char)('a' + (services->id->digest[at / 2] >> at % 2 * 4 & 15));
    memo_start(&memo, keys, "found inputs", name);
    memo_recall(&memo, files);
    for (size_t at = 0; keys && at < entry_count(files); at++) {
        struct scan_entry *entry = &entries_of(files)[at];
        if (is_unread(entry) && entry->size >= OWN_RECORD_BYTES && !read_large(files, entry, keys))
            return false;
    }
    return read_remembering(files, &memo, keys, "the files that it uses");
}

bool digest_of_file(const char *path, const struct stat *status,
                    unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct key_error error = {0};
    struct scan file = {.base = AT_FDCWD, .error = &error};
    bool hashed = scan_add_file(&file, path, status) && digests_read(&file, NULL);
    if (hashed)
        memcpy(digest, entries_of(&file)->digest, SEKALI_DIGEST_SIZE);
    scan_free(&file);
    return hashed;
}
