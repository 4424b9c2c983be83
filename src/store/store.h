/* One process's attachment to a store's two files.
 *
 * An attachment never changes what it maps. When the store gets another data file or a larger
 * map, or is replaced, calls on it give STORE_MOVED and the handle attaches anew. It keeps no
 * descriptor, so an application that closes them all does it no harm. */
#ifndef SEKALI_STORE_H
#define SEKALI_STORE_H

#include "store/control.h"
#include "store/location.h"
#include "system/guard.h"

#include <sys/stat.h>

/* Never reaches the library's callers. */
#define STORE_MOVED ((sekali_result)100)

struct file_id {
    dev_t device;
    ino_t inode;
};

enum { MAP_CONTROL, MAP_DATA };
enum { LARGEST_PAGE_BYTES = 32768 }; /* of LMDB */

struct store {
    struct control *control;
    struct mapping maps[GUARDED_MAPPINGS]; /* the data is mapped read-only, if there is any */
    uint64_t generation;
    uint64_t data_id;
    uint64_t sealed_map_size;
    uint64_t most_buckets;
    uint64_t boot_id; /* 0 in RAM */
    uint32_t page_size;
    bool on_disk;
    bool replaces_damaged;
    struct file_id control_file;
    struct file_id data_file;
    const struct location *location;
    _Atomic uint32_t session; /* 0 until the first write */
    void *session_anchor;
    struct writer *writer; /* belongs to the holder of the write gate */
    struct store *next_detached;
};

/* Makes the store if it may, and replaces a damaged one. */
sekali_result store_attach(const struct location *location, struct store **store,
                           char why[SEKALI_TEXT_SIZE]);

/* End its writer and its session first. */
void store_free(struct store *store);

static inline bool store_has_moved(const struct store *store)
{
    const struct identity *identity = &store->control->identity;
    return identity->generation != store->generation || identity->data_id != store->data_id ||
           identity->map_size != store->sealed_map_size;
}

/* Whether the files at its path are still these, and whole. Reads no mapping. */
bool store_is_in_place(const struct store *store);

/* Removes the files of a damaged store, and tells everyone who has them mapped. */
void store_retire(const struct store *store);

/* The size limit; SEKALI_SMALLEST_STORE if the number is damaged. */
uint64_t store_max_size(const struct store *store);

/* The bytes in its directory and files, as du counts them. */
uint64_t store_size(const struct store *store);

/* Makes a change of the identity survive a power cut. */
void store_sync_identity(const struct store *store);

/* A descriptor to close, or -1 with errno; ESTALE if the file is no longer the mapped one.
 * Needs a guard. */
int store_open_control(const struct store *store);

#endif
