/* In RAM, LMDB writes through its map, which is five times as fast as a write() for each page;
 * memory.c sees to it that those pages exist. On a disk it uses write(), and commits are synced. */
#include "store/writer.h"

#include "store/files.h"
#include "store/gate.h"
#include "store/session.h"
#include "system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdlib.h>
#include <unistd.h>

/* Of LMDB's meta pages and overflow pages. */
enum {
    META_PAGES = 2,
    META_PAGE_SIZE_AT = 40,
    META_LAST_PAGE_AT = 136,
    META_TXN_AT = 144,
    NODE_FLAGS_AT = 4,
    OVERFLOW_PAGE_COUNT_AT = 12,
};

/* Set in the ledger's pending_txn while LMDB commits it. */
#define COMMITTING (UINT64_C(1) << 63)

struct writer {
    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor;
    MDB_dbi tree;
    int fd;
    struct tree_key last_found; /* by a seek, if `has_found`; a delete forgets it */
    bool has_found;
    /* Still set after a fault or a fork cut LMDB off, which leaves its memory in any state. */
    bool busy;
};

static sekali_result result_of(int status)
{
    if (status == MDB_SUCCESS)
        return SEKALI_OK;
    if (status == MDB_NOTFOUND)
        return SEKALI_MISS;
    if (status == MDB_MAP_FULL)
        return SEKALI_NO_ROOM;
    if (status < 0)
        return SEKALI_DAMAGED;
    /* LMDB reports a short write as EIO. */
    errno = status;
    return status == EIO ? SEKALI_NO_ROOM : result_of_errno(status);
}

static void on_failed_assertion(MDB_env *env, const char *message)
{
    (void)env;
    (void)message;
    guard_escape();
}

/* The same order as LMDB's default, without a call to memcmp(). */
static int compare_keys(const MDB_val *left, const MDB_val *right)
{
    struct tree_key a = key_decode(left->mv_data);
    struct tree_key b = key_decode(right->mv_data);
    return key_before(a, b) ? -1 : !key_equal(a, b);
}

/* With descriptors 0 to 2 closed, the data file would become one, and be printed over. */
static int open_above_stderr(MDB_env *env, const char *path, unsigned flags)
{
    int plugs[STDERR_FILENO + 2];
    int count = 0;
    do
        plugs[count] = open("/", O_PATH | O_CLOEXEC);
    while (plugs[count] >= 0 && plugs[count++] <= STDERR_FILENO);
    if (count > 0 && plugs[count - 1] > STDERR_FILENO)
        close(plugs[--count]);
    int status = mdb_env_open(env, path, flags, S_IRUSR | S_IWUSR);
    while (count > 0)
        close(plugs[--count]);
    return status;
}

static sekali_result open_env(const struct store *store, const char *path, MDB_env **env, int *fd)
{
    /* MDB_NOMETASYNC keeps every write on the one descriptor that can be checked. */
    unsigned flags =
        MDB_NOSUBDIR | MDB_NOLOCK | (store->on_disk ? MDB_NOMETASYNC : MDB_WRITEMAP | MDB_NOSYNC);
    uint64_t map_size = unseal(store->sealed_map_size);
    int status = mdb_env_create(env);
    if (status != MDB_SUCCESS)
        return result_of(status);
    mdb_env_set_assert(*env, on_failed_assertion);
    mdb_env_set_mapsize(*env, map_size);
    status = open_above_stderr(*env, path, flags);
    if (status != MDB_SUCCESS) {
        mdb_env_close(*env);
        return result_of(status);
    }
    mdb_env_get_fd(*env, fd);
    fcntl(*fd, F_SETFD, FD_CLOEXEC);
    return SEKALI_OK;
}

static void sync_directory(const struct store *store)
{
    int fd = open(store->location->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

sekali_result writer_create(const struct store *store, uint64_t data_id)
{
    char path[PATH_MAX];
    MDB_env *env;
    int fd = -1;
    uint64_t map_size = unseal(store->sealed_map_size);
    if (!host_allows_file_size(map_size))
        return SEKALI_UNUSABLE;
    sekali_result result =
        open_env(store, files_data_path(store->location, data_id, path), &env, &fd);
    if (result == SEKALI_OK) {
        /* At its full, sparse size from the start, a shorter file is known to be damaged. */
        if (ftruncate(fd, (off_t)map_size) != 0 || fsync(fd) != 0)
            result = result_of_errno(errno);
        mdb_env_close(env);
    }
    if (result != SEKALI_OK)
        unlink(path);
    else if (store->on_disk)
        sync_directory(store);
    return result;
}

static bool owns_descriptor(const struct store *store, struct stat *status)
{
    return fstat(store->writer->fd, status) == 0 && file_is(status, store->data_file);
}

/* For a data file that was unlinked. If it is still the store's, tells the others that the store is
 * gone. Returns whether no transaction can be in the file, now or later. */
static bool shut_out_writers(const struct store *store)
{
    struct guard guard;
    volatile bool is_idle = false;
    if (!store->control)
        return true;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.landing, 0) == 0) {
        struct identity *identity = &store->control->identity;
        uint64_t generation = store->generation;
        if (identity->data_id == store->data_id)
            atomic_compare_exchange_strong(&identity->generation, &generation, GENERATION_RETIRED);
        is_idle = identity->data_id != store->data_id || !gate_holder(&store->control->write_gate);
    }
    guard_leave(&guard);
    return is_idle;
}

/* The environment is leaked when closing it could crash, or close a descriptor that the
 * application has since taken for a file of its own. */
void writer_close(struct store *store)
{
    struct writer *writer = store->writer;
    struct stat status;
    if (!writer)
        return;
    bool is_owned = owns_descriptor(store, &status);
    /* First, since another thread may fork at any moment. */
    store->writer = NULL;
    if (is_owned) {
        if (status.st_nlink == 0 && shut_out_writers(store))
            files_punch(writer->fd, 0, status.st_size);
        if (writer->busy)
            close(writer->fd);
        else
            mdb_env_close(writer->env);
    }
    free(writer);
}

/* LMDB takes the size of its map from whichever meta page claims to be newer, unchecked. */
static bool meta_pages_fit(const struct store *store)
{
    const struct mapping *data = &store->maps[MAP_DATA];
    for (size_t page = 0; data->start && page < META_PAGES; page++) {
        const unsigned char *meta = data->start + page * store->page_size;
        if ((uint32_t)read_u64(meta + META_PAGE_SIZE_AT) != store->page_size ||
            read_u64(meta + META_LAST_PAGE_AT) >= data->size / store->page_size)
            return false;
    }
    return true;
}

static sekali_result start_writer(struct store *store)
{
    char path[PATH_MAX];
    struct stat status;
    /* LMDB would make a missing file, and lengthen a truncated one. */
    if (!store_is_in_place(store))
        return STORE_MOVED;
    if (!meta_pages_fit(store))
        return SEKALI_DAMAGED;
    struct writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return SEKALI_NO_MEMORY;
    sekali_result result = open_env(store, files_data_path(store->location, store->data_id, path),
                                    &writer->env, &writer->fd);
    if (result != SEKALI_OK) {
        free(writer);
        return result;
    }
    if (fstat(writer->fd, &status) != 0 || !file_is(&status, store->data_file)) {
        mdb_env_close(writer->env);
        free(writer);
        return STORE_MOVED;
    }
    store->writer = writer;
    return SEKALI_OK;
}

static uint64_t last_committed(const struct writer *writer)
{
    MDB_envinfo info;
    mdb_env_info(writer->env, &info);
    return info.me_last_txnid;
}

/* Through a map, LMDB writes a meta page with plain stores, and compilers do move the transaction's
 * number ahead of the root. So a commit that was cut off is undone, however complete it looks. */
static sekali_result undo_cut_commit(const struct store *store, uint64_t *last_txn)
{
    struct stat status;
    uint64_t earlier_txn = *last_txn < META_PAGES ? 0 : *last_txn - META_PAGES;
    uint64_t offset = *last_txn % META_PAGES * store->page_size + META_TXN_AT;
    if (!owns_descriptor(store, &status))
        return STORE_MOVED;
    if (!host_allows_file_size(offset + sizeof earlier_txn) ||
        pwrite(store->writer->fd, &earlier_txn, sizeof earlier_txn, (off_t)offset) < 0)
        return result_of_errno(errno);
    *last_txn = last_committed(store->writer);
    return SEKALI_OK;
}

sekali_result writer_open(struct store *store, uint64_t *last_txn)
{
    struct stat status;
    if (store->writer &&
        (store->writer->busy || (store->on_disk && !owns_descriptor(store, &status))))
        writer_close(store);
    if (store->on_disk && !host_allows_file_size(unseal(store->sealed_map_size)))
        return SEKALI_UNUSABLE;
    guard_current->anywhere = true;
    sekali_result result = store->writer ? SEKALI_OK : start_writer(store);
    if (result == SEKALI_OK)
        *last_txn = last_committed(store->writer);
    guard_current->anywhere = false;
    if (result == SEKALI_OK && store->control &&
        load_relaxed(&store->control->ledger.pending_txn) == (*last_txn | COMMITTING))
        result = undo_cut_commit(store, last_txn);
    return result;
}

int writer_descriptor(struct store *store, struct stat *status)
{
    uint64_t last_txn;
    if (store->writer && owns_descriptor(store, status))
        return store->writer->fd;
    writer_close(store);
    errno = ESTALE;
    return writer_open(store, &last_txn) == SEKALI_OK && owns_descriptor(store, status)
               ? store->writer->fd
               : -1;
}

uint64_t writer_page_count(const struct store *store)
{
    MDB_envinfo info;
    mdb_env_info(store->writer->env, &info);
    return info.me_last_pgno + 1;
}

static void set_busy(struct writer *writer, bool busy)
{
    writer->busy = busy;
    guard_current->anywhere = busy;
}

/* Damage to the gate can let in a second writer, and the two would share free pages. */
static bool begin_alone(const struct store *store)
{
    if (!store->control)
        return true;
    uint64_t other = atomic_exchange(&store->control->ledger.writer_session, store->session);
    gate_confirm(&store->control->write_gate);
    return !session_is_alive(store, (uint32_t)other);
}

static void end_transaction(const struct store *store)
{
    set_busy(store->writer, false);
    if (store->control)
        store_release(&store->control->ledger.writer_session, 0);
}

sekali_result writer_begin(struct store *store)
{
    struct writer *writer = store->writer;
    if (!writer)
        return STORE_MOVED;
    if (!begin_alone(store))
        return SEKALI_DAMAGED;
    set_busy(writer, true);
    writer->has_found = false;
    int status = mdb_txn_begin(writer->env, NULL, 0, &writer->txn);
    if (status != MDB_SUCCESS) {
        end_transaction(store);
        return result_of(status);
    }
    mdb_dbi_open(writer->txn, NULL, 0, &writer->tree);
    mdb_set_compare(writer->txn, writer->tree, compare_keys);
    status = mdb_cursor_open(writer->txn, writer->tree, &writer->cursor);
    if (status != MDB_SUCCESS)
        writer_abort(store);
    return result_of(status);
}

/* A file that is still being copied into has no control file, and is dropped if its maker dies. */
static int commit_visibly(const struct store *store)
{
    if (store->control)
        gate_confirm(&store->control->write_gate);
    if (!store->control || store->on_disk)
        return mdb_txn_commit(store->writer->txn);
    _Atomic uint64_t *pending_txn = &store->control->ledger.pending_txn;
    uint64_t txn = load_relaxed(pending_txn);
    store_release(pending_txn, txn | COMMITTING);
    int status = mdb_txn_commit(store->writer->txn);
    store_release(pending_txn, txn);
    return status;
}

sekali_result writer_commit(struct store *store, uint64_t *last_txn)
{
    struct writer *writer = store->writer;
    int status = commit_visibly(store);
    *last_txn = last_committed(writer);
    end_transaction(store);
    if (status == MDB_SUCCESS && store->on_disk && fdatasync(writer->fd) != 0)
        status = errno;
    /* After a failed write LMDB refuses all others; a fresh environment does not. */
    if (status != MDB_SUCCESS)
        writer_close(store);
    return status == MDB_NOTFOUND ? SEKALI_DAMAGED : result_of(status);
}

void writer_abort(struct store *store)
{
    mdb_txn_abort(store->writer->txn);
    end_transaction(store);
}

/* LMDB frees as many pages as an overflow page claims to span, and lists each in memory. */
static bool is_within_one_page(const MDB_val *name, const MDB_val *data)
{
    uint16_t node_flags;
    uint32_t pages = 1;
    memcpy(&node_flags, (const char *)name->mv_data - NODE_HEADER_BYTES + NODE_FLAGS_AT,
           sizeof node_flags);
    if (node_flags == 1)
        memcpy(&pages, (const char *)data->mv_data - PAGE_HEADER_BYTES + OVERFLOW_PAGE_COUNT_AT,
               sizeof pages);
    return node_flags <= 1 && pages == 1;
}

static int position(struct store *store, struct tree_key key, MDB_cursor_op how,
                    struct record *record)
{
    struct tree_key encoded = key_encode(key);
    MDB_val name = {sizeof encoded, &encoded};
    MDB_val data;
    int status = mdb_cursor_get(store->writer->cursor, &name, &data, how);
    if (status != MDB_SUCCESS)
        return status;
    *record = (struct record){key_decode(name.mv_data), data.mv_data, data.mv_size, 0};
    bool sound = name.mv_size == KEY_BYTES && data.mv_size < store->page_size &&
                 !key_before(record->key, key) && is_within_one_page(&name, &data);
    return sound ? MDB_SUCCESS : MDB_CORRUPTED;
}

sekali_result writer_seek(struct store *store, struct tree_key key, struct record *record)
{
    struct writer *writer = store->writer;
    int status = position(store, key, MDB_SET_RANGE, record);
    writer->has_found = status == MDB_SUCCESS;
    if (writer->has_found)
        writer->last_found = record->key;
    return result_of(status);
}

sekali_result writer_reserve(struct store *store, struct tree_key key, size_t size,
                             bool may_be_last, void **space)
{
    struct tree_key encoded = key_encode(key);
    MDB_val name = {sizeof encoded, &encoded};
    MDB_val data = {size, NULL};
    MDB_cursor *cursor = store->writer->cursor;
    int status =
        may_be_last ? mdb_cursor_put(cursor, &name, &data, MDB_RESERVE | MDB_APPEND) : MDB_KEYEXIST;
    if (status == MDB_KEYEXIST)
        status = mdb_cursor_put(cursor, &name, &data, MDB_RESERVE);
    *space = data.mv_data;
    return status == MDB_NOTFOUND ? SEKALI_DAMAGED : result_of(status);
}

sekali_result writer_delete(struct store *store, struct tree_key key, size_t *size)
{
    struct record record = {0};
    struct writer *writer = store->writer;
    int status = position(store, key, MDB_SET_KEY, &record);
    /* In a page that is out of order, the caller would find it and fail to delete it for ever. */
    if (status == MDB_NOTFOUND && writer->has_found && key_equal(key, writer->last_found))
        return SEKALI_DAMAGED;
    writer->has_found = false;
    *size = record.size;
    return result_of(status == MDB_SUCCESS ? mdb_cursor_del(writer->cursor, 0) : status);
}
