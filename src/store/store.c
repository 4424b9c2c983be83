/* Attaching takes no lock, so an opener that is stopped or killed holds up nobody: whoever finds
 * the control file unfinished repeats the same steps, and the first to set each field wins. */
#include "store/store.h"

#include "store/files.h"
#include "system/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ATTACH_ATTEMPTS = 8 };

static bool is_sealed(uint64_t sealed, uint64_t least, uint64_t most)
{
    uint64_t number = unseal(sealed);
    return seal(number) == sealed && number >= least && number <= most;
}

static bool is_sealed_size(uint64_t sealed)
{
    return is_sealed(sealed, SEKALI_SMALLEST_STORE, SEKALI_LARGEST_STORE);
}

static void set_if_zero(_Atomic uint64_t *field, uint64_t value)
{
    uint64_t zero = 0;
    atomic_compare_exchange_strong(field, &zero, value);
}

static sekali_result set_identity(struct store *store)
{
    struct identity *identity = &store->control->identity;
    struct guard guard;
    volatile sekali_result result = SEKALI_DAMAGED;
    uint64_t max_size = location_size_limit(store->location);
    guard_enter(&guard, store->maps);
    if (sigsetjmp(guard.landing, 0) == 0) {
        set_if_zero(&identity->max_size, seal(max_size));
        set_if_zero(&identity->map_size, identity->max_size);
        set_if_zero(&identity->buckets, seal(FIRST_BUCKETS));
        set_if_zero(&identity->generation, host_random());
        set_if_zero(&identity->magic, CONTROL_MAGIC);
        result = STORE_MOVED;
    }
    guard_leave(&guard);
    return result;
}

static sekali_result map_file(struct mapping *mapping, int fd, size_t size, int access, char *why)
{
    void *start = mmap(NULL, size, access, MAP_SHARED, fd, 0);
    if (start == MAP_FAILED)
        return location_failure("map the store", why);
    *mapping = (struct mapping){start, size};
    return SEKALI_OK;
}

static sekali_result map_control(struct store *store, int fd, size_t size, char *why)
{
    sekali_result result =
        map_file(&store->maps[MAP_CONTROL], fd, size, PROT_READ | PROT_WRITE, why);
    store->control = (struct control *)store->maps[MAP_CONTROL].start;
    return result;
}

static sekali_result no_store(char *why)
{
    snprintf(why, SEKALI_TEXT_SIZE, "it does not exist");
    return SEKALI_NO_STORE;
}

static sekali_result create(struct store *store, int fd, char *why)
{
    if (!store->location->may_create)
        return no_store(why);
    errno = files_reserve(fd, 0, CONTROL_FIRST_SIZE);
    if (errno != 0)
        return location_failure("make the store", why);
    sekali_result result = map_control(store, fd, CONTROL_FIRST_SIZE, why);
    return result == SEKALI_OK ? set_identity(store) : result;
}

static sekali_result examine(int fd, struct stat *status, char *why)
{
    if (fstat(fd, status) != 0)
        return location_failure("examine the store's files", why);
    if (S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
        !(status->st_mode & (S_IWGRP | S_IWOTH)))
        return SEKALI_OK;
    snprintf(why, SEKALI_TEXT_SIZE, "its files are not private to this user");
    return SEKALI_UNTRUSTED;
}

static sekali_result map_data(struct store *store, char *why)
{
    char path[PATH_MAX];
    struct stat status;
    uint64_t map_size = unseal(store->sealed_map_size);
    int fd = open(files_data_path(store->location, store->data_id, path),
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? SEKALI_DAMAGED : location_failure("open the data file", why);
    sekali_result result = examine(fd, &status, why);
    if (result == SEKALI_OK) {
        store->data_file = file_id_of(&status);
        result = (uint64_t)status.st_size < map_size
                     ? SEKALI_DAMAGED
                     : map_file(&store->maps[MAP_DATA], fd, map_size, PROT_READ, why);
    }
    close(fd);
    return result;
}

static bool read_identity(int fd, struct identity *identity)
{
    return pread(fd, identity, sizeof *identity, 0) == (ssize_t)sizeof *identity;
}

static bool is_whole(const struct identity *identity, const struct stat *control)
{
    return identity->magic == CONTROL_MAGIC && identity->generation != GENERATION_RETIRED &&
           is_sealed_size(identity->map_size) && is_sealed_size(identity->max_size) &&
           (uint64_t)control->st_size >= CONTROL_FIRST_SIZE &&
           is_sealed(identity->buckets, FIRST_BUCKETS,
                     (control->st_size - sizeof(struct control)) / sizeof(struct bucket));
}

/* Under a limit, the addresses that the store takes are missing for the application's memory. */
static sekali_result map_within_limit(struct store *store, int fd, char *why)
{
    char size[SEKALI_UNIT_TEXT_SIZE];
    uint64_t control_bytes = sizeof(struct control) + store->most_buckets * sizeof(struct bucket);
    uint64_t map_size = unseal(store->sealed_map_size);
    /* LMDB maps the data a second time. */
    if (control_bytes + 2 * map_size <= host_address_limit() / 2)
        return map_control(store, fd, control_bytes, why);
    snprintf(why, SEKALI_TEXT_SIZE,
             "a store of %s would take over half of this process's address space (ulimit -v)",
             sekali_format_size(map_size, size));
    return SEKALI_NO_MEMORY;
}

static sekali_result map_files(struct store *store, int fd, char *why)
{
    struct identity identity = {0};
    struct stat status;
    read_identity(fd, &identity);
    sekali_result result = examine(fd, &status, why);
    if (result != SEKALI_OK)
        return result;
    store->control_file = file_id_of(&status);
    if (identity.magic == 0)
        return create(store, fd, why);

    store->generation = identity.generation;
    store->data_id = identity.data_id;
    store->sealed_map_size = identity.map_size;
    store->most_buckets = unseal(identity.map_size) / INDEX_SHARE_DIVISOR / sizeof(struct bucket);
    result = is_whole(&identity, &status) ? map_within_limit(store, fd, why) : SEKALI_DAMAGED;
    if (result == SEKALI_OK && store->data_id)
        result = map_data(store, why);

    /* What looks like damage may be a change that was read halfway. */
    struct identity now;
    if (result == SEKALI_DAMAGED && read_identity(fd, &now) &&
        (now.magic != identity.magic || now.generation != identity.generation ||
         now.data_id != identity.data_id || now.map_size != identity.map_size ||
         now.max_size != identity.max_size || now.buckets != identity.buckets))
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
    store->boot_id = store->on_disk ? host_boot_id() : 0;
    if (store->on_disk && !store->boot_id)
        return location_failure("read the kernel's boot_id, which a store on a disk needs", why);
    int fd = open(files_control_path(location, path),
                  O_RDWR | O_NOFOLLOW | O_CLOEXEC | (location->may_create ? O_CREAT : 0),
                  S_IRUSR | S_IWUSR);
    if (fd < 0)
        return errno == ENOENT ? no_store(why) : location_failure("open the control file", why);
    result = map_files(store, fd, why);
    close(fd);

    long page_size = sysconf(_SC_PAGESIZE);
    store->page_size = page_size < LARGEST_PAGE_BYTES ? (uint32_t)page_size : LARGEST_PAGE_BYTES;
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
            store_retire(store);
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

bool store_is_in_place(const struct store *store)
{
    char path[PATH_MAX];
    return is_in_place(files_control_path(store->location, path), store->control_file,
                       CONTROL_FIRST_SIZE) &&
           (!store->data_id || is_in_place(files_data_path(store->location, store->data_id, path),
                                           store->data_file, store->maps[MAP_DATA].size));
}

void store_retire(const struct store *store)
{
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    files_retire(store->location, store->control_file);
    pthread_setcancelstate(cancel_state, NULL);
}

uint64_t store_max_size(const struct store *store)
{
    uint64_t sealed = store->control->identity.max_size;
    return is_sealed_size(sealed) ? unseal(sealed) : SEKALI_SMALLEST_STORE;
}

static uint64_t resident_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? file_resident_bytes(&status) : 0;
}

uint64_t store_size(const struct store *store)
{
    char path[PATH_MAX];
    uint64_t size = resident_bytes(store->location->path);
    size += resident_bytes(files_control_path(store->location, path));
    const struct ledger *ledger = &store->control->ledger;
    const uint64_t data_ids[] = {store->data_id, ledger->discarded_id, ledger->copy_id};
    for (size_t i = 0; i < sizeof data_ids / sizeof *data_ids; i++)
        size +=
            data_ids[i] ? resident_bytes(files_data_path(store->location, data_ids[i], path)) : 0;
    return size;
}

void store_sync_identity(const struct store *store)
{
    if (store->on_disk)
        msync(store->control, sizeof(struct identity), MS_SYNC);
}

int store_open_control(const struct store *store)
{
    char path[PATH_MAX];
    struct stat status;
    guard_defer_cancellation();
    int fd = open(files_control_path(store->location, path), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, &status) == 0 && file_is(&status, store->control_file)))
        return fd;
    close(fd);
    errno = ESTALE;
    return -1;
}
