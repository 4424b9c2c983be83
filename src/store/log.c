/* LMDB trusts its pages. So before it frees a block, the block must be where the table has it, and
 * what LMDB keeps beside it must be unchanged. A file that fails this, or any call, is closed. */
#include "store/log.h"

#include "store/environment.h"
#include "store/log_files.h"
#include "store/session.h"
#include "system/checksum.h"
#include "system/huge_pages.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    GROWTH_PAGES = 16,
    /* Blocks that are given up go with the next append, unless there are this many. */
    MOST_WAITING_BLOCKS = 32,
    MOST_DELETED_BLOCKS = 128,
};

static const struct log_file *open_file(const struct store *store)
{
    return &store->files[store->file_count - 1];
}

static uint64_t row_for(const struct append *append, const unsigned char *block)
{
    uint64_t offset = (uint64_t)(block - append->map);
    size_t before = offset & (append->writer->store->page_size - 1);
    return offset << ROW_CHECK_BITS | XXH3_64bits(block - before, before) >> (64 - ROW_CHECK_BITS);
}

static uint64_t first_undeleted(const struct store *store)
{
    return max_u64(store->control->ledger.first_block, open_file(store)->header.first_block);
}

static uint64_t waiting_blocks(const struct store *store)
{
    return minus_or_zero(log_start(store) / store->block_bytes, first_undeleted(store));
}

/* The last block is written anew, so it counts too. */
static uint64_t pages_for(const struct store *store, uint64_t bytes)
{
    return bytes / store->block_bytes + 2 + LMDB_MARGIN_PAGES;
}

/* One row beyond the last block is counted too, since a prefetch reads it. */
static uint64_t table_bytes_for(const struct store *store, uint64_t bytes)
{
    const struct table_header *header = &open_file(store)->header;
    uint64_t rows = (log_end(store) + bytes) / store->block_bytes + 2 - header->first_block;
    return round_up(sizeof *header + min_u64(rows, header->rows) * sizeof(uint64_t),
                    store->page_size);
}

uint64_t log_least_size(const struct store *store, uint64_t bytes)
{
    return (pages_for(store, bytes) + NEW_FILE_PAGES) * store->page_size +
           log_table_bytes(store, store->max_size);
}

uint64_t log_growth_for(const struct store *store, uint64_t bytes)
{
    const struct ledger *ledger = &store->control->ledger;
    if (!log_has_open_file(store))
        return log_least_size(store, bytes);
    uint64_t spare =
        minus_or_zero(ledger->backed_pages + waiting_blocks(store), ledger->used_pages);
    return minus_or_zero(pages_for(store, bytes), spare) * store->page_size;
}

static bool succeeds(struct append *append, sekali_result result)
{
    if (result != SEKALI_OK) {
        environment_abort(append->writer->store);
        store_release(&append->writer->store->control->ledger.txn_session, 0);
        append->failure = result;
    }
    return result == SEKALI_OK;
}

static bool seek_checked(struct append *append, uint64_t block, enum hint hint,
                         unsigned char **bytes)
{
    struct store *store = append->writer->store;
    uint64_t row = *log_row(open_file(store), block);
    if (!succeeds(append, environment_seek(store, block, hint, bytes)))
        return false;
    bool is_sound =
        (uint64_t)(*bytes - append->map) == row >> ROW_CHECK_BITS && row_for(append, *bytes) == row;
    append->freed_pages++;
    return succeeds(append, is_sound ? SEKALI_OK : SEKALI_DAMAGED);
}

static sekali_result start_transaction(struct append *append)
{
    struct store *store = append->writer->store;
    struct ledger *ledger = &store->control->ledger;
    struct environment_state state;
    sekali_result result = environment_open(store, &state, &append->map);
    /* A writer was killed in its commit, which LMDB does not make atomic through a map. */
    if (result == SEKALI_OK &&
        (state.last_txn != ledger->last_txn || state.used_pages != ledger->used_pages))
        result = SEKALI_DAMAGED;
    if (result != SEKALI_OK)
        return result;
    /* Damage to the gate can let in a second writer, and the two would share free pages. */
    uint32_t earlier = (uint32_t)atomic_exchange(&ledger->txn_session, store->session.number);
    if (session_is_alive(store, earlier))
        guard_escape();
    gate_confirm(store);
    /* Whatever crashed or hung the last writer in this file could do so again. */
    result = earlier ? SEKALI_DAMAGED : environment_begin(store);
    if (result != SEKALI_OK)
        store_release(&ledger->txn_session, 0);
    return result;
}

/* Starts a transaction, and deletes the blocks that wait for one. */
static void begin(struct append *append, struct writer *writer)
{
    struct store *store = writer->store;
    unsigned char *bytes;
    append->writer = writer;
    append->position = log_end(store);
    append->first_block = append->position / store->block_bytes;
    append->space_bytes = append->freed_pages = append->block_count = 0;
    append->failure = start_transaction(append);
    uint64_t block = first_undeleted(store);
    append->deleted_end = block + min_u64(waiting_blocks(store), MOST_DELETED_BLOCKS);
    for (uint64_t next = block; next < append->deleted_end; next++)
        log_prefetch(store, next * store->block_bytes, 1);
    for (enum hint hint = HINT_NONE; append->failure == SEKALI_OK && block < append->deleted_end &&
                                     seek_checked(append, block++, hint, &bytes);
         hint = HINT_AFTER_DELETED)
        succeeds(append, environment_delete(store));
}

static void open_block(struct append *append)
{
    struct store *store = append->writer->store;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a store with no block size never attaches */
    uint64_t block = append->position / store->block_bytes;
    size_t filled = append->position % store->block_bytes;
    unsigned char *old = NULL;
    unsigned char *fresh;
    if ((filled && !seek_checked(append, block, HINT_LAST, &old)) ||
        !succeeds(append, environment_put(store, block, filled, &fresh)))
        return;
    uint64_t last_offset = open_file(store)->header.size - store->block_bytes;
    if (!succeeds(append, (uint64_t)(fresh - append->map) <= last_offset && fresh != old
                              ? SEKALI_OK
                              : SEKALI_DAMAGED))
        return;
    if (old)
        copy_piece(fresh, old, filled);
    append->blocks[append->block_count++] = fresh;
    append->space = fresh + filled;
    append->space_bytes = store->block_bytes - filled;
}

/* NULL data adds zeroes. */
void log_add(struct append *append, const void *data, size_t size)
{
    for (size_t done = 0, piece; done < size && append->failure == SEKALI_OK; done += piece) {
        if (append->space_bytes == 0)
            open_block(append);
        piece = min_u64(append->space_bytes, size - done);
        if (piece == 0)
            return; /* the block could not be opened */
        if (data)
            copy_piece(append->space, (const char *)data + done, piece);
        else
            memset(append->space, 0, piece);
        append->space += piece;
        append->space_bytes -= piece;
        append->position += piece;
    }
}

void log_add_again(struct append *append, uint64_t position, size_t size)
{
    for (size_t done = 0, piece = size; done < size; done += piece) {
        const unsigned char *bytes = log_locate(append->writer->store, position + done, &piece);
        piece = min_u64(piece, size - done);
        log_add(append, bytes, piece);
    }
}

static sekali_result sync_open_file(const struct append *append)
{
    const struct store *store = append->writer->store;
    const struct mapping *table = &store->maps[2 * store->file_count];
    if (!store->on_disk || append->writer->skips_syncs)
        return SEKALI_OK;
    return msync(append->map, open_file(store)->header.size, MS_SYNC) == 0 &&
                   msync(table->start, table->size, MS_SYNC) == 0
               ? SEKALI_OK
               : result_of_errno(errno);
}

/* The number of the transaction is noted last, so a successor knows whether all of this was. */
static sekali_result commit(struct append *append)
{
    struct store *store = append->writer->store;
    struct ledger *ledger = &store->control->ledger;
    struct environment_state state;
    gate_confirm(store);
    sekali_result result = environment_commit(store, &state);
    store_release(&ledger->txn_session, 0);
    if (result != SEKALI_OK)
        return result;
    if (state.last_txn != ledger->last_txn + 1 || state.used_pages > state.page_count)
        return SEKALI_DAMAGED;
    guard_current->anywhere = true;
    for (unsigned i = 0; i < append->block_count; i++)
        store_release(log_row(open_file(store), append->first_block + i),
                      row_for(append, append->blocks[i]));
    guard_current->anywhere = false;
    if ((result = sync_open_file(append)) != SEKALI_OK)
        return result;
    store_release(&ledger->end, append->position);
    if (append->deleted_end > first_undeleted(store))
        ledger->first_block = append->deleted_end;
    ledger->used_pages = state.used_pages;
    ledger->backed_pages = max_u64(ledger->backed_pages, state.page_count);
    ledger->just_freed_pages = append->freed_pages;
    atomic_signal_fence(memory_order_seq_cst);
    ledger->last_txn = state.last_txn;
    return SEKALI_OK;
}

sekali_result log_commit(struct append *append)
{
    sekali_result result = append->failure == SEKALI_OK ? commit(append) : append->failure;
    /* A damaged list of free pages can ask for any amount of memory. */
    if (result != SEKALI_DAMAGED &&
        !(result == SEKALI_NO_MEMORY && append->writer->store->environment))
        return result;
    log_close_file(append->writer);
    return STORE_MOVED;
}

/* LMDB reuses a page only from the second transaction after the one that freed it. */
static sekali_result pass_a_transaction(struct writer *writer)
{
    struct append append;
    begin(&append, writer);
    if (append.failure == SEKALI_OK)
        succeeds(&append, environment_touch(writer->store));
    return log_commit(&append);
}

static sekali_result reserve_table(const struct store *store, uint64_t bytes)
{
    struct ledger *ledger = &store->control->ledger;
    const struct log_file *file = open_file(store);
    char path[PATH_MAX];
    uint64_t backed = ledger->backed_table_bytes;
    uint64_t wanted = table_bytes_for(store, bytes);
    if (wanted <= backed)
        return SEKALI_OK;
    sekali_result result = files_reserve_at(store_log_path(store, file->serial, FILE_TABLE, path),
                                            file->table_id, backed, wanted - backed);
    if (result == SEKALI_OK)
        ledger->backed_table_bytes = wanted;
    return result;
}

static sekali_result back_up_to(const struct store *store, uint64_t end_page)
{
    struct ledger *ledger = &store->control->ledger;
    const struct log_file *file = open_file(store);
    char path[PATH_MAX];
    uint64_t backed = ledger->backed_pages;
    sekali_result result =
        files_reserve_at(store_log_path(store, file->serial, FILE_LOG, path), file->data_id,
                         backed * store->page_size, (end_page - backed) * store->page_size);
    if (result == SEKALI_OK)
        ledger->backed_pages = end_page;
    return result;
}

/* It comes before the small pages, which the kernel would otherwise copy. */
static sekali_result back_with_huge_page(const struct store *store, uint64_t start_page)
{
    const struct log_file *file = open_file(store);
    char path[PATH_MAX];
    sekali_result result = back_up_to(store, start_page + 1);
    if (result == SEKALI_OK)
        files_make_huge(store_log_path(store, file->serial, FILE_LOG, path), file->data_id,
                        start_page * store->page_size);
    return result;
}

static sekali_result grow(struct writer *writer, uint64_t missing, uint64_t allowed)
{
    const struct store *store = writer->store;
    struct ledger *ledger = &store->control->ledger;
    uint64_t backed = ledger->backed_pages;
    uint64_t left = minus_or_zero(open_file(store)->header.size / store->page_size, backed);
    /* The limit was raised since the file was made. */
    if (missing > left) {
        log_close_file(writer);
        return STORE_MOVED;
    }
    uint64_t most = backed + min_u64(allowed, left);
    uint64_t end = min_u64(backed + missing + GROWTH_PAGES, most);
    uint64_t huge_start = round_up(backed, HUGE_PAGE_BYTES / store->page_size);
    uint64_t huge_end = huge_start + HUGE_PAGE_BYTES / store->page_size;
    bool takes_huge = !store->on_disk && huge_start * store->page_size >= HUGE_FROM_BYTES &&
                      end > huge_start && huge_end <= most;
    end = takes_huge ? max_u64(end, huge_end) : end;
    uint64_t asked = ledger->asked_pages;
    ledger->asked_pages = max_u64(asked, end);
    sekali_result result = takes_huge ? back_with_huge_page(store, huge_start) : SEKALI_OK;
    if (result == SEKALI_OK)
        result = back_up_to(store, end);
    if (result != SEKALI_OK)
        ledger->asked_pages = asked;
    return result;
}

static sekali_result reserve(struct writer *writer, uint64_t bytes, uint64_t allowance)
{
    const struct store *store = writer->store;
    const struct ledger *ledger = &store->control->ledger;
    if (log_growth_for(store, bytes) > allowance)
        return SEKALI_NO_ROOM;
    if (!log_has_open_file(store))
        return log_add_file(writer);
    sekali_result result = reserve_table(store, bytes);
    while (result == SEKALI_OK) {
        uint64_t missing =
            minus_or_zero(ledger->used_pages + ledger->just_freed_pages + pages_for(store, bytes),
                          ledger->backed_pages);
        if (missing == 0)
            break;
        if (missing <= allowance / store->page_size)
            return grow(writer, missing, allowance / store->page_size);
        result = ledger->just_freed_pages || waiting_blocks(store) ? pass_a_transaction(writer)
                                                                   : SEKALI_DAMAGED;
    }
    return result;
}

void log_begin(struct append *append, struct writer *writer, uint64_t bytes, uint64_t allowance)
{
    sekali_result result = reserve(writer, bytes, allowance);
    if (result == SEKALI_OK) {
        begin(append, writer);
        return;
    }
    append->writer = writer;
    append->failure = result;
    append->position = 0;
}

sekali_result log_trim(struct writer *writer, uint64_t start)
{
    const struct store *store = writer->store;
    _Atomic uint64_t *base = &store->control->identity.position_base;
    store->control->ledger.start = start;
    if (*base != with_check(start / POSITION_BASE_STEP))
        *base = with_check(start / POSITION_BASE_STEP);
    if (!log_has_open_file(store) || store->file_count > 1) {
        sekali_result result = log_drain_closed_file(writer);
        if (result != SEKALI_OK || !log_has_open_file(store))
            return result;
    }
    return waiting_blocks(store) > MOST_WAITING_BLOCKS ? pass_a_transaction(writer) : SEKALI_OK;
}
