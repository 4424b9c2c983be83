#include "store/files.h"

#include "store/gate.h"
#include "store/session.h"
#include "system/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUOTED(number) #number
#define NAME_PREFIX_FOR(version) "sekali-" QUOTED(version) "."
#define NAME_PREFIX NAME_PREFIX_FOR(FORMAT_VERSION)
#define DATA_NAME NAME_PREFIX "%016" PRIx64 ".mdb"

char *files_control_path(const struct location *location, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" NAME_PREFIX "control", location->path);
    return path;
}

char *files_data_path(const struct location *location, uint64_t data_id, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" DATA_NAME, location->path, data_id);
    return path;
}

int files_reserve(int fd, uint64_t offset, uint64_t size)
{
    if (!host_allows_file_size(offset + size))
        return errno;
    return TEMP_FAILURE_RETRY(fallocate(fd, 0, (off_t)offset, (off_t)size)) == 0 ? 0 : errno;
}

bool files_punch(int fd, uint64_t offset, uint64_t size)
{
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) ==
           0;
}

/* An unlinked file keeps its RAM, unseen, while any idle process has it mapped. A file with a
 * second link is somebody's backup. */
static void empty_and_unlink(int fd, const char *path, off_t keep_bytes)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink == 1 && status.st_size > keep_bytes)
        files_punch(fd, keep_bytes, status.st_size - keep_bytes);
    unlink(path);
}

static bool remove_data(const struct location *location, uint64_t data_id, off_t step_bytes)
{
    char path[PATH_MAX];
    struct stat status;
    int fd = open(files_data_path(location, data_id, path), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT;
    bool large = step_bytes && fstat(fd, &status) == 0 && status.st_nlink == 1 &&
                 file_resident_bytes(&status) > (uint64_t)step_bytes;
    off_t first = large ? lseek(fd, 0, SEEK_DATA) : -1;
    bool more = first >= 0 && files_punch(fd, first, step_bytes);
    if (!more)
        empty_and_unlink(fd, path, 0);
    close(fd);
    return !more;
}

void files_remove_data(const struct location *location, uint64_t data_id)
{
    remove_data(location, data_id, 0);
}

bool files_drain_data(const struct location *location, uint64_t data_id)
{
    return remove_data(location, data_id, 4 << 20);
}

static void sweep(const struct location *location, uint64_t keep_id, bool empties)
{
    char path[PATH_MAX];
    DIR *directory = opendir(location->path);
    if (!directory)
        return;
    for (const struct dirent *file; (file = readdir(directory));) {
        if (strncmp(file->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
            continue;
        /* Removal goes by the name that this id would have, so a look-alike is safe. */
        uint64_t id = strtoull(file->d_name + strlen(NAME_PREFIX), NULL, 16);
        if (id == keep_id || !strstr(file->d_name, ".mdb"))
            continue;
        if (empties)
            files_remove_data(location, id);
        else
            unlink(files_data_path(location, id, path));
    }
    closedir(directory);
}

/* If the directory was swapped a moment ago, what it finds has a writer that it cannot see. */
void files_sweep_data(const struct store *store)
{
    if (store_is_in_place(store))
        sweep(store->location, store->data_id, false);
}

static bool has_writer(int control_fd)
{
    struct gate gate = {0};
    (void)!pread(control_fd, &gate, sizeof gate, offsetof(struct control, write_gate));
    return session_holds_lock(control_fd, gate_holder(&gate));
}

void files_retire(const struct location *location, struct file_id control_file)
{
    char path[PATH_MAX];
    int fd = open(files_control_path(location, path), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    /* Of those who notice the damage, only the holder of this lock may remove anything; the
     * others could otherwise remove the store's healthy successor. */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
    struct stat status;
    if (fstat(fd, &status) == 0 && file_is(&status, control_file) &&
        fcntl(fd, F_OFD_SETLK, &lock) == 0) {
        if (lstat(path, &status) == 0 && file_is(&status, control_file)) {
            const uint64_t retired[] = {CONTROL_MAGIC, GENERATION_RETIRED};
            if (host_allows_file_size(sizeof retired))
                (void)!pwrite(fd, retired, sizeof retired, 0);
            sweep(location, 0, !has_writer(fd));
            empty_and_unlink(fd, path, sizeof(struct control));
        }
        /* Closing would not release it while a mapping or a forked child shares the descriptor. */
        lock.l_type = F_UNLCK;
        fcntl(fd, F_OFD_SETLK, &lock);
    }
    close(fd);
}
