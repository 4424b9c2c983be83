/* The log: one stream of bytes, written at its end and given up at its start.
 *
 * A position counts bytes from the store's creation. The stream is cut into blocks, and each block
 * is an LMDB record with a page to itself, which never moves. Only the last block is written again
 * as it fills. A table says where each block lies, so readers call no LMDB function.
 *
 * One file takes the writes. LMDB never shrinks a file, so to give memory back, or when it is in
 * doubt, the file is closed for good and the log goes on in a new one. A closed file is only read,
 * and loses its pages as the start passes them.
 *
 * Reading takes no lock, so what it gives is a guess until a checksum confirms it. */
#ifndef SEKALI_LOG_READ_H
#define SEKALI_LOG_READ_H

#include "store/store.h"
#include "system/copy_piece.h"
#include "system/numbers.h"

/* A row of the table is an offset in the file, and a check of the bytes that LMDB keeps before it
 * in that page. */
enum { ROW_CHECK_BITS = 24 };

static inline _Atomic uint64_t *log_row(const struct log_file *file, uint64_t block)
{
    return &file->table[(block - file->header.first_block) & (file->header.rows - 1)];
}

/* The bytes from a position to the end of its block, or NULL. */
static inline const unsigned char *log_locate(const struct store *store, uint64_t position,
                                              size_t *size)
{
    uint64_t block = position / store->block_bytes;
    uint64_t skipped = position % store->block_bytes;
    for (unsigned i = store->file_count; i-- > 0;) {
        const struct log_file *file = &store->files[i];
        if (block < file->header.first_block)
            continue;
        uint64_t offset = *log_row(file, block) >> ROW_CHECK_BITS;
        *size = store->block_bytes - skipped;
        bool is_inside = offset != 0 && offset + store->block_bytes <= file->header.size;
        return is_inside ? file->data + offset + skipped : NULL;
    }
    return NULL;
}

static inline bool log_read(const struct store *store, uint64_t position, void *buffer, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        const unsigned char *bytes = log_locate(store, position + done, &piece);
        if (!bytes)
            return false;
        piece = min_u64(piece, size - done);
        copy_piece((char *)buffer + done, bytes, piece);
    }
    return true;
}

/* Starts fetching these bytes, as far as they lie in two blocks. */
static inline void log_prefetch(const struct store *store, uint64_t position, size_t size)
{
    size_t piece = 0;
    for (int block = 0; block < 2 && size > 0; block++, position += piece, size -= piece) {
        const unsigned char *bytes = log_locate(store, position, &piece);
        if (!bytes)
            return;
        piece = min_u64(piece, size);
        for (size_t at = 0; at < piece; at += CACHE_LINE)
            __builtin_prefetch(bytes + at);
    }
}

uint64_t log_end(const struct store *store);

/* Whether a writer may have moved the byte before `position` since the log ended at `end`. */
bool log_may_have_moved(const struct store *store, uint64_t position, uint64_t end);

/* The first position from here on that is not in the gap between two files. */
uint64_t log_skip_gap(const struct store *store, uint64_t position);

static inline uint64_t log_start(const struct store *store)
{
    return log_skip_gap(store, store->control->ledger.start);
}

static inline uint64_t log_length(const struct store *store)
{
    return minus_or_zero(log_end(store), log_start(store));
}

static inline bool log_has_open_file(const struct store *store)
{
    return store->file_count > 0 && store->control->ledger.open_serial == store->end_serial;
}

#endif
