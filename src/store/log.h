/* Appending to the log, in one transaction, and trimming it. Both need the write gate. */
#ifndef SEKALI_LOG_H
#define SEKALI_LOG_H

#include "store/gate.h"
#include "store/log_read.h"

enum { LARGEST_APPEND_BYTES = 320 * 1024 };

/* It remembers its first failure. Later calls then do nothing, and log_commit() gives it. */
struct append {
    struct writer *writer;
    sekali_result failure;
    uint64_t position; /* of the next byte */
    unsigned char *map;
    unsigned char *space; /* for the next byte */
    size_t space_bytes;
    uint64_t first_block;
    uint64_t deleted_end;
    uint64_t freed_pages;
    unsigned block_count;
    unsigned char *blocks[LARGEST_APPEND_BYTES / 4000 + 2];
};

/* The memory that a new file would take for this many bytes. */
uint64_t log_least_size(const struct store *store, uint64_t bytes);

/* How much more memory the log would take for this many bytes. */
uint64_t log_growth_for(const struct store *store, uint64_t bytes);

/* For at most `bytes`, taking at most `allowance` more memory. */
void log_begin(struct append *append, struct writer *writer, uint64_t bytes, uint64_t allowance);
void log_add(struct append *append, const void *data, size_t size);
void log_add_again(struct append *append, uint64_t position, size_t size);
sekali_result log_commit(struct append *append);

/* Gives up the bytes before a position. */
sekali_result log_trim(struct writer *writer, uint64_t start);

#endif
