/* Attaching takes no lock, so an opener that is stopped or killed holds up nobody: whoever finds
 * the control file unfinished repeats the same steps, and the first to set each field wins. */
#include "store/store.h"

#include "system/checksum.h"
#include "system/host.h"
#include "system/huge_pages.h"
#include "system/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ATTACH_ATTEMPTS = 32,
    LARGEST_PAGE_BYTES = 32768, /* of LMDB */
    FEWEST_PAGES = 256,
    /* A block is this much smaller than a page, so that it takes one page in any LMDB. */
    PAGE_SPARE_BYTES = 32,
};

static uint32_t page_size(void)
{
    return (uint32_t)min_u64((uint64_t)sysconf(_SC_PAGESIZE), LARGEST_PAGE_BYTES);
}

uint64_t store_least_size(void)
{
    return max_u64(SEKALI_SMALLEST_STORE, FEWEST_PAGES * (uint64_t)page_size());
}

static void set_if_zero(_Atomic uint64_t *field, uint64_t value)
{
    uint64_t zero = 0;
    atomic_compare_exchange_strong(field, &zero, value);
}

static void set_identity(struct control *control, uint64_t max_size, bool imports)
{
    struct identity *identity = &control->identity;
    for (unsigned space = 0; space < SPACES; space++)
        set_if_zero(&control->cutoffs[space], with_check(0));
    set_if_zero(&control->last_version, with_check(FIRST_VERSION));
    set_if_zero(&identity->limit, with_check(2 * max_size));
    set_if_zero(&identity->chain, chain_of(0, 0));
    set_if_zero(&identity->index_shape, with_check(1));
    set_if_zero(&identity->position_base, with_check(0));
    set_if_zero(&identity->tag_cells, with_check(0));
    set_if_zero(&identity->all_tags_cutoff, with_check(0));
    set_if_zero(&identity->import, imports ? IMPORT_PENDING : IMPORT_OVER);
    set_if_zero(&identity->generation, host_random());
    set_if_zero(&identity->magic, CONTROL_MAGIC);
}

/* Sets up a new store, or raises the limit of one that is there. */
static sekali_result apply_size(struct store *store, uint64_t max_size, bool imports)
{
    struct guard guard;
    volatile sekali_result result = SEKALI_DAMAGED;
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.recovery, 0) == 0) {
        if (store->limit_word)
            atomic_compare_exchange_strong(&store->control->identity.limit, &store->limit_word,
                                           with_check(2 * max_size));
        else
            set_identity(store->control, max_size, imports);
        result = STORE_MOVED;
    }
    guard_leave(&guard);
    return result;
}

/* Aligning takes three more system calls, which would show in a `sekali run` hit. */
static sekali_result map_file(struct mapping *mapping, int fd, const struct stat *status,
                              size_t size, int access, char *why)
{
    bool is_large = status && status->st_blocks * S_BLKSIZE > HUGE_FROM_BYTES;
    void *start = is_large ? huge_pages_map(size, access, MAP_SHARED, fd, 0)
                           : mmap(NULL, size, access, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return location_failure("map the store", why);
    *mapping = (struct mapping){start, size};
    return SEKALI_OK;
}

static sekali_result map_control(struct store *store, int fd, const struct stat *status,
                                 size_t size, char *why)
{
    sekali_result result = map_file(&store->maps[0], fd, status, size, PROT_READ | PROT_WRITE, why);
    store->control = (struct control *)store->maps[0].start;
    return result;
}

static sekali_result no_store(char *why)
{
    snprintf(why, SEKALI_TEXT_SIZE, "it does not exist");
    return SEKALI_NO_STORE;
}

/* The limit of an older format's store that is to be imported, or 0. Once this format has been in
 * the directory, what that store holds may be out of date. */
static uint64_t inherited_size(const struct location *location)
{
    uint64_t size = location->older_store_size(location);
    return size && !files_have_history(location) ? size : 0;
}

static sekali_result create(struct store *store, int fd, char *why)
{
    char least[SEKALI_UNIT_TEXT_SIZE];
    const struct location *location = store->location;
    uint64_t inherited = inherited_size(location);
    if (!location->may_create && !inherited)
        return no_store(why);
    if (location->max_size && location->max_size < store_least_size()) {
        snprintf(why, SEKALI_TEXT_SIZE, "with this machine's pages, the least size limit is %s",
                 sekali_format_size(store_least_size(), least));
        return SEKALI_INVALID;
    }
    uint64_t first_byte = sizeof(struct control) - (inherited ? WRITTEN_FILTER_BYTES : 0);
    if ((errno = files_reserve(fd, 0, CONTROL_FIXED_BYTES)) != 0 ||
        (errno = files_reserve(fd, first_byte, CONTROL_FIRST_SIZE - first_byte)) != 0)
        return location_failure("make the store", why);
    uint64_t size = inherited ? inherited : location_size_limit(location);
    sekali_result result = map_control(store, fd, NULL, CONTROL_FIRST_SIZE, why);
    if (result == SEKALI_OK)
        result = apply_size(store, max_u64(size, store_least_size()), inherited);
    return result;
}

static sekali_result examine(const struct store *store, int fd, struct stat *status, char *why)
{
    if (fstat(fd, status) != 0)
        return location_failure("examine the store's files", why);
    if (file_is_private(status))
        return SEKALI_OK;
    return location_distrust(store->location->path, "its files are not private to this user", false,
                             why);
}

char *store_log_path(const struct store *store, uint64_t serial, enum file_kind kind,
                     char path[PATH_MAX])
{
    struct file_name name = {.kind = kind, .generation = store->generation, .number = serial};
    return files_path(store->location, &name, path);
}

uint64_t store_header_check(const struct table_header *header)
{
    return XXH3_64bits(&header->first_block, sizeof *header - sizeof header->check);
}

static bool read_header(const struct store *store, int fd, struct table_header *header)
{
    return pread(fd, header, sizeof *header, 0) == (ssize_t)sizeof *header &&
           header->check == store_header_check(header) && header->page_size == store->page_size;
}

/* The table comes first, since it has the header. */
static sekali_result map_log_part(struct store *store, unsigned index, enum file_kind kind,
                                  char *why)
{
    char path[PATH_MAX];
    struct stat status;
    struct log_file *file = &store->files[index];
    bool is_table = kind == FILE_TABLE;
    /* For writing, or overlayfs would map a lower layer's copy. */
    int fd = open(store_log_path(store, file->serial, kind, path),
                  O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? SEKALI_DAMAGED : location_failure("open a log file", why);
    sekali_result result = examine(store, fd, &status, why);
    if (result == SEKALI_OK && is_table && !read_header(store, fd, &file->header))
        result = SEKALI_DAMAGED;
    uint64_t size =
        is_table ? sizeof file->header + file->header.rows * sizeof(uint64_t) : file->header.size;
    if (result == SEKALI_OK && (uint64_t)status.st_size < size)
        result = SEKALI_DAMAGED;
    if (result == SEKALI_OK) {
        *(is_table ? &file->table_id : &file->data_id) = file_id_of(&status);
        result = map_file(&store->maps[1 + 2 * index + is_table], fd, &status, size,
                          is_table ? PROT_READ | PROT_WRITE : PROT_READ, why);
    }
    close(fd);
    return result;
}

static sekali_result map_log(struct store *store, char *why)
{
    for (unsigned i = 0; i < store->file_count; i++) {
        struct log_file *file = &store->files[i];
        file->serial = store->end_serial - store->file_count + i;
        sekali_result result = map_log_part(store, i, FILE_TABLE, why);
        if (result != SEKALI_OK || (result = map_log_part(store, i, FILE_LOG, why)) != SEKALI_OK)
            return result;
        file->data = store->maps[1 + 2 * i].start;
        file->table = (_Atomic uint64_t *)(store->maps[2 + 2 * i].start + sizeof file->header);
    }
    return SEKALI_OK;
}

static bool read_identity(int fd, struct identity *identity)
{
    return pread(fd, identity, sizeof *identity, 0) == (ssize_t)sizeof *identity;
}

static bool adopt_identity(struct store *store, const struct identity *identity, uint64_t file_size)
{
    store->generation = identity->generation;
    store->limit_word = identity->limit;
    store->chain_word = identity->chain;
    store->max_size = without_check(identity->limit) / 2;
    store->end_serial = without_check(identity->chain) >> 8;
    store->file_count = without_check(identity->chain) & UINT8_MAX;
    /* After the limit was lowered, the index is larger than its share for a while. */
    store->most_buckets = max_u64(store->max_size / INDEX_SHARE_DIVISOR,
                                  minus_or_zero(file_size, sizeof(struct control))) /
                          sizeof(struct bucket);
    return identity->magic == CONTROL_MAGIC && identity->generation != GENERATION_RETIRED &&
           check_holds(identity->limit) && store->max_size >= SEKALI_SMALLEST_STORE &&
           store->max_size <= SEKALI_LARGEST_STORE && check_holds(identity->chain) &&
           store->file_count <= LOG_FILES && file_size >= CONTROL_FIRST_SIZE;
}

/* Under a limit, the addresses that the store takes are missing for the application's memory. */
static bool fits_address_space(const struct store *store, uint64_t max_size)
{
    /* LMDB maps a file a second time. */
    uint64_t maps = max_u64(store->file_count, 1) + 1;
    return maps * max_size + max_size / INDEX_SHARE_DIVISOR <= host_address_limit() / 2;
}

static sekali_result map_within_limit(struct store *store, int fd, const struct stat *status,
                                      char *why)
{
    char size[SEKALI_UNIT_TEXT_SIZE];
    if (fits_address_space(store, store->max_size))
        return map_control(store, fd, status,
                           sizeof(struct control) + store->most_buckets * sizeof(struct bucket),
                           why);
    snprintf(why, SEKALI_TEXT_SIZE,
             "a store of %s would take over half of this process's address space (ulimit -v)",
             sekali_format_size(store->max_size, size));
    return SEKALI_NO_MEMORY;
}

static bool grows(const struct store *store)
{
    const struct location *location = store->location;
    return location->may_create && location->max_size > store->max_size &&
           without_check(store->limit_word) % 2 == 0 &&
           fits_address_space(store, location->max_size);
}

static sekali_result map_files(struct store *store, int fd, char *why)
{
    struct identity identity = {0};
    struct stat status;
    read_identity(fd, &identity);
    sekali_result result = examine(store, fd, &status, why);
    if (result != SEKALI_OK)
        return result;
    store->control_file = file_id_of(&status);
    if (identity.magic == 0 && identity.generation != GENERATION_RETIRED &&
        (uint64_t)status.st_size <= CONTROL_FIRST_SIZE && !files_have_logs(store->location))
        return create(store, fd, why);

    result = adopt_identity(store, &identity, (uint64_t)status.st_size)
                 ? map_within_limit(store, fd, &status, why)
                 : SEKALI_DAMAGED;
    if (result == SEKALI_OK)
        result = grows(store) ? apply_size(store, store->location->max_size, false)
                              : map_log(store, why);

    /* What looks like damage may be a change that was read halfway. */
    struct identity now;
    if (result == SEKALI_DAMAGED && read_identity(fd, &now) &&
        memcmp(&now, &identity, offsetof(struct identity, index_shape)) != 0)
        return STORE_MOVED;
    return result;
}

static sekali_result attach_once(struct store *store, char *why)
{
    const struct location *location = store->location;
    char path[PATH_MAX];
    sekali_result result = location_prepare(location, &store->on_disk, why);
    if (result != SEKALI_OK)
        return result;
    store->page_size = page_size();
    store->block_bytes = store->page_size - PAGE_SPARE_BYTES;
    bool creates = location->may_create || inherited_size(location);
    int fd = open(files_control_path(location, path),
                  O_RDWR | O_NOFOLLOW | O_CLOEXEC | (creates ? O_CREAT : 0), S_IRUSR | S_IWUSR);
    if (fd < 0)
        return errno == ENOENT ? no_store(why) : location_failure("open the control file", why);
    result = map_files(store, fd, why);
    close(fd);
    return result;
}

sekali_result store_attach(const struct location *location, struct store **attached,
                           char why[SEKALI_TEXT_SIZE])
{
    sekali_result result = STORE_MOVED;
    bool replaced = false;
    for (int attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
        struct store *store = calloc(1, sizeof *store);
        if (!store)
            return location_failure("attach", why);
        store->location = location;
        result = attach_once(store, why);
        if (result == SEKALI_OK) {
            store->replaces_damaged = replaced;
            *attached = store;
            return result;
        }
        bool replace = result == SEKALI_DAMAGED && location->may_create;
        if (replace)
            files_retire(location, store->control_file);
        replaced |= replace;
        store_free(store);
        if (!replace && result != STORE_MOVED)
            break;
    }
    if (result != STORE_MOVED && result != SEKALI_DAMAGED)
        return result;
    snprintf(why, SEKALI_TEXT_SIZE, "it is damaged; the next program that caches replaces it");
    return SEKALI_DAMAGED;
}

void store_free(struct store *store)
{
    for (size_t i = 0; i < GUARDED_MAPPINGS; i++) {
        if (store->maps[i].start)
            munmap(store->maps[i].start, store->maps[i].size);
    }
    free(store);
}

static bool is_in_place(const char *path, struct file_id id, uint64_t least_size)
{
    struct stat status;
    /* A process that has changed its user or root cannot look, and keeps what it has. */
    if (lstat(path, &status) != 0)
        return errno == EACCES;
    return file_is(&status, id) && (uint64_t)status.st_size >= least_size;
}

bool store_control_is_in_place(const struct store *store)
{
    char path[PATH_MAX];
    return is_in_place(files_control_path(store->location, path), store->control_file,
                       CONTROL_FIRST_SIZE);
}

bool store_is_in_place(const struct store *store)
{
    char path[PATH_MAX];
    for (unsigned i = 0; i < store->file_count; i++) {
        const struct log_file *file = &store->files[i];
        if (!is_in_place(store_log_path(store, file->serial, FILE_LOG, path), file->data_id,
                         file->header.size) ||
            !is_in_place(store_log_path(store, file->serial, FILE_TABLE, path), file->table_id,
                         store->maps[2 + 2 * i].size))
            return false;
    }
    return store_control_is_in_place(store);
}

uint64_t store_size(const struct store *store)
{
    char path[PATH_MAX];
    uint64_t size = files_resident_bytes(store->location->path) +
                    files_resident_bytes(files_control_path(store->location, path));
    for (unsigned i = 0; i < store->file_count; i++) {
        size += files_resident_bytes(store_log_path(store, store->files[i].serial, FILE_LOG, path));
        size +=
            files_resident_bytes(store_log_path(store, store->files[i].serial, FILE_TABLE, path));
    }
    return size + store->control->ledger.value_file_bytes;
}

sekali_result store_sync(const struct store *store)
{
    if (!store->on_disk)
        return SEKALI_OK;
    guard_defer_cancellation();
    return msync(store->control, store->maps[0].size, MS_SYNC) == 0 ? SEKALI_OK
                                                                    : result_of_errno(errno);
}

int store_open_control(const struct store *store)
{
    char path[PATH_MAX];
    guard_defer_cancellation();
    return files_open(files_control_path(store->location, path), store->control_file);
}

sekali_result store_reserve_control(const struct store *store, uint64_t offset, uint64_t size)
{
    char path[PATH_MAX];
    return files_reserve_at(files_control_path(store->location, path), store->control_file, offset,
                            size);
}

void store_punch_control(const struct store *store, uint64_t offset, uint64_t size)
{
    int fd = store_open_control(store);
    if (fd >= 0) {
        files_punch(fd, offset, size);
        close(fd);
    }
}
