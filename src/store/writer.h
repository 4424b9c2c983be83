/* LMDB's write side; no other module includes lmdb.h. Every call needs the write gate, which
 * stands in for LMDB's own locks. */
#ifndef SEKALI_WRITER_H
#define SEKALI_WRITER_H

#include "store/pages.h"

/* Makes an empty data file. */
sekali_result writer_create(const struct store *store, uint64_t data_id);

/* Opens the environment unless it is open, and gives its last committed transaction. */
sekali_result writer_open(struct store *store, uint64_t *last_txn);

/* Needs no gate, but no thread may be using the attachment. */
void writer_close(struct store *store);

/* The open data file and its status, or -1 with errno. */
int writer_descriptor(struct store *store, struct stat *status);

/* How many pages an open environment has ever used. */
uint64_t writer_page_count(const struct store *store);

sekali_result writer_begin(struct store *store);
sekali_result writer_commit(struct store *store, uint64_t *last_txn);
void writer_abort(struct store *store);

/* The first record at or after the key, or SEKALI_MISS. Its data lasts until the next change. */
sekali_result writer_seek(struct store *store, struct tree_key key, struct record *record);

/* Adds or replaces a record, and gives the space that the caller fills. */
sekali_result writer_reserve(struct store *store, struct tree_key key, size_t size,
                             bool may_be_last, void **space);

/* Gives the size of the record that it removed, or SEKALI_MISS. */
sekali_result writer_delete(struct store *store, struct tree_key key, size_t *size);

#endif
