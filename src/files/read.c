/* Small files are shared out among the cores; large ones are taken in turn, and their chunks are.
 * Files are read, never mapped, so one that is truncated meanwhile cannot crash the caller. A
 * digest counts only if the file's stamp after reading is still the one of the scan.
 *
 * Closing any descriptor of a file drops all of the process's record locks on it, and SQLite then
 * loses commits. So a file that may be a database is read with another table of descriptors. */
#include "files/read.h"

#include "key/content.h"
#include "key/sha256.h"
#include "system/clock.h"
#include "system/parallel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10, /* stays in a core's cache between the read and the hash */
    LARGE_FILE_BYTES = 2 << 20,
    UNSTATED_MAX_BYTES = 64 << 20, /* of a file whose size lies, as in /proc: some have no end */
    OPEN_COST_BYTES = 8 << 10,     /* hashing this much takes about as long as opening a file */
    SMALLEST_PAGE_BYTES = 512,     /* the size of a database is a multiple of this */
    PROGRESS_INTERVAL_MS = 100,
    FILE_CHANGED = -1 /* beside the errno values that say why a file has no digest */
};

struct reading {
    struct scan *scan;
    struct memo *memo;
    unsigned char *buffers[PARALLEL_MAX_WORKERS];
    uint64_t unread, small_cost;
    bool is_apart; /* from the caller's thread and descriptors */
    bool is_complete;

    const struct key_services *services; /* NULL unless it wants progress */
    const char *path;
    uint64_t total_bytes;
    _Atomic uint64_t done_bytes;
    int64_t next_report_ms;
    bool reported;
};

struct open_file {
    struct reading *reading;
    int descriptor;
    uint64_t stated_size;
    atomic_int trouble;
};

static void report_progress(void *context)
{
    struct reading *reading = context;
    if (!reading->services)
        return;
    int64_t now_ms = clock_ms(CLOCK_MONOTONIC_COARSE);
    if (now_ms < reading->next_report_ms)
        return;
    uint64_t done = atomic_load(&reading->done_bytes);
    if (reading->next_report_ms != 0 && done < reading->total_bytes) {
        reading->services->hashing(reading->services->context, reading->path, done,
                                   reading->total_bytes);
        reading->reported = true;
    }
    reading->next_report_ms = now_ms + PROGRESS_INTERVAL_MS;
}

/* Hashes `size` bytes, or those up to the end. Returns how many, or -1 with the trouble set. */
static ssize_t hash_range(struct open_file *file, uint64_t offset, size_t size, unsigned worker,
                          unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct reading *reading = file->reading;
    if (!reading->buffers[worker] && !(reading->buffers[worker] = malloc(READ_BYTES))) {
        file->trouble = ENOMEM;
        return -1;
    }
    struct sha256 hash;
    key_sha256_start(&hash);
    size_t done = 0;
    while (done < size) {
        size_t wanted = size - done < READ_BYTES ? size - done : READ_BYTES;
        ssize_t got =
            pread(file->descriptor, reading->buffers[worker], wanted, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0) {
            file->trouble = errno;
            return -1;
        }
        key_sha256_add(&hash, reading->buffers[worker], (size_t)got);
        done += (size_t)got;
        if (got == 0 || ((size_t)got < wanted && offset + done == file->stated_size))
            break;
    }
    key_sha256_finish(&hash, digest);
    if (reading->services) {
        atomic_fetch_add(&reading->done_bytes, done);
        if (worker == 0 && !reading->is_apart)
            report_progress(reading);
    }
    return (ssize_t)done;
}

static bool hash_whole_chunk(void *context, uint64_t offset, size_t size, unsigned worker,
                             unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct open_file *file = context;
    ssize_t got = hash_range(file, offset, size, worker, digest);
    if (got >= 0 && (size_t)got < size)
        file->trouble = FILE_CHANGED;
    return file->trouble == 0;
}

/* The content digest on one thread, without trusting the stated size. */
static void hash_to_end(struct open_file *file, unsigned worker,
                        unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct sha256 whole;
    key_sha256_start(&whole);
    ssize_t got = CONTENT_CHUNK_BYTES;
    for (uint64_t offset = 0; got == CONTENT_CHUNK_BYTES; offset += CONTENT_CHUNK_BYTES) {
        if (offset > UNSTATED_MAX_BYTES) {
            file->trouble = EFBIG;
            return;
        }
        got = hash_range(file, offset, CONTENT_CHUNK_BYTES, worker, digest);
        if (got > 0)
            key_sha256_add(&whole, digest, SEKALI_DIGEST_SIZE);
    }
    key_sha256_finish(&whole, digest);
}

/* Returns 0, an errno value or FILE_CHANGED. */
static int hash_file(struct reading *reading, struct scan_entry *entry, unsigned worker)
{
    int descriptor = scan_open(reading->scan, entry);
    if (descriptor < 0)
        return errno == ENOENT ? FILE_CHANGED : errno;
    struct open_file file = {reading, descriptor, entry->size, 0};
    bool settled = memo_settle(reading->memo, entry, descriptor);
    if (entry->size >= LARGE_FILE_BYTES)
        content_digest_chunks(hash_whole_chunk, &file, entry->size, entry->digest);
    else
        hash_to_end(&file, worker, entry->digest);
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !same_stat_hash(stamp_of(&status), entry->stamp))
        file.trouble = FILE_CHANGED;
    close(descriptor);
    entry->hashed = file.trouble == 0;
    entry->settled = entry->hashed && settled;
    return file.trouble;
}

static bool hash_if_small(void *context, size_t index, unsigned worker)
{
    struct reading *reading = context;
    struct scan_entry *entry = &entries_of(reading->scan)[index];
    return !is_unread(entry) || entry->size >= LARGE_FILE_BYTES ||
           hash_file(reading, entry, worker) == 0;
}

/* Also takes the small files that the workers left after one of them failed. If they only ran out
 * of descriptors, one thread gets through; any other trouble comes up again and is reported. */
static bool hash_the_rest(struct reading *reading)
{
    struct scan *scan = reading->scan;
    for (size_t at = 0; at < entry_count(scan); at++) {
        struct scan_entry *entry = &entries_of(scan)[at];
        int trouble = is_unread(entry) ? hash_file(reading, entry, 0) : 0;
        if (trouble == FILE_CHANGED)
            return key_fail(scan->error, SEKALI_INPUT_CHANGED, "%s changed while it was read",
                            scan_text(scan, entry->path));
        if (trouble != 0)
            return scan_fail(scan, scan_text(scan, entry->path), trouble);
    }
    return true;
}

static void hash_all(void *context)
{
    struct reading *reading = context;
    if (reading->unread > 1)
        memo_start_write_back(reading->memo, reading->scan);
    size_t workers = (size_t)(reading->small_cost / CONTENT_BYTES_PER_WORKER);
    if (workers > 1)
        parallel_run(hash_if_small, reading, entry_count(reading->scan), workers);
    reading->is_complete = hash_the_rest(reading);
}

bool read_files(struct scan *scan, struct memo *memo, const struct key_services *services,
                const char *path)
{
    struct reading reading = {.scan = scan,
                              .memo = memo,
                              .services = services && services->hashing ? services : NULL,
                              .path = path};
    for (size_t at = 0; at < entry_count(scan); at++) {
        const struct scan_entry *entry = &entries_of(scan)[at];
        if (!is_unread(entry))
            continue;
        reading.unread++;
        reading.total_bytes += entry->size;
        reading.is_apart |= entry->size % SMALLEST_PAGE_BYTES == 0;
        if (entry->size < LARGE_FILE_BYTES)
            reading.small_cost += entry->size + OPEN_COST_BYTES;
    }
    if (reading.unread == 0)
        return true;
    if (reading.is_apart)
        parallel_run_apart(hash_all, report_progress, &reading, scan->base);
    else
        hash_all(&reading);
    if (reading.reported)
        reading.services->hashing(reading.services->context, path, reading.total_bytes,
                                  reading.total_bytes);
    for (size_t worker = 0; worker < PARALLEL_MAX_WORKERS; worker++)
        free(reading.buffers[worker]);
    return reading.is_complete;
}
