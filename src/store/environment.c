#include "store/environment.h"

#include "system/host.h"
#include "system/numbers.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <lmdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* LMDB does not say where it has mapped a file. The landmark is a record that never moves, and
 * whose place in the file is known. */
enum { KEY_LANDMARK, KEY_SCRATCH, KEY_FIRST_BLOCK };

enum { FREE_LIST = 0, META_PAGES = 2 };

struct environment {
    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor;
    MDB_txn *reading; /* these two are renewed for each check, which spares allocations */
    MDB_cursor *free_list;
    unsigned char *map;
    int fd;
    /* Still set after a fault or a fork cut LMDB off, which leaves its memory in any state. */
    bool busy;
};

static sekali_result result_of(int status)
{
    if (status == MDB_SUCCESS)
        return SEKALI_OK;
    if (status < 0 || status == EINVAL)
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

static void set_busy(struct environment *environment, bool busy)
{
    environment->busy = busy;
    guard_current->anywhere = busy;
}

/* With descriptors 0 to 2 closed, the file would become one, and be printed over. */
static int open_above_stderr(MDB_env *env, const char *path)
{
    int plugs[STDERR_FILENO + 2];
    int count = 0;
    do
        plugs[count] = open("/", O_PATH | O_CLOEXEC);
    while (plugs[count] >= 0 && plugs[count++] <= STDERR_FILENO);
    if (count > 0 && plugs[count - 1] > STDERR_FILENO)
        close(plugs[--count]);
    int status = mdb_env_open(env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_WRITEMAP | MDB_NOSYNC,
                              S_IRUSR | S_IWUSR);
    while (count > 0)
        close(plugs[--count]);
    return status;
}

static int open_file(struct environment *environment, const char *path, uint64_t size,
                     uint32_t page_size)
{
    int status = mdb_env_create(&environment->env);
    if (status != MDB_SUCCESS)
        return status;
    mdb_env_set_assert(environment->env, on_failed_assertion);
    mdb_env_set_mapsize(environment->env, size);
#if MDB_VERSION_MAJOR >= 1
    /* It would take a 64 KiB page whole, where 0.9 and the store take half. */
    mdb_env_set_pagesize(environment->env, (int)page_size);
#else
    (void)page_size;
#endif
    status = open_above_stderr(environment->env, path);
    if (status != MDB_SUCCESS) {
        mdb_env_close(environment->env);
        return status;
    }
    mdb_env_get_fd(environment->env, &environment->fd);
    fcntl(environment->fd, F_SETFD, FD_CLOEXEC);
    return MDB_SUCCESS;
}

static void read_state(const struct environment *environment, struct environment_state *state)
{
    MDB_envinfo info;
    MDB_stat tree;
    mdb_env_info(environment->env, &info);
    mdb_env_stat(environment->env, &tree);
    *state = (struct environment_state){
        info.me_last_txnid, tree.ms_branch_pages + tree.ms_leaf_pages + tree.ms_overflow_pages,
        info.me_last_pgno + 1};
}

/* The same order as LMDB's default, without a call to memcmp(). */
static int compare_keys(const MDB_val *left, const MDB_val *right)
{
    uint64_t a = be64toh(read_u64(left->mv_data));
    uint64_t b = be64toh(read_u64(right->mv_data));
    return (a > b) - (a < b);
}

static int begin(struct environment *environment)
{
    MDB_dbi tree;
    set_busy(environment, true);
    int status = mdb_txn_begin(environment->env, NULL, 0, &environment->txn);
    if (status == MDB_SUCCESS) {
        mdb_dbi_open(environment->txn, NULL, 0, &tree);
        mdb_set_compare(environment->txn, tree, compare_keys);
        status = mdb_cursor_open(environment->txn, tree, &environment->cursor);
        if (status != MDB_SUCCESS)
            mdb_txn_abort(environment->txn);
    }
    set_busy(environment, status == MDB_SUCCESS);
    return status;
}

static int put(struct environment *environment, uint64_t key, size_t size, unsigned flags,
               unsigned char **space)
{
    uint64_t ordered = htobe64(key);
    MDB_val name = {sizeof ordered, &ordered};
    MDB_val data = {size, NULL};
    int status = mdb_cursor_put(environment->cursor, &name, &data, MDB_RESERVE | flags);
    *space = data.mv_data;
    return status;
}

static int seek(struct environment *environment, uint64_t key, MDB_cursor_op how,
                unsigned char **bytes)
{
    uint64_t ordered = htobe64(key);
    MDB_val name = {sizeof ordered, &ordered};
    MDB_val data = {0};
    int status = mdb_cursor_get(environment->cursor, &name, &data, how);
    *bytes = data.mv_data;
    return status;
}

/* Writes random bytes through LMDB, and looks for them in the file. */
static int place_landmark(struct environment *environment, size_t block_bytes, size_t file_bytes,
                          uint64_t *offset)
{
    const uint64_t mark[] = {host_random(), host_random()};
    unsigned char *space;
    int status = begin(environment);
    if (status != MDB_SUCCESS)
        return status;
    status = put(environment, KEY_LANDMARK, block_bytes, 0, &space);
    if (status == MDB_SUCCESS)
        memcpy(space, mark, sizeof mark);
    int committed = mdb_txn_commit(environment->txn);
    status = status != MDB_SUCCESS ? status : committed;
    char *file = mmap(NULL, file_bytes, PROT_READ, MAP_SHARED, environment->fd, 0);
    if (file == MAP_FAILED)
        return ENOMEM;
    const char *found = memmem(file, file_bytes, mark, sizeof mark);
    *offset = found ? (uint64_t)(found - file) : 0;
    munmap(file, file_bytes);
    return status == MDB_SUCCESS && !found ? MDB_CORRUPTED : status;
}

static uint64_t lmdb_major(void)
{
    int major;
    mdb_version(&major, NULL, NULL);
    return (uint64_t)major;
}

sekali_result environment_create(const struct store *store, const char *path, uint64_t pages,
                                 struct table_header *header, struct environment_state *state)
{
    struct environment environment = {0};
    if (!host_allows_file_size(header->size))
        return SEKALI_UNUSABLE;
    int status = open_file(&environment, path, header->size, store->page_size);
    if (status != MDB_SUCCESS)
        return result_of(status);
    /* The file may have landed in the directory of a successor, which would not count it. */
    if (!store_is_in_place(store)) {
        mdb_env_close(environment.env);
        return STORE_MOVED;
    }
    header->lmdb_major = lmdb_major();
    status = files_reserve(environment.fd, 0, pages * store->page_size);
    if (status == 0)
        status = place_landmark(&environment, store->block_bytes, pages * store->page_size,
                                &header->landmark_offset);
    if (status == 0 && store->on_disk && fsync(environment.fd) != 0)
        status = errno;
    set_busy(&environment, false);
    read_state(&environment, state);
    mdb_env_close(environment.env);
    return result_of(status);
}

static const struct log_file *newest_file(const struct store *store)
{
    return &store->files[store->file_count - 1];
}

bool environment_is_foreign(const struct store *store)
{
    if (store->file_count == 0 || newest_file(store)->header.lmdb_major == lmdb_major())
        return false;
    errno = FOREIGN_LMDB_ERRNO;
    return true;
}

/* For a file that was unlinked. If it is still the store's, tells the others that the store is
 * gone. Returns whether no transaction can be in the file, now or later. */
static bool shut_out_writers(const struct store *store)
{
    struct guard guard;
    volatile bool is_idle = false;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.recovery, 0) == 0) {
        struct identity *identity = &store->control->identity;
        uint64_t generation = store->generation;
        bool is_current = identity->chain == store->chain_word;
        if (is_current)
            atomic_compare_exchange_strong(&identity->generation, &generation, GENERATION_RETIRED);
        is_idle = is_current && store->control->gate.word == 0;
    }
    guard_leave(&guard);
    return is_idle;
}

/* The environment is leaked when closing it could crash, or close a descriptor that the
 * application has since taken for a file of its own. */
void environment_close(struct store *store)
{
    /* Taken at once, since another thread may fork at any moment. */
    struct environment *environment = atomic_exchange(&store->environment, NULL);
    struct stat status;
    if (!environment)
        return;
    bool is_owned =
        fstat(environment->fd, &status) == 0 && file_is(&status, newest_file(store)->data_id);
    if (is_owned) {
        if (status.st_nlink == 0 && shut_out_writers(store))
            files_punch(environment->fd, 0, status.st_size);
        if (environment->busy) {
            close(environment->fd);
        } else {
            mdb_cursor_close(environment->free_list);
            mdb_txn_abort(environment->reading);
            mdb_env_close(environment->env);
        }
    }
    free(environment);
}

static sekali_result find_map(struct environment *environment, const struct store *store)
{
    const struct log_file *file = newest_file(store);
    MDB_envinfo info;
    MDB_stat tree;
    unsigned char *landmark;
    mdb_env_info(environment->env, &info);
    mdb_env_stat(environment->env, &tree);
    if (info.me_mapsize != file->header.size || tree.ms_psize != store->page_size)
        return SEKALI_DAMAGED;
    int outcome = begin(environment);
    if (outcome != MDB_SUCCESS)
        return result_of(outcome);
    outcome = seek(environment, KEY_LANDMARK, MDB_SET, &landmark);
    if (outcome == MDB_SUCCESS &&
        memcmp(landmark, file->data + file->header.landmark_offset, 2 * sizeof(uint64_t)) != 0)
        outcome = MDB_CORRUPTED;
    if (outcome == MDB_SUCCESS)
        environment->map = landmark - file->header.landmark_offset;
    mdb_txn_abort(environment->txn);
    return result_of(outcome);
}

/* LMDB takes the size of its map from the file unchecked, so damage can make that fail. */
static sekali_result failure_to_open(const struct log_file *file, const char *path, int error)
{
    struct stat status;
    bool has_grown = stat(path, &status) == 0 && (uint64_t)status.st_size != file->header.size;
    return has_grown || error == EFBIG ? SEKALI_DAMAGED : result_of(error);
}

static sekali_result start(struct store *store)
{
    const struct log_file *file = newest_file(store);
    char path[PATH_MAX];
    struct stat status;
    /* LMDB would make a missing file, and lengthen a truncated one. */
    if (!store_is_in_place(store))
        return STORE_MOVED;
    if (environment_is_foreign(store))
        return SEKALI_UNUSABLE;
    struct environment *environment = calloc(1, sizeof *environment);
    if (!environment)
        return SEKALI_NO_MEMORY;
    set_busy(environment, true);
    int outcome = open_file(environment, store_log_path(store, file->serial, FILE_LOG, path),
                            file->header.size, store->page_size);
    set_busy(environment, false);
    sekali_result result =
        outcome == MDB_SUCCESS ? SEKALI_OK : failure_to_open(file, path, outcome);
    if (result == SEKALI_OK &&
        (fstat(environment->fd, &status) != 0 || !file_is(&status, file->data_id))) {
        struct environment_state state;
        read_state(environment, &state);
        /* The file was removed after all, and LMDB has made an empty one, which nothing counts. */
        if (state.last_txn == 0)
            unlink(path);
        result = STORE_MOVED;
    }
    struct environment *none = NULL;
    if (result == SEKALI_OK &&
        atomic_compare_exchange_strong(&store->environment, &none, environment))
        return SEKALI_OK;
    if (outcome == MDB_SUCCESS)
        mdb_env_close(environment->env);
    free(environment);
    return result;
}

void environment_prepare(struct store *store)
{
    if (store->environment)
        return;
    guard_defer_cancellation();
    start(store);
}

sekali_result environment_open(struct store *store, struct environment_state *state,
                               unsigned char **map)
{
    if (store->environment && store->environment->busy)
        environment_close(store);
    sekali_result result = store->environment ? SEKALI_OK : start(store);
    if (result != SEKALI_OK)
        return result;
    struct environment *environment = store->environment;
    set_busy(environment, true);
    result = environment->map ? SEKALI_OK : find_map(environment, store);
    read_state(environment, state);
    set_busy(environment, false);
    *map = environment->map;
    return result;
}

/* A record of the free list is a count, then that many page numbers in falling order. */
static bool lists_pages_below(const MDB_val *record, uint64_t end, uint64_t *listed)
{
    const unsigned char *numbers = record->mv_data;
    uint64_t count = read_u64(numbers);
    if (count >= record->mv_size / sizeof count || count > end)
        return false;
    for (uint64_t i = 1; i <= count; i++) {
        uint64_t page = read_u64(numbers + i * sizeof page);
        if (page >= end || page < META_PAGES)
            return false;
        end = page;
    }
    *listed += count;
    return true;
}

static int look_at_free_list(struct environment *environment)
{
    if (environment->free_list) {
        int status = mdb_txn_renew(environment->reading);
        return status ? status : mdb_cursor_renew(environment->reading, environment->free_list);
    }
    mdb_txn_abort(environment->reading);
    environment->reading = NULL;
    int status = mdb_txn_begin(environment->env, NULL, MDB_RDONLY, &environment->reading);
    return status ? status
                  : mdb_cursor_open(environment->reading, FREE_LIST, &environment->free_list);
}

/* LMDB writes to any page that its free list names, even one outside the map, which would be the
 * application's memory. */
static int check_free_list(struct environment *environment)
{
    MDB_envinfo info;
    MDB_val key, record;
    uint64_t listed = 0, freed_by = 0;
    mdb_env_info(environment->env, &info);
    int status = look_at_free_list(environment);
    while (status == MDB_SUCCESS && (status = mdb_cursor_get(environment->free_list, &key, &record,
                                                             MDB_NEXT)) == MDB_SUCCESS) {
        uint64_t earlier = freed_by;
        freed_by = read_u64(key.mv_data);
        if (freed_by <= earlier || freed_by > info.me_last_txnid ||
            !lists_pages_below(&record, info.me_last_pgno + 1, &listed) ||
            listed > info.me_last_pgno)
            status = MDB_CORRUPTED;
    }
    mdb_txn_reset(environment->reading);
    return status == MDB_NOTFOUND ? MDB_SUCCESS : status;
}

sekali_result environment_begin(struct store *store)
{
    set_busy(store->environment, true);
    int status = check_free_list(store->environment);
    set_busy(store->environment, false);
    return result_of(status == MDB_SUCCESS ? begin(store->environment) : status);
}

sekali_result environment_commit(struct store *store, struct environment_state *state)
{
    struct environment *environment = store->environment;
    int status = mdb_txn_commit(environment->txn);
    read_state(environment, state);
    set_busy(environment, false);
    return result_of(status);
}

void environment_abort(struct store *store)
{
    mdb_txn_abort(store->environment->txn);
    set_busy(store->environment, false);
}

sekali_result environment_seek(struct store *store, uint64_t block, enum hint hint,
                               unsigned char **bytes)
{
    static const MDB_cursor_op ways[] = {
        [HINT_NONE] = MDB_SET, [HINT_LAST] = MDB_LAST, [HINT_AFTER_DELETED] = MDB_NEXT};
    return result_of(seek(store->environment, KEY_FIRST_BLOCK + block, ways[hint], bytes));
}

sekali_result environment_delete(struct store *store)
{
    return result_of(mdb_cursor_del(store->environment->cursor, 0));
}

sekali_result environment_put(struct store *store, uint64_t block, bool replaces,
                              unsigned char **space)
{
    return result_of(put(store->environment, KEY_FIRST_BLOCK + block, store->block_bytes,
                         replaces ? 0 : MDB_APPEND, space));
}

sekali_result environment_touch(struct store *store)
{
    unsigned char *space;
    return result_of(put(store->environment, KEY_SCRATCH, 0, 0, &space));
}
