/* The LMDB environment of the newest log file. Its records are the log's blocks, by number.
 *
 * LMDB runs without its own locks, so every call needs the write gate. It writes through its map,
 * whose pages the caller must have reserved. SEKALI_DAMAGED means that this environment cannot be
 * trusted with another write. */
#ifndef SEKALI_ENVIRONMENT_H
#define SEKALI_ENVIRONMENT_H

#include "store/store.h"

#include <errno.h>

struct environment_state {
    uint64_t last_txn;
    uint64_t used_pages; /* apart from the list of free ones */
    uint64_t page_count; /* that were ever used */
};

/* Makes a file of `header->size` bytes, reserves its first pages, and fills in what the header
 * says of LMDB. */
sekali_result environment_create(const struct store *store, const char *path, uint64_t pages,
                                 struct table_header *header, struct environment_state *state);

/* Whether the log was written with another major version of LMDB, whose files this one cannot
 * open. Such a process may read and remove entries, which needs no LMDB, but must add none. If so,
 * sets errno, by which the cause of SEKALI_UNUSABLE is known. */
bool environment_is_foreign(const struct store *store);
#define FOREIGN_LMDB_ERRNO EPROTO

/* Needs no gate. Opening is slow, so a process tries it before it first takes the gate. */
void environment_prepare(struct store *store);

/* Opens it unless it is open. `map` is where LMDB has the file's first byte. */
sekali_result environment_open(struct store *store, struct environment_state *state,
                               unsigned char **map);

/* Needs no gate, but no thread may be using the attachment. */
void environment_close(struct store *store);

sekali_result environment_begin(struct store *store);
sekali_result environment_commit(struct store *store, struct environment_state *state);
void environment_abort(struct store *store);

/* Where a block is expected. With a hint, the caller must check that it got that block. */
enum hint { HINT_NONE, HINT_LAST, HINT_AFTER_DELETED };

/* Moves the cursor to a block, and gives its bytes without reading them. */
sekali_result environment_seek(struct store *store, uint64_t block, enum hint hint,
                               unsigned char **bytes);

/* Deletes the block at the cursor. */
sekali_result environment_delete(struct store *store);

/* Adds a block at the end, or replaces the last, and gives the space that the caller fills. The
 * bytes that it replaces stay whole through the next transaction. */
sekali_result environment_put(struct store *store, uint64_t block, bool replaces,
                              unsigned char **space);

/* A change that means nothing, since a transaction with none does not count. */
sekali_result environment_touch(struct store *store);

#endif
