#include "store/files.h"

#include "store/control.h"
#include "system/host.h"
#include "system/huge_pages.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUOTED(number) #number
#define NAME_PREFIX_FOR(version) "sekali-" QUOTED(version) "."
#define NAME_PREFIX NAME_PREFIX_FOR(FORMAT_VERSION)

enum { NAME_SIZE = PATH_MAX - LOCATION_PATH_SIZE - 1 };

char *files_control_path(const struct location *location, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" NAME_PREFIX "control", location->path);
    return path;
}

/* An empty file that a replaced store leaves behind. */
static char *replaced_path(const struct location *location, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/" NAME_PREFIX "replaced", location->path);
    return path;
}

static char *spell(const struct file_name *name, char text[NAME_SIZE])
{
    if (name->kind == FILE_VALUE)
        snprintf(text, NAME_SIZE,
                 NAME_PREFIX "%016" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".value",
                 name->generation, name->number, name->locator, name->size);
    else
        snprintf(text, NAME_SIZE, NAME_PREFIX "%016" PRIx64 ".%" PRIx64 ".%s", name->generation,
                 name->number, name->kind == FILE_LOG ? "mdb" : "table");
    return text;
}

char *files_path(const struct location *location, const struct file_name *name, char path[PATH_MAX])
{
    char *end = stpcpy(path, location->path);
    *end = '/';
    spell(name, end + 1);
    return path;
}

/* A name counts only if it is spelled back the same, so a look-alike is safe. */
static bool parse(const char *text, struct file_name *name)
{
    char spelled[NAME_SIZE];
    *name = (struct file_name){0};
    if (strncmp(text, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return false;
    uint64_t *numbers[] = {&name->generation, &name->number, &name->locator, &name->size};
    const char *rest = strchr(text, '.');
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers && *rest == '.'; i++) {
        char *end;
        *numbers[i] = strtoull(rest + 1, &end, 16);
        rest = end;
    }
    for (name->kind = FILE_LOG; name->kind <= FILE_VALUE; name->kind++) {
        if (!strcmp(text, spell(name, spelled)))
            return true;
    }
    return false;
}

bool files_list(const struct location *location,
                void (*visit)(void *context, const struct file_name *name), void *context)
{
    struct file_name name;
    DIR *directory = opendir(location->path);
    if (!directory)
        return false;
    for (const struct dirent *file; (file = readdir(directory));) {
        if (parse(file->d_name, &name))
            visit(context, &name);
    }
    closedir(directory);
    return true;
}

static void note_file(void *found, const struct file_name *name)
{
    (void)name;
    *(bool *)found = true;
}

bool files_have_logs(const struct location *location)
{
    bool found = false;
    files_list(location, note_file, &found);
    return found;
}

bool files_have_history(const struct location *location)
{
    char path[PATH_MAX];
    return access(replaced_path(location, path), F_OK) == 0 || files_have_logs(location);
}

bool file_is_private(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

int files_open(const char *path, struct file_id id)
{
    struct stat status;
    int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || (fstat(fd, &status) == 0 && file_is(&status, id)))
        return fd;
    close(fd);
    errno = ESTALE;
    return -1;
}

uint64_t files_resident_bytes(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
}

int files_reserve(int fd, uint64_t offset, uint64_t size)
{
    if (!host_allows_file_size(offset + size))
        return errno;
    return TEMP_FAILURE_RETRY(fallocate(fd, 0, (off_t)offset, (off_t)size)) == 0 ? 0 : errno;
}

sekali_result files_reserve_at(const char *path, struct file_id id, uint64_t offset, uint64_t size)
{
    int fd = files_open(path, id);
    int error = fd < 0 ? errno : files_reserve(fd, offset, size);
    if (fd >= 0)
        close(fd);
    errno = error;
    return error ? result_of_errno(error) : SEKALI_OK;
}

void files_make_huge(const char *path, struct file_id id, uint64_t offset)
{
    int fd = files_open(path, id);
    if (fd >= 0) {
        huge_page_reserve(fd, (off_t)offset);
        close(fd);
    }
}

void files_punch(int fd, uint64_t offset, uint64_t size)
{
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

/* A file with a second link is somebody's backup. */
static void punch_from(int fd, off_t first_byte)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_nlink == 1 && status.st_size > first_byte)
        files_punch(fd, first_byte, status.st_size - first_byte);
}

void files_empty_and_remove(const char *path)
{
    int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        punch_from(fd, 0);
        close(fd);
    }
    unlink(path);
}

void files_sync_directory(const struct location *location)
{
    int fd = open(location->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

bool files_session_is_alive(int control_fd, uint32_t session)
{
    struct flock lock = host_byte_lock(session);
    return session != 0 && (fcntl(control_fd, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK);
}

struct retirement {
    const struct location *location;
    bool has_writer; /* LMDB would overwrite its memory if its pages turned to zeroes */
};

static void remove_retired(void *context, const struct file_name *name)
{
    const struct retirement *retirement = context;
    char path[PATH_MAX];
    files_path(retirement->location, name, path);
    if (name->kind == FILE_LOG && !retirement->has_writer)
        files_empty_and_remove(path);
    else
        unlink(path);
}

/* Without its first bytes, the control file may not be the one that the writers have. */
static bool may_have_writer(int control_fd)
{
    uint64_t magic = 0;
    uint32_t gate_word = 0;
    (void)!pread(control_fd, &magic, sizeof magic, 0);
    (void)!pread(control_fd, &gate_word, sizeof gate_word, offsetof(struct control, gate.word));
    return magic != CONTROL_MAGIC || files_session_is_alive(control_fd, gate_word >> 1);
}

static void remove_all(const struct location *location, int control_fd)
{
    const uint64_t retired = GENERATION_RETIRED;
    char path[PATH_MAX];
    if (host_allows_file_size(sizeof(struct identity)))
        (void)!pwrite(control_fd, &retired, sizeof retired, offsetof(struct identity, generation));
    mknod(replaced_path(location, path), S_IFREG | S_IRUSR, 0);
    struct retirement retirement = {location, may_have_writer(control_fd)};
    files_list(location, remove_retired, &retirement);
    punch_from(control_fd, sizeof(struct control));
    unlink(files_control_path(location, path));
}

void files_retire(const struct location *location, struct file_id control_file)
{
    char path[PATH_MAX];
    struct stat status;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int fd = files_open(files_control_path(location, path), control_file);
    /* Of those who notice the damage, only the holder of this lock may remove anything; the
     * others could otherwise remove the store's healthy successor. */
    struct flock lock = host_byte_lock(0);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0) {
        if (lstat(path, &status) == 0 && file_is(&status, control_file))
            remove_all(location, fd);
        /* Closing would not release it while a mapping or a forked child shares the descriptor. */
        lock.l_type = F_UNLCK;
        fcntl(fd, F_OFD_SETLK, &lock);
    }
    if (fd >= 0)
        close(fd);
    pthread_setcancelstate(cancel_state, NULL);
}
