#include "store/log_files.h"

#include "store/environment.h"
#include "store/log_read.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Bounds the time that closing a file holds the gate. What is left goes with the file. */
enum { MOST_PUNCHES = 2048 };

static uint64_t *closed_bytes(const struct store *store, uint64_t serial)
{
    return &store->control->ledger.closed_bytes[serial % LOG_FILES];
}

static unsigned closed_count(const struct store *store)
{
    return store->file_count - log_has_open_file(store);
}

static uint64_t rows_for(const struct store *store, uint64_t file_size)
{
    return UINT64_C(2) << (63 - __builtin_clzll(file_size / store->page_size - 1));
}

uint64_t log_table_bytes(const struct store *store, uint64_t file_size)
{
    return rows_for(store, file_size) * sizeof(uint64_t) + store->page_size;
}

static uint64_t open_pages(const struct store *store)
{
    return max_u64(store->control->ledger.backed_pages, store->control->ledger.asked_pages);
}

static uint64_t open_bytes(const struct store *store)
{
    return open_pages(store) * store->page_size +
           log_table_bytes(store, store->files[store->file_count - 1].header.size);
}

uint64_t log_size(const struct store *store)
{
    uint64_t size = log_has_open_file(store) ? open_bytes(store) : 0;
    for (unsigned i = 0; i < closed_count(store); i++)
        size += *closed_bytes(store, store->files[i].serial);
    return size;
}

uint64_t log_idle_bytes(const struct store *store)
{
    const struct ledger *ledger = &store->control->ledger;
    return log_has_open_file(store)
               ? minus_or_zero(ledger->backed_pages, ledger->used_pages) * store->page_size
               : 0;
}

static void measure(const struct store *store, uint64_t serial)
{
    char path[PATH_MAX];
    uint64_t size = files_resident_bytes(store_log_path(store, serial, FILE_LOG, path));
    size += files_resident_bytes(store_log_path(store, serial, FILE_TABLE, path));
    *closed_bytes(store, serial) = size;
}

void log_recount(const struct store *store)
{
    for (unsigned i = 0; i < closed_count(store); i++)
        measure(store, store->files[i].serial);
}

static void remove_file(const struct store *store, uint64_t serial)
{
    char path[PATH_MAX];
    files_empty_and_remove(store_log_path(store, serial, FILE_LOG, path));
    files_empty_and_remove(store_log_path(store, serial, FILE_TABLE, path));
}

static sekali_result write_table(const struct store *store, const char *path,
                                 struct table_header *header)
{
    header->check = store_header_check(header);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return result_of_errno(errno);
    bool is_written =
        (errno = files_reserve(fd, 0, store->page_size)) == 0 &&
        pwrite(fd, header, sizeof *header, 0) > 0 &&
        ftruncate(fd, (off_t)(sizeof *header + header->rows * sizeof(uint64_t))) == 0 &&
        (!store->on_disk || fsync(fd) == 0);
    int error = errno;
    close(fd);
    errno = error;
    return is_written ? SEKALI_OK : result_of_errno(error);
}

static sekali_result make_files(const struct store *store, uint64_t serial)
{
    struct ledger *ledger = &store->control->ledger;
    struct environment_state state;
    char path[PATH_MAX];
    uint64_t pages = store->max_size / store->page_size;
    struct table_header header = {
        .first_block = divide_up(log_end(store), store->block_bytes),
        .previous_end = log_end(store),
        .size = pages * store->page_size,
        .rows = rows_for(store, store->max_size),
        .page_size = store->page_size,
    };
    uint64_t backed_pages = NEW_FILE_PAGES + LMDB_MARGIN_PAGES;
    sekali_result result = environment_create(store, store_log_path(store, serial, FILE_LOG, path),
                                              backed_pages, &header, &state);
    if (result == SEKALI_OK)
        result = write_table(store, store_log_path(store, serial, FILE_TABLE, path), &header);
    if (result != SEKALI_OK)
        return result;
    if (store->on_disk)
        files_sync_directory(store->location);
    ledger->last_txn = state.last_txn;
    ledger->used_pages = state.used_pages;
    ledger->backed_pages = ledger->asked_pages = backed_pages;
    ledger->backed_table_bytes = store->page_size;
    ledger->just_freed_pages = 0;
    ledger->open_serial = serial + 1;
    return SEKALI_OK;
}

sekali_result log_add_file(struct writer *writer)
{
    const struct store *store = writer->store;
    struct control *control = store->control;
    uint64_t serial = store->end_serial;
    if (store->file_count == LOG_FILES)
        return SEKALI_NO_ROOM;
    if (!store_is_in_place(store))
        return STORE_MOVED;
    /* Its file would shut out every other writer. */
    if (environment_is_foreign(store))
        return SEKALI_UNUSABLE;
    control->ledger.file_changes++;
    remove_file(store, serial);
    sekali_result result = make_files(store, serial);
    int error = errno;
    if (result == SEKALI_OK)
        control->identity.chain = chain_of(serial + 1, store->file_count + 1);
    else
        remove_file(store, serial);
    control->ledger.file_changes--;
    errno = error;
    return result == SEKALI_OK ? STORE_MOVED : result;
}

/* The position after a file's last byte. */
static uint64_t end_of(const struct store *store, unsigned index)
{
    return index + 1 < store->file_count ? store->files[index + 1].header.previous_end
                                         : log_end(store);
}

static uint64_t page_of(const struct store *store, const struct log_file *file, uint64_t block)
{
    return (*log_row(file, block) >> ROW_CHECK_BITS) / store->page_size;
}

static void punch_pages(const struct store *store, int fd, uint64_t first, uint64_t end)
{
    if (first < end)
        files_punch(fd, first * store->page_size, (end - first) * store->page_size);
}

/* A reader that has fallen behind must find no address, since reading a hole would fill it. */
static void forget_block(const struct log_file *file, uint64_t block)
{
    store_release(log_row(file, block), 0);
}

static void punch_all_but_blocks(const struct store *store, const struct log_file *file, int fd)
{
    uint64_t pages = min_u64(open_pages(store), file->header.size / store->page_size);
    unsigned char *is_kept = calloc(pages / 8 + 1, 1);
    uint64_t block = max_u64(log_start(store) / store->block_bytes, file->header.first_block);
    uint64_t end = min_u64(divide_up(log_end(store), store->block_bytes), block + pages);
    if (!is_kept)
        return;
    /* The table is a ring, so only that many rows are not those of later blocks. */
    uint64_t oldest = max_u64(file->header.first_block, minus_or_zero(end, file->header.rows));
    for (uint64_t gone = oldest; gone < min_u64(block, end); gone++)
        forget_block(file, gone);
    for (; block < end; block++) {
        uint64_t page = min_u64(page_of(store, file, block), pages);
        is_kept[page / 8] |= 1 << page % 8;
    }
    uint64_t first = 0;
    for (uint64_t page = 0, punches = 0; page <= pages && punches < MOST_PUNCHES; page++) {
        if (page < pages && !(is_kept[page / 8] >> page % 8 & 1))
            continue;
        punch_pages(store, fd, first, page);
        punches += first < page;
        first = page + 1;
    }
    free(is_kept);
}

static int open_data(const struct store *store, const struct log_file *file)
{
    char path[PATH_MAX];
    return files_open(store_log_path(store, file->serial, FILE_LOG, path), file->data_id);
}

void log_close_file(struct writer *writer)
{
    struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    if (!log_has_open_file(store))
        return;
    const struct log_file *file = &store->files[store->file_count - 1];
    *closed_bytes(store, file->serial) = open_bytes(store);
    atomic_signal_fence(memory_order_seq_cst);
    ledger->open_serial = 0;
    environment_close(store);
    /* After a power cut, LMDB must not be given a file with holes. */
    int fd = store_sync(store) == SEKALI_OK ? open_data(store, file) : -1;
    if (fd < 0)
        return;
    punch_all_but_blocks(store, file, fd);
    close(fd);
    measure(store, file->serial);
}

static void punch_blocks(const struct store *store, const struct log_file *file, uint64_t block,
                         uint64_t end)
{
    int fd = open_data(store, file);
    if (fd < 0)
        return;
    uint64_t run_first = 0;
    uint64_t run_end = 0;
    for (; block < end; block++) {
        uint64_t page = page_of(store, file, block);
        forget_block(file, block);
        if (page == 0)
            continue; /* a killed writer had got this far */
        if (page != run_end) {
            punch_pages(store, fd, run_first, run_end);
            run_first = page;
        }
        run_end = page + 1;
    }
    punch_pages(store, fd, run_first, run_end);
    close(fd);
    store->control->ledger.first_block = end;
    measure(store, file->serial);
}

sekali_result log_drain_closed_file(struct writer *writer)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    const struct log_file *file = &store->files[0];
    if (closed_count(store) == 0)
        return SEKALI_OK;
    if (log_start(store) < end_of(store, 0)) {
        uint64_t end = log_start(store) / store->block_bytes;
        uint64_t block = max_u64(ledger->first_block, file->header.first_block);
        if (block < end)
            punch_blocks(store, file, block, min_u64(end, block + file->header.rows));
        return SEKALI_OK;
    }
    /* Without the file, nothing would say that these two are in a gap. */
    ledger->end = log_end(store);
    ledger->start = log_start(store);
    ledger->file_changes++;
    store->control->identity.chain = chain_of(store->end_serial, store->file_count - 1);
    store_sync(store);
    remove_file(store, file->serial);
    ledger->file_changes--;
    return STORE_MOVED;
}
