/* Lists what a file or glob field covers, with what stat() says of each entry. Reads no content. */
#ifndef SEKALI_KEY_SCAN_H
#define SEKALI_KEY_SCAN_H

#include "files/exclude.h"
#include "files/pattern.h"
#include "key/layout.h"

#include <sys/stat.h>

#define BYTECODE_FOLDER "__pycache__"

/* These letters are part of the stored format. */
enum entry_kind {
    ENTRY_FILE = 'f',
    ENTRY_EXECUTABLE = 'x',
    ENTRY_DIRECTORY = 'd',
    ENTRY_NULL_DEVICE = 'n',
    ENTRY_MISSING = 'm',
    ENTRY_LINK = 'l' /* only in the encoding, where it comes before what the link leads to */
};

struct scan_entry {
    struct file_id id;
    uint64_t size;
    int64_t changed_ns;
    struct stat_hash stamp;                   /* of the target, if this is a symlink */
    unsigned char digest[SEKALI_DIGEST_SIZE]; /* of a regular file, once `hashed` */
    pattern_state state;
    uint64_t link_stamp;
    uint32_t path, link; /* offsets into the scan's text; a link of 0 is none */
    uint32_t parent;
    unsigned char kind; /* an entry_kind */
    bool listed;        /* is in the digest, unlike a directory that a pattern only passes */
    bool holds_excluded;
    bool hashed;
    bool settled; /* any later change of its content must change its stamp */
};

/* Start with the first four members set and the rest zero. */
struct scan {
    int base; /* the directory that relative paths start from */
    const struct input *input;
    struct exclusions *exclusions;
    struct key_error *error;

    struct buffer entries; /* each root, then what is below it: level by level, sorted by name */
    struct buffer text;
    size_t root_size; /* how much of each path is left out of the entry's name */
    uint64_t files, directories, bytes;
};

bool scan_path(struct scan *scan, const char *path);
bool scan_glob(struct scan *scan, const char *text);
void scan_free(struct scan *scan);

/* Adds one regular file whose status is known. It needs only `base` and `error` to be set. */
bool scan_add_file(struct scan *scan, const char *path, const struct stat *status);

int64_t nanoseconds(struct timespec time);

/* A digest of the inode, size and times. Never zero in practice. */
struct stat_hash stamp_of(const struct stat *status);

/* Differs between two scans if a listed entry was touched in between. */
struct stat_hash scan_stat_hash(const struct scan *scan);

/* Opens a regular file for reading; as open(). */
int scan_open(const struct scan *scan, const struct scan_entry *entry);

/* Fails the scan with the text of an errno. */
bool scan_fail(const struct scan *scan, const char *path, int number);

static inline struct scan_entry *entries_of(const struct scan *scan)
{
    return (struct scan_entry *)scan->entries.data;
}

static inline size_t entry_count(const struct scan *scan)
{
    return scan->entries.size / sizeof(struct scan_entry);
}

static inline const char *scan_text(const struct scan *scan, uint32_t offset)
{
    return (const char *)scan->text.data + offset;
}

static inline bool is_regular(const struct scan_entry *entry)
{
    return entry->kind == ENTRY_FILE || entry->kind == ENTRY_EXECUTABLE;
}

static inline bool is_unread(const struct scan_entry *entry)
{
    return is_regular(entry) && !entry->hashed;
}

static inline bool has_suffix(const char *text, const char *suffix)
{
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

static inline bool same_stat_hash(struct stat_hash a, struct stat_hash b)
{
    return a.low == b.low && a.high == b.high;
}

#endif
