/* The old store is only read until all of it is in the new one, so a kill loses nothing, and the
 * next process goes over it again. Its write gate is held meanwhile, which keeps the tree still.
 * The new store is in use all along; keys that are written there are passed over. */
#include "upgrade/format1.h"

#include "entries/cutoffs.h"
#include "entries/room.h"
#include "entries/write.h"
#include "store/counters.h"
#include "system/host.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Format 1 ---- */

#define OLD_MAGIC UINT64_C(0x0131696c616b6573)
#define OLD_COMMITTING (UINT64_C(1) << 63)
#define OLD_LOG_REGION (UINT64_C(6) << 61)
enum { OLD_CHECK_BITS = 24, OLD_NAME_SIZE = 92 };

/* The start of its control file. */
struct old_control {
    uint64_t magic;
    uint64_t generation;
    _Atomic uint64_t data_id;
    uint64_t map_size;
    uint64_t max_size;
    alignas(128) _Atomic uint32_t gate_word;
    unsigned char before_pending_txn[316];
    uint64_t pending_txn;
    unsigned char before_space_hashes[6200];
    uint64_t space_hashes[SPACES];
    struct {
        uint32_t is_ready;
        char text[OLD_NAME_SIZE];
    } space_names[SPACES];
};
_Static_assert(offsetof(struct old_control, pending_txn) == 448 &&
                   offsetof(struct old_control, space_hashes) == 6656,
               "as release 0.1.0 has them");

/* An entry's records have the keys (OLD_LOG_REGION | sequence, 0), (the same, 1) and so on, in
 * big-endian order. The first starts with this head; the rest of them is the value. */
struct old_head {
    uint32_t check;
    float compute_seconds;
    uint64_t value_sum;
    struct key_id id;
    uint64_t created_ms : 48, space : 8, tag : 8;
    uint64_t uptime_ms : 40, stale_seconds : 24;
    uint64_t ttl_ms : 46, is_computed : 1, was_hit : 1, unused : 16;
    uint64_t size : 37, stamp : 27;
    uint64_t queue_major;
};

static bool is_whole(const struct old_head *head)
{
    uint32_t seed;
    memcpy(&seed, &head->compute_seconds, sizeof seed);
    return head->check ==
           (uint32_t)XXH3_64bits_withSeed(
               &head->value_sum, sizeof *head - offsetof(struct old_head, value_sum), seed);
}

static char *control_path(const struct location *location, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/sekali-1.control", location->path);
    return path;
}

static char *data_path(const struct location *location, uint64_t id, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/sekali-1.%016" PRIx64 ".mdb", location->path, id);
    return path;
}

static int open_control(const struct location *location)
{
    char path[PATH_MAX];
    struct stat status;
    int fd = host_open_above_stderr(control_path(location, path), O_RDWR | O_NOFOLLOW, 0);
    if (fd < 0 || (fstat(fd, &status) == 0 && file_is_private(&status) &&
                   (uint64_t)status.st_size >= sizeof(struct old_control)))
        return fd;
    close(fd);
    errno = ENOENT;
    return -1;
}

uint64_t format1_size(const struct location *location)
{
    uint64_t identity[5] = {0};
    int fd = open_control(location);
    if (fd < 0)
        return 0;
    (void)!pread(fd, identity, sizeof identity, 0);
    close(fd);
    uint64_t size = identity[offsetof(struct old_control, max_size) / 8] >> OLD_CHECK_BITS;
    bool is_sound = identity[0] == OLD_MAGIC && identity[1] != GENERATION_RETIRED &&
                    size >= SEKALI_SMALLEST_STORE && size <= SEKALI_LARGEST_STORE;
    return is_sound ? size : 0;
}

/* ---- The import ---- */

enum { GATE_TRIES = 80, ENTRIES_A_STEP = 1024 };

struct import {
    int control_fd;
    struct old_control *control;
    uint32_t gate_word; /* while the old gate is held */
    MDB_env *env;
    MDB_txn *txn;
    MDB_cursor *cursor;
    bool is_in_lmdb; /* still set after a fault there */
    bool has_more;
    uint64_t sequence;       /* of the next entry */
    unsigned spaces[SPACES]; /* each old one's new number, plus one */
    sekali_buffer *pieces;
    size_t piece_room;
};

struct import *import_new(void)
{
    struct import *import = calloc(1, sizeof *import);
    if (import)
        import->control_fd = -1;
    return import;
}

void import_free(struct import *import)
{
    if (import->env && !import->is_in_lmdb) {
        if (import->cursor)
            mdb_cursor_close(import->cursor);
        if (import->txn)
            mdb_txn_abort(import->txn);
        mdb_env_close(import->env);
    }
    /* Not through the mapping, since there is no guard here. */
    if (import->gate_word)
        (void)!pwrite(import->control_fd, &(uint32_t){0}, sizeof import->gate_word,
                      offsetof(struct old_control, gate_word));
    if (import->control)
        munmap(import->control, sizeof *import->control);
    if (import->control_fd >= 0)
        close(import->control_fd);
    free(import->pieces);
    free(import);
}

bool import_has_more(const struct import *import)
{
    return import->has_more;
}

static sekali_result end_import(struct store *store, enum import_state state)
{
    store->control->identity.import = state;
    store_punch_control(store, offsetof(struct control, written_filter), WRITTEN_FILTER_BYTES);
    return store_sync(store);
}

/* A session of format 1 is a lock on the byte at its number, as in this format. */
static bool take_old_gate(struct import *import)
{
    uint32_t session = (uint32_t)host_random() >> 1 | 1;
    struct flock lock = host_byte_lock(session);
    if (fcntl(import->control_fd, F_OFD_SETLK, &lock) != 0)
        return false;
    for (int tries = 0; tries < GATE_TRIES && !import->gate_word; tries++) {
        uint32_t word = import->control->gate_word;
        if (!files_session_is_alive(import->control_fd, word >> 1) &&
            atomic_compare_exchange_strong(&import->control->gate_word, &word, session << 1))
            import->gate_word = session << 1;
        else
            usleep(1000);
    }
    return import->gate_word;
}

/* Returns LMDB's status, or an errno. */
static int open_tree(struct import *import, const struct location *location, uint64_t *bytes)
{
    char path[PATH_MAX];
    struct stat status;
    MDB_envinfo info;
    MDB_stat tree;
    MDB_dbi dbi;
    if (lstat(data_path(location, import->control->data_id, path), &status) != 0)
        return errno;
    int outcome = file_is_private(&status) ? mdb_env_create(&import->env) : MDB_INVALID;
    if (outcome == MDB_SUCCESS)
        outcome = mdb_env_open(import->env, path, MDB_NOSUBDIR | MDB_NOLOCK | MDB_RDONLY, 0);
    if (outcome != MDB_SUCCESS)
        return outcome;
    mdb_env_info(import->env, &info);
    mdb_env_stat(import->env, &tree);
    *bytes = (tree.ms_leaf_pages + tree.ms_overflow_pages) * tree.ms_psize;
    /* A writer was killed in its commit, so the root may be that of an older tree. */
    if (import->control->pending_txn == (info.me_last_txnid | OLD_COMMITTING))
        return MDB_CORRUPTED;
    if ((outcome = mdb_txn_begin(import->env, NULL, MDB_RDONLY, &import->txn)) != MDB_SUCCESS)
        return outcome;
    mdb_dbi_open(import->txn, NULL, 0, &dbi);
    return mdb_cursor_open(import->txn, dbi, &import->cursor);
}

static void remove_old_store(const struct import *import, const struct location *location)
{
    char path[PATH_MAX];
    /* First, so that a successor does not read a file that is half gone. */
    import->control->data_id = 0;
    DIR *directory = opendir(location->path);
    for (const struct dirent *file; directory && (file = readdir(directory));) {
        const char *dot = strchr(file->d_name, '.');
        data_path(location, dot ? strtoull(dot + 1, NULL, 16) : 0, path);
        if (!strcmp(strrchr(path, '/') + 1, file->d_name))
            files_empty_and_remove(path);
    }
    if (directory)
        closedir(directory);
    import->control->generation = GENERATION_RETIRED;
    unlink(control_path(location, path));
}

static sekali_result finish(struct store *store, struct import *import)
{
    int fd = store->on_disk ? store_open_control(store) : -1;
    bool is_durable = !store->on_disk || syncfs(fd) == 0;
    if (fd >= 0)
        close(fd);
    if (!is_durable)
        return SEKALI_UNUSABLE;
    remove_old_store(import, store->location);
    return end_import(store, IMPORT_OVER);
}

/* Leaves `import->cursor` NULL if there is nothing for this process to do. */
static sekali_result begin(struct store *store, struct import *import)
{
    /* Format 1 takes the same lock before it removes a store. */
    struct flock lock = host_byte_lock(0);
    uint64_t bytes = 0;
    import->control_fd = open_control(store->location);
    if (import->control_fd < 0)
        return errno == ENOENT ? end_import(store, IMPORT_OVER) : result_of_errno(errno);
    if (fcntl(import->control_fd, F_OFD_SETLK, &lock) != 0 ||
        store->control->identity.import != IMPORT_PENDING)
        return SEKALI_OK;
    void *start = mmap(NULL, sizeof *import->control, PROT_READ | PROT_WRITE, MAP_SHARED,
                       import->control_fd, 0);
    if (start == MAP_FAILED)
        return SEKALI_NO_MEMORY;
    import->control = start;
    if (!take_old_gate(import))
        return SEKALI_BUSY;
    int status = open_tree(import, store->location, &bytes);
    if (status == ENOENT)
        return finish(store, import);
    if (status != MDB_SUCCESS)
        return status < 0 ? end_import(store, IMPORT_UNREADABLE) : result_of_errno(status);
    /* An earlier try may have brought some over already. */
    if (bytes + store_least_size() / 4 > location_largest_size(store->location, room_used(store))) {
        import->cursor = NULL;
        return end_import(store, IMPORT_NO_ROOM);
    }
    return SEKALI_OK;
}

static unsigned space_for(const struct store *store, struct import *import, unsigned old)
{
    char name[OLD_NAME_SIZE];
    if (import->spaces[old])
        return import->spaces[old] - 1;
    snprintf(name, sizeof name, "%.*s", OLD_NAME_SIZE - 1, import->control->space_names[old].text);
    unsigned space = SPACE_INTERNAL;
    if (old != SPACE_INTERNAL)
        space =
            namespace_claim_hashed(store, name, strlen(name), import->control->space_hashes[old]);
    import->spaces[old] = space + 1;
    return space;
}

static bool add_piece(struct import *import, size_t *count, const char *data, size_t size)
{
    if (*count == import->piece_room) {
        sekali_buffer *pieces = reallocarray(import->pieces, 2 * *count + 16, sizeof *pieces);
        if (!pieces)
            return false;
        import->pieces = pieces;
        import->piece_room = 2 * *count + 16;
    }
    import->pieces[(*count)++] = (sekali_buffer){data, size};
    return true;
}

/* Reads the first entry from `import->sequence` on, whose number that becomes. `*count` stays 0 if
 * it has no whole head. Returns LMDB's status, or an errno. */
static int read_entry(struct import *import, struct old_head *head, size_t *count)
{
    uint64_t wanted[] = {htobe64(OLD_LOG_REGION | import->sequence), 0};
    MDB_val key = {sizeof wanted, wanted};
    MDB_val data;
    int status = mdb_cursor_get(import->cursor, &key, &data, MDB_SET_RANGE);
    if (status != MDB_SUCCESS)
        return status;
    uint64_t major = read_u64(key.mv_data);
    uint64_t sequence = be64toh(major) - OLD_LOG_REGION;
    if (sequence < import->sequence || sequence >= FIRST_VERSION)
        return MDB_CORRUPTED;
    import->sequence = sequence;
    if (data.mv_size < sizeof *head || !is_whole(memcpy(head, data.mv_data, sizeof *head)))
        return MDB_SUCCESS;
    uint64_t size = 0;
    for (size_t skipped = sizeof *head;; skipped = 0) {
        size += data.mv_size - skipped;
        if (size > head->size)
            return MDB_SUCCESS;
        if (!add_piece(import, count, (const char *)data.mv_data + skipped, data.mv_size - skipped))
            return ENOMEM;
        if (size == head->size ||
            mdb_cursor_get(import->cursor, &key, &data, MDB_NEXT) != MDB_SUCCESS ||
            read_u64(key.mv_data) != major || data.mv_size == 0)
            return MDB_SUCCESS;
    }
}

static sekali_result store_entry(struct store *store, struct import *import,
                                 const struct old_head *old, size_t count)
{
    struct new_entry new_entry = new_entry_of(&old->id, import->pieces, count);
    struct head *head = &new_entry.head;
    if (head->size != old->size || head->value_sum != old->value_sum)
        return SEKALI_OK;
    head->compute_seconds = old->compute_seconds;
    head->created_ms = old->created_ms;
    head->space = space_for(store, import, old->space);
    head->encoding = old->tag;
    head->uptime_ms = old->uptime_ms;
    head->stale_seconds = old->stale_seconds;
    head->ttl_ms = old->ttl_ms;
    head->is_computed = old->is_computed;
    head->was_hit = old->was_hit;
    head->version = import->sequence;
    new_entry.is_imported = true;
    if (head->space == SPACE_POOLED)
        new_entry_set_namespace_tag(&new_entry, TAG_OF_UNKNOWN_NAMESPACE);
    new_entry.patience_ns = NS_PER_SECOND;
    if (head_age_ms(head, CLOCK_REALTIME) >= head_lifetime_ms(head))
        return SEKALI_OK;
    guard_current->anywhere = false;
    sekali_result result = entry_write(store, &new_entry);
    return result == SEKALI_SUPERSEDED || result == SEKALI_TOO_LARGE ? SEKALI_OK : result;
}

static sekali_result import_some(struct store *store, struct import *import)
{
    for (int i = 0; i < ENTRIES_A_STEP; i++, import->sequence++) {
        struct old_head head;
        size_t count = 0;
        guard_current->anywhere = true;
        int status = read_entry(import, &head, &count);
        if (status == MDB_NOTFOUND)
            return finish(store, import);
        if (status != MDB_SUCCESS)
            return status < 0 ? end_import(store, IMPORT_UNREADABLE) : result_of_errno(status);
        sekali_result result = count > 0 ? store_entry(store, import, &head, count) : SEKALI_OK;
        if (result != SEKALI_OK)
            return result == SEKALI_NO_ROOM ? end_import(store, IMPORT_NO_ROOM) : result;
    }
    import->has_more = true;
    return SEKALI_OK;
}

sekali_result import_step(struct store *store, void *argument, unsigned stripe)
{
    (void)stripe;
    struct import *import = argument;
    import->has_more = false;
    if (store->control->identity.import != IMPORT_PENDING)
        return SEKALI_OK;
    if (import->is_in_lmdb)
        return end_import(store, IMPORT_UNREADABLE);
    guard_defer_cancellation();
    guard_current->anywhere = import->is_in_lmdb = true;
    sekali_result result = import->control_fd < 0 ? begin(store, import) : SEKALI_OK;
    if (result == SEKALI_OK && import->cursor)
        result = import_some(store, import);
    guard_current->anywhere = import->is_in_lmdb = false;
    return result;
}

sekali_result import_refusal(const struct store *store, char why[SEKALI_TEXT_SIZE])
{
    uint64_t state = store->control->identity.import;
    if ((state != IMPORT_NO_ROOM && state != IMPORT_UNREADABLE) || !format1_size(store->location))
        return SEKALI_OK;
    snprintf(why, SEKALI_TEXT_SIZE,
             "its format 1 entries were not imported, since %s; remove sekali-1.* to free their "
             "memory",
             state == IMPORT_NO_ROOM ? "the filesystem has no room for a second copy"
                                     : "they cannot be read");
    return state == IMPORT_NO_ROOM ? SEKALI_NO_ROOM : SEKALI_DAMAGED;
}
