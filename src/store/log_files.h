/* Adding, closing and removing the log's files. All of it needs the write gate. */
#ifndef SEKALI_LOG_FILES_H
#define SEKALI_LOG_FILES_H

#include "store/gate.h"

/* What a new file takes before its first block: LMDB's own first pages. */
enum { NEW_FILE_PAGES = 5 };

/* What LMDB needs beside the blocks: copies of the paths that two transactions change, and its
 * list of free pages. It is always kept reserved, so that blocks can be deleted. */
enum { LMDB_MARGIN_PAGES = 24 };

/* The whole table of a file of this size. It counts as taken from the start, since the pages that
 * the file frees could never make room for it. */
uint64_t log_table_bytes(const struct store *store, uint64_t file_size);

/* Gives STORE_MOVED when it has. */
sekali_result log_add_file(struct writer *writer);

/* Ends the writing to the open file, if there is one, and gives back all but its blocks. */
void log_close_file(struct writer *writer);

/* Gives back the blocks of the oldest file that lie before the start, if it is closed. Gives
 * STORE_MOVED when it has removed the file. */
sekali_result log_drain_closed_file(struct writer *writer);

/* The memory that the files take, and how much of it the open one holds in free pages. */
uint64_t log_size(const struct store *store);
uint64_t log_idle_bytes(const struct store *store);

/* Measures the closed files again. */
void log_recount(const struct store *store);

#endif
