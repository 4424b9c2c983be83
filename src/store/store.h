/* One process's attachment to a store's control file and log files.
 *
 * An attachment never changes what it maps. When the log gains or loses a file, the limit changes
 * or the store is replaced, calls on it give STORE_MOVED and the handle attaches anew. */
#ifndef SEKALI_STORE_H
#define SEKALI_STORE_H

#include "store/control.h"
#include "store/files.h"
#include "system/guard.h"

/* Never reaches the library's callers. */
#define STORE_MOVED ((sekali_result)100)

/* A log file is an LMDB environment, and a table of where each block lies in it. */
struct table_header {
    uint64_t check; /* of the rest */
    uint64_t first_block;
    uint64_t previous_end; /* the position at which the file before this one ends */
    uint64_t size;         /* of the environment */
    uint64_t landmark_offset;
    uint64_t rows; /* a power of two; they are used as a ring */
    uint64_t page_size;
    uint64_t lmdb_major;
};

struct log_file {
    struct table_header header;
    uint64_t serial;
    const unsigned char *data; /* mapped read-only */
    _Atomic uint64_t *table;
    struct file_id data_id;
    struct file_id table_id;
};

/* The log's files have consecutive serial numbers. */
static inline uint64_t chain_of(uint64_t end_serial, unsigned count)
{
    return with_check(end_serial << 8 | count);
}

struct session {
    _Atomic uint32_t number; /* 0 until it is needed */
    void *anchor;
    int fd; /* 0 unless it is kept open */
};

struct store {
    struct control *control;
    uint64_t generation;
    uint64_t limit_word;
    uint64_t chain_word;
    uint64_t max_size;
    uint64_t most_buckets;
    uint32_t page_size;   /* LMDB's */
    uint32_t block_bytes; /* of the log in one page */
    unsigned file_count;
    uint64_t end_serial;
    struct log_file files[LOG_FILES]; /* oldest first */
    struct mapping maps[GUARDED_MAPPINGS];
    bool on_disk;
    bool replaces_damaged;
    struct file_id control_file;
    const struct location *location;
    struct session session;
    _Atomic(struct environment *) environment; /* only the holder of the write gate uses it */
    struct store *next_detached;
};
_Static_assert(GUARDED_MAPPINGS == 1 + 2 * LOG_FILES, "the guard covers all of them");

/* Makes the store if it may, replaces a damaged one, and raises its limit to the one asked for. */
sekali_result store_attach(const struct location *location, struct store **store,
                           char why[SEKALI_TEXT_SIZE]);

/* End its environment and its session first. */
void store_free(struct store *store);

static inline bool store_has_moved(const struct store *store)
{
    const struct identity *identity = &store->control->identity;
    return identity->generation != store->generation || identity->chain != store->chain_word ||
           identity->limit != store->limit_word;
}

/* The number in a word with check bits. Leaves the guarded code if the word is damaged. */
static inline uint64_t store_checked(uint64_t word)
{
    if (!check_holds(word))
        guard_escape();
    return without_check(word);
}

/* Whether the files at its path are still these, and whole. Reads no mapping. */
bool store_is_in_place(const struct store *store);
bool store_control_is_in_place(const struct store *store);

/* The least limit that works with this machine's pages. */
uint64_t store_least_size(void);

uint64_t store_header_check(const struct table_header *header);

char *store_log_path(const struct store *store, uint64_t serial, enum file_kind kind,
                     char path[PATH_MAX]);

/* The bytes in its directory and files, as du counts them. */
uint64_t store_size(const struct store *store);

/* On a disk, makes the control file survive a power cut. */
sekali_result store_sync(const struct store *store);

/* A descriptor to close, or -1 with errno; ESTALE if the file is no longer the mapped one.
 * Needs a guard. */
int store_open_control(const struct store *store);

/* Takes or gives back the memory of a part of the control file. */
sekali_result store_reserve_control(const struct store *store, uint64_t offset, uint64_t size);
void store_punch_control(const struct store *store, uint64_t offset, uint64_t size);

#endif
