/* A stamp follows the content only if every later write must move the file's ctime. These are the
 * ways in which a write does not, and what is done about each:
 *
 *  - It falls in the same clock tick as the last one: the file must have been still for a while.
 *  - It began before the stamp was taken and is still running: wait for the inode's lock.
 *  - It goes through a mapped page that is already dirty: write the pages back, which makes the
 *    next write fault. Only some filesystems then move the ctime; tmpfs does not.
 *  - Its timestamp is lost in a crash, or the clock is set back: a record is valid only while the
 *    wall-clock time of the boot is what it was.
 *
 * A field's record is that time, then its files' stamps and digests, sorted by stamp. */
#include "files/memo.h"

#include "key/sha256.h"
#include "system/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define STILL_NS (2 * NS_PER_SECOND)
#define DIRTY_NS (40 * NS_PER_SECOND) /* by default, Linux has written a page back by then */
#define BOOT_TOLERANCE_NS (NS_PER_SECOND / 2) /* the two clocks are not read at one instant */

struct known_file {
    struct stat_hash stamp;
    unsigned char digest[SEKALI_DIGEST_SIZE];
};

struct known_files {
    int64_t boot_ns;
    struct known_file files[];
};

void memo_start(struct memo *memo, const struct key_services *services, const char *directory,
                const char *path)
{
    *memo = (struct memo){0};
    if (!services || !services->recall || !services->remember)
        return;
    memo->services = services;
    memo->started_ns = clock_ns(CLOCK_REALTIME);
    memo->boot_ns = memo->started_ns - clock_ns(CLOCK_BOOTTIME);

    /* No key's message begins with this, which is a padded varint. */
    static const char domain[] = "\x80\0files";
    struct sha256 hash;
    key_sha256_start(&hash);
    key_sha256_add(&hash, domain, sizeof domain);
    if (path[0] != '/')
        key_sha256_add(&hash, directory, strlen(directory) + 1);
    key_sha256_add(&hash, path, strlen(path));
    key_sha256_finish(&hash, memo->id);
}

static bool is_still(const struct memo *memo, const struct scan_entry *entry)
{
    return memo->services && is_regular(entry) && entry->changed_ns <= memo->started_ns - STILL_NS;
}

static int compare_stamps(const void *left, const void *right)
{
    const struct stat_hash *a = left, *b = right;
    if (a->low != b->low)
        return a->low < b->low ? -1 : 1;
    return (a->high > b->high) - (a->high < b->high);
}

/* Reads the record into `value`, and returns how many files it has. */
static size_t read_record(const struct memo *memo, sekali_value *value)
{
    if (!memo->services->recall(memo->services->cache, memo->id, value) ||
        value->size < sizeof(struct known_files))
        return 0;
    const struct known_files *record = value->data;
    if (record->boot_ns < memo->boot_ns - BOOT_TOLERANCE_NS ||
        record->boot_ns > memo->boot_ns + BOOT_TOLERANCE_NS)
        return 0;
    return (value->size - sizeof *record) / sizeof(struct known_file);
}

void memo_recall(struct memo *memo, struct scan *scan)
{
    sekali_value value = SEKALI_VALUE_INIT;
    size_t count = SIZE_MAX;
    for (size_t at = 0; at < entry_count(scan) && count > 0; at++) {
        struct scan_entry *entry = &entries_of(scan)[at];
        if (!is_still(memo, entry))
            continue;
        if (count == SIZE_MAX && (count = read_record(memo, &value)) == 0)
            break;
        const struct known_files *record = value.data;
        const struct known_file *known =
            bsearch(&entry->stamp, record->files, count, sizeof *known, compare_stamps);
        if (known) {
            memcpy(entry->digest, known->digest, sizeof entry->digest);
            entry->hashed = entry->settled = true;
            memo->recalled++;
        }
    }
    free(value.data);
}

/* Tools that build filesystem images give files a fixed time in whole seconds, so two images that
 * are mounted in turn can have the same stamps on different content. */
static bool may_be_in_image(const struct scan_entry *entry, const struct statfs *filesystem)
{
    return entry->changed_ns % NS_PER_SECOND == 0 &&
           (filesystem->f_type == OVERLAYFS_SUPER_MAGIC || filesystem->f_flags & ST_RDONLY);
}

static bool tracks_mapped_writes(const struct statfs *filesystem)
{
    switch ((uint32_t)filesystem->f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC: /* as its layers do; write_back() fails on tmpfs and FUSE ones */
        return true;
    default:
        return false;
    }
}

bool memo_stamp_is_enough(const char *path, const struct stat *status, uint64_t *trusted_device)
{
    struct statfs filesystem;
    if (status->st_ctim.tv_sec * NS_PER_SECOND > clock_ns(CLOCK_REALTIME) - DIRTY_NS)
        return false;
    if (status->st_dev != *trusted_device && statfs(path, &filesystem) == 0 &&
        tracks_mapped_writes(&filesystem))
        *trusted_device = status->st_dev;
    return status->st_dev == *trusted_device;
}

/* Unlike fdatasync(), asking for the extents flushes no device cache and commits no journal, so it
 * costs nothing on a clean file. It also reaches the real file under an overlay. */
static bool write_back(int descriptor)
{
    struct fiemap request = {.fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC};
    return ioctl(descriptor, FS_IOC_FIEMAP, &request) == 0;
}

void memo_start_write_back(const struct memo *memo, const struct scan *scan)
{
    for (size_t at = 0; at < entry_count(scan); at++) {
        const struct scan_entry *entry = &entries_of(scan)[at];
        if (!is_unread(entry) || !is_still(memo, entry) ||
            entry->changed_ns < memo->started_ns - DIRTY_NS)
            continue;
        int descriptor = scan_open(scan, entry);
        if (descriptor < 0)
            return;
        struct statfs filesystem;
        bool worthwhile = fstatfs(descriptor, &filesystem) == 0 &&
                          tracks_mapped_writes(&filesystem) &&
                          sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE) == 0;
        close(descriptor);
        if (!worthwhile)
            return;
    }
}

/* A write holds the inode's lock to its end, and SEEK_DATA or, on XFS, any read takes that lock. */
static bool wait_for_writers(int descriptor)
{
    char byte;
    return (lseek(descriptor, 0, SEEK_DATA) >= 0 || errno == ENXIO) &&
           pread(descriptor, &byte, 1, 0) >= 0;
}

bool memo_settle(struct memo *memo, const struct scan_entry *entry, int descriptor)
{
    struct statfs filesystem;
    if (!is_still(memo, entry) || entry->id.device == atomic_load(&memo->untrusted_device) ||
        fstatfs(descriptor, &filesystem) != 0)
        return false;
    if (!tracks_mapped_writes(&filesystem)) {
        atomic_store(&memo->untrusted_device, entry->id.device);
        return false;
    }
    return !may_be_in_image(entry, &filesystem) && wait_for_writers(descriptor) &&
           write_back(descriptor);
}

void memo_remember(const struct memo *memo, const struct scan *scan)
{
    const struct scan_entry *entries = entries_of(scan);
    size_t count = 0;
    for (size_t at = 0; at < entry_count(scan); at++)
        count += entries[at].settled;
    size_t size = sizeof(struct known_files) + count * sizeof(struct known_file);
    struct known_files *record = count > memo->recalled ? malloc(size) : NULL;
    if (!record)
        return;
    record->boot_ns = memo->boot_ns;
    struct known_file *known = record->files;
    for (size_t at = 0; at < entry_count(scan); at++) {
        if (entries[at].settled) {
            known->stamp = entries[at].stamp;
            memcpy(known++->digest, entries[at].digest, SEKALI_DIGEST_SIZE);
        }
    }
    qsort(record->files, count, sizeof *known, compare_stamps);
    memo->services->remember(memo->services->cache, memo->id, record, size);
    free(record);
}
