#include "support/site.h"

#include "store/control.h"
#include "support/dice.h"
#include "support/lmdb_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, LONGEST_DAMAGE = 2 * PAGE_BYTES };

bool site_make(struct site *site, const char *parent)
{
    *site = (struct site){0};
    snprintf(site->root, sizeof site->root, "%s/sekali-faults-XXXXXX", parent);
    if (!mkdtemp(site->root))
        return false;
    snprintf(site->store, sizeof site->store, "%s/store", site->root);
    return true;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status;
    (void)type;
    (void)place;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

void site_remove(struct site *site)
{
    if (site->is_mounted)
        umount2(site->root, MNT_DETACH);
    chmod(site->store, S_IRWXU);
    remove_tree(site->root);
}

void site_remove_store(const struct site *site)
{
    remove_tree(site->store);
}

bool site_hide_mounts(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0;
}

bool site_mount(struct site *site, uint64_t bytes)
{
    char options[64];
    snprintf(options, sizeof options, "size=%" PRIu64 ",mode=700", bytes);
    site->is_mounted = site_hide_mounts() && mount("tmpfs", site->root, "tmpfs", 0, options) == 0;
    return site->is_mounted;
}

static char *ballast_path(const struct site *site, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/ballast", site->root);
    return path;
}

bool site_fill(const struct site *site)
{
    static const char zeroes[16 * PAGE_BYTES];
    char path[PATH_MAX];
    if (!site->is_mounted)
        return false;
    int fd = open(ballast_path(site, path), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRWXU);
    while (write(fd, zeroes, sizeof zeroes) > 0)
        continue;
    bool is_full = errno == ENOSPC;
    close(fd);
    return is_full;
}

void site_drain(const struct site *site)
{
    char path[PATH_MAX];
    unlink(ballast_path(site, path));
}

uint64_t site_du(const struct site *site)
{
    char pattern[PATH_MAX];
    glob_t files;
    uint64_t bytes = 0;
    snprintf(pattern, sizeof pattern, "%s/*", site->store);
    if (glob(pattern, 0, NULL, &files) != 0)
        return 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;
        bytes += stat(files.gl_pathv[i], &status) == 0 ? (uint64_t)status.st_blocks * 512 : 0;
    }
    globfree(&files);
    return bytes;
}

static char *control_path(const struct site *site, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/sekali-%d.control", site->store, FORMAT_VERSION);
    return path;
}

void site_peek(const struct site *site, size_t offset, void *data, size_t size)
{
    char path[PATH_MAX];
    int fd = open(control_path(site, path), O_RDONLY | O_CLOEXEC);
    memset(data, 0, size);
    if (fd >= 0) {
        (void)!pread(fd, data, size, (off_t)offset);
        close(fd);
    }
}

bool site_path(const struct site *site, enum store_file file, char path[PATH_MAX])
{
    struct identity identity;
    glob_t values;
    if (file == CONTROL_FILE)
        return access(control_path(site, path), F_OK) == 0;
    if (file == VALUE_FILE) {
        snprintf(path, PATH_MAX, "%s/*.value", site->store);
        if (glob(path, 0, NULL, &values) != 0)
            return false;
        snprintf(path, PATH_MAX, "%s", values.gl_pathv[0]);
        globfree(&values);
        return true;
    }
    site_peek(site, 0, &identity, sizeof identity);
    snprintf(path, PATH_MAX, "%s/sekali-%d.%016" PRIx64 ".%" PRIx64 ".%s", site->store,
             FORMAT_VERSION, (uint64_t)identity.generation,
             (without_check(identity.chain) >> 8) - 1, file == LOG_FILE ? "mdb" : "table");
    return access(path, F_OK) == 0;
}

int site_open(const struct site *site, enum store_file file)
{
    char path[PATH_MAX];
    if (!site_path(site, file, path) || (file == VALUE_FILE && chmod(path, S_IRUSR | S_IWUSR) != 0))
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

static bool copy_file(const char *path, const char *directory)
{
    char copy[PATH_MAX];
    struct stat status;
    snprintf(copy, sizeof copy, "%s%s", directory, strrchr(path, '/'));
    int from = open(path, O_RDONLY | O_CLOEXEC);
    int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool done = fstat(from, &status) == 0 && ftruncate(to, status.st_size) == 0;
    for (off_t at = 0; done && (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t size = lseek(from, at, SEEK_HOLE) - at;
        done = lseek(to, at, SEEK_SET) == at && sendfile(to, from, &at, (size_t)size) == size;
    }
    done = done && futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
    close(from);
    close(to);
    return done;
}

bool site_copy_store(const struct site *from, const struct site *to)
{
    char pattern[PATH_MAX];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*", from->store);
    if (mkdir(to->store, S_IRWXU) != 0 || glob(pattern, 0, NULL, &files) != 0)
        return false;
    bool done = true;
    for (size_t i = 0; i < files.gl_pathc; i++)
        done = done && copy_file(files.gl_pathv[i], to->store);
    globfree(&files);
    return done;
}

/* Most shots go to the few bytes that steer everything else. */
static uint64_t aim_at_control(uint64_t size, uint64_t *dice)
{
    switch (dice_below(dice, 8)) {
    case 0:
        return dice_below(dice, offsetof(struct control, cutoffs));
    case 1:
        return offsetof(struct control, ledger) + dice_below(dice, sizeof(struct ledger));
    case 2:
        return dice_below(dice, offsetof(struct control, space_hashes));
    case 3:
    case 4:
    case 5:
        return sizeof(struct control) + dice_below(dice, INDEX_STEP_BYTES);
    default:
        return dice_below(dice, size < CONTROL_FIXED_BYTES ? size : CONTROL_FIXED_BYTES);
    }
}

static uint64_t aim_at_data(int fd, uint64_t resident, uint64_t *dice)
{
    enum { PAGE_HEAD_BYTES = 48 };
    if (dice_below(dice, 16) == 0)
        return dice_below(dice, 2) * PAGE_BYTES + dice_below(dice, META_BYTES);
    off_t page =
        lseek(fd, (off_t)(dice_below(dice, resident) / PAGE_BYTES * PAGE_BYTES), SEEK_DATA);
    return (page > 0 ? (uint64_t)page : 0) +
           dice_below(dice, dice_below(dice, 2) ? PAGE_HEAD_BYTES : PAGE_BYTES);
}

static bool overwrite(int fd, uint64_t offset, uint64_t file_size, uint64_t *dice)
{
    static const size_t longest[] = {1, 8, 64, LONGEST_DAMAGE};
    unsigned char bytes[LONGEST_DAMAGE] = {0};
    uint64_t manner = dice_below(dice, 4);
    size_t size = manner == 0 ? 1 : 1 + dice_below(dice, longest[dice_below(dice, 4)]);
    size = offset + size > file_size ? file_size - offset : size;
    if (manner == 0 && pread(fd, bytes, 1, (off_t)offset) == 1)
        bytes[0] ^= 1 << dice_below(dice, 8);
    for (size_t i = 0; manner > 1 && i < size; i++)
        bytes[i] = (unsigned char)dice_roll(dice);
    return pwrite(fd, bytes, size, (off_t)offset) > 0;
}

bool site_damage(const struct site *site, enum store_file file, uint64_t *dice)
{
    struct stat status;
    int fd = site_open(site, file);
    if (fd < 0)
        return false;
    bool done = fstat(fd, &status) == 0 && status.st_size > 0 && status.st_blocks > 0;
    if (done) {
        uint64_t size = (uint64_t)status.st_size;
        uint64_t resident = (uint64_t)status.st_blocks * 512;
        uint64_t offset = file == CONTROL_FILE ? aim_at_control(size, dice)
                          : file == LOG_FILE   ? aim_at_data(fd, resident, dice)
                                               : dice_below(dice, resident);
        done = offset < size && overwrite(fd, offset, size, dice);
    }
    close(fd);
    return done;
}

static uint64_t number_at(int fd, uint64_t offset, size_t size)
{
    uint64_t number = 0;
    (void)!pread(fd, &number, size, (off_t)offset);
    return number;
}

/* Reads one of a page's offsets, and gives it from the page's start. */
static uint64_t offset_at(int fd, uint64_t position)
{
    return PAGE_BASE + number_at(fd, position, 2);
}

static uint64_t root_offset(int fd, uint64_t field)
{
    bool is_second = number_at(fd, PAGE_BYTES + META_TXN_AT, 8) > number_at(fd, META_TXN_AT, 8);
    uint64_t page = number_at(fd, (is_second ? PAGE_BYTES : 0) + field, 8);
    return page < UINT32_MAX ? page * PAGE_BYTES : 0;
}

uint64_t site_root_offset(int log_fd)
{
    return root_offset(log_fd, META_ROOT_AT);
}

bool site_list_as_free(const struct site *site, uint64_t page)
{
    enum { RECORD_AT = 16 }; /* after the node's header and key */
    int fd = site_open(site, LOG_FILE);
    uint64_t root = root_offset(fd, META_FREE_ROOT_AT);
    uint64_t lower = root ? offset_at(fd, root + PAGE_LOWER_AT) : 0;
    bool done = false;
    for (uint64_t pointer = PAGE_POINTERS_AT; pointer < lower; pointer += 2) {
        uint64_t record = root + offset_at(fd, root + pointer) + RECORD_AT;
        uint64_t count = number_at(fd, record, 8);
        done |= count > 0 && pwrite(fd, &page, 8, (off_t)(record + 8 * count)) == 8;
    }
    close(fd);
    return done;
}

bool site_damage_tree(const struct site *site, uint64_t *dice)
{
    int fd = site_open(site, LOG_FILE);
    uint64_t page = root_offset(fd, dice_below(dice, 2) ? META_ROOT_AT : META_FREE_ROOT_AT);
    uint64_t lower = offset_at(fd, page + PAGE_LOWER_AT);
    if (number_at(fd, page + PAGE_FLAGS_AT, 2) & BRANCH_FLAG && dice_below(dice, 3) == 0) {
        uint64_t node = offset_at(fd, page + (dice_below(dice, 2) ? PAGE_POINTERS_AT : lower - 2));
        page = number_at(fd, page + node, 4) * PAGE_BYTES;
        lower = offset_at(fd, page + PAGE_LOWER_AT);
    }
    /* Only the two ends of a page are in use. */
    uint64_t upper = offset_at(fd, page + PAGE_UPPER_AT);
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    bool done = page > 0 && page < size && lower > 0 && lower <= upper && upper < PAGE_BYTES;
    if (done) {
        uint64_t shot = dice_below(dice, lower + PAGE_BYTES - upper);
        done = overwrite(fd, page + (shot < lower ? shot : shot - lower + upper), size, dice);
    }
    if (fd >= 0)
        close(fd);
    return done;
}
