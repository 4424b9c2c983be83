#include "entries/value_files.h"

#include "store/session.h"
#include "system/host.h"
#include "system/huge_pages.h"
#include "system/value.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Any write to a file gives it a later time than this, however coarse the clock. */
    UNTOUCHED_SECONDS = 1000000000,
    /* Freeing more memory than this takes too long to do inside the gate. */
    SLOW_TO_FREE_BYTES = 1 << 20,
    SLICE_BYTES = 32 * CHECKSUM_BLOCK_BYTES,
};
#define SESSION_ABANDONED UINT64_MAX

static char *path_of(const struct store *store, uint64_t locator, uint64_t version, uint64_t size,
                     char path[PATH_MAX])
{
    struct file_name name = {FILE_VALUE, store->generation, version, locator, size};
    return files_path(store->location, &name, path);
}

uint64_t value_file_bytes(uint64_t size)
{
    return round_up(size, (uint64_t)sysconf(_SC_PAGESIZE));
}

/* In slices, so that each is summed while it is still in the processor's cache. */
static enum value_state copy_from(int fd, const struct head *head, sekali_value *out)
{
    uint64_t sum = 0;
    if (!value_reserve(out, head->size))
        return VALUE_UNREADABLE;
    for (uint64_t done = 0, size; done < head->size; done += size) {
        char *slice = (char *)out->data + done;
        size = min_u64(head->size - done, SLICE_BYTES);
        if (TEMP_FAILURE_RETRY(read(fd, slice, size)) != (ssize_t)size)
            return VALUE_CORRUPT;
        sum = checksum_extend(sum, slice, size);
    }
    return sum == head->value_sum ? VALUE_WHOLE : VALUE_CORRUPT;
}

static enum value_state map_from(int fd, uint64_t size, sekali_value *out)
{
    void *data = huge_pages_map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    if (data == MAP_FAILED)
        return VALUE_UNREADABLE;
    value_adopt_mapping(out, data, size);
    return VALUE_WHOLE;
}

static bool is_untouched(int fd, const struct head *head)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (uint64_t)status.st_size == head->size &&
           status.st_mtim.tv_sec == UNTOUCHED_SECONDS;
}

/* Only a file that is as it was published is mapped. In RAM that spares it the checksum. */
enum value_state value_file_read(const struct store *store, const struct head *head, bool maps,
                                 sekali_value *out)
{
    char path[PATH_MAX];
    guard_defer_cancellation();
    int fd = open(path_of(store, head->id.locator, head->version, head->size, path),
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || errno == ELOOP ? VALUE_CORRUPT : VALUE_UNREADABLE;
    enum value_state state =
        maps && is_untouched(fd, head) ? map_from(fd, head->size, out) : copy_from(fd, head, out);
    close(fd);
    if (state == VALUE_WHOLE && out->resize == value_resize_mapping && store->on_disk &&
        checksum_of(out->data, head->size) != head->value_sum)
        state = VALUE_CORRUPT;
    return state;
}

/* The file's bytes below `huge_end` go into huge pages. */
static bool write_all(int fd, const sekali_buffer *buffers, size_t count, uint64_t huge_end)
{
    uint64_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < buffers[i].size;) {
            if (offset % HUGE_PAGE_BYTES == 0 && offset < huge_end)
                huge_page_reserve(fd, (off_t)offset);
            size_t size =
                min_u64(buffers[i].size - done, HUGE_PAGE_BYTES - offset % HUGE_PAGE_BYTES);
            ssize_t written =
                TEMP_FAILURE_RETRY(write(fd, (const char *)buffers[i].data + done, size));
            if (written < 0)
                return false;
            done += (size_t)written;
            offset += (size_t)written;
        }
    }
    return true;
}

sekali_result value_file_write(const struct writer *writer, const struct head *head,
                               const sekali_buffer *buffers, size_t count)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = UNTOUCHED_SECONDS}};
    const struct store *store = writer->store;
    char path[PATH_MAX];
    bool syncs = store->on_disk && !writer->skips_syncs;
    if (!host_allows_file_size(head->size))
        return SEKALI_UNUSABLE;
    int fd =
        host_open_above_stderr(path_of(store, head->id.locator, head->version, head->size, path),
                               O_RDWR | O_CREAT | O_EXCL, S_IRUSR);
    int error = errno;
    /* Only now, or the file could land in the directory of a successor, which would not count it.
     */
    bool is_in_place = store_is_in_place(store);
    if (fd >= 0 && !is_in_place) {
        close(fd);
        unlink(path);
    }
    errno = error;
    if (fd < 0 || !is_in_place)
        return is_in_place ? result_of_errno(error) : STORE_MOVED;
    bool is_written =
        write_all(fd, buffers, count,
                  store->on_disk ? 0 : head->size / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES) &&
        futimens(fd, times) == 0 && (!syncs || fsync(fd) == 0);
    error = errno;
    close(fd);
    if (is_written && syncs)
        files_sync_directory(store->location);
    if (is_written)
        return SEKALI_OK;
    unlink(path);
    errno = error;
    return error == EFAULT ? SEKALI_INVALID : result_of_errno(error);
}

/* Returns whether the file was there. */
static bool unlink_value(struct writer *writer, const char *path, uint64_t size)
{
    if (size > SLOW_TO_FREE_BYTES && writer->unlinked_fd <= 0)
        writer->unlinked_fd = host_open_above_stderr(path, O_PATH | O_NOFOLLOW, 0);
    return unlink(path) == 0;
}

static void count_bytes(const struct store *store, uint64_t added, uint64_t removed)
{
    struct ledger *ledger = &store->control->ledger;
    ledger->value_file_bytes = minus_or_zero(ledger->value_file_bytes + added, removed);
    ledger->file_changes--;
}

void value_file_remove(struct writer *writer, const struct head *head)
{
    const struct store *store = writer->store;
    char path[PATH_MAX];
    store->control->ledger.file_changes++;
    bool was_there = unlink_value(
        writer, path_of(store, head->id.locator, head->version, head->size, path), head->size);
    count_bytes(store, 0, was_there ? value_file_bytes(head->size) : 0);
}

static void remove_draft(struct writer *writer, struct draft *draft)
{
    const struct store *store = writer->store;
    char path[PATH_MAX];
    store->control->ledger.file_changes++;
    unlink_value(writer, path_of(store, draft->locator, draft->version, draft->size, path),
                 draft->size);
    draft->session = 0;
    count_bytes(store, 0, value_file_bytes(draft->size));
}

static struct draft *draft_of(const struct store *store, uint64_t version)
{
    for (struct draft *draft = store->control->drafts; draft < store->control->drafts + DRAFTS;
         draft++) {
        if (draft->session && draft->version == version)
            return draft;
    }
    return NULL;
}

bool draft_exists(const struct store *store, uint64_t version)
{
    return draft_of(store, version);
}

struct draft *draft_find(const struct store *store, uint64_t version)
{
    struct draft *draft = draft_of(store, version);
    return draft && draft->session == store->session.number ? draft : NULL;
}

void draft_abandon(const struct store *store, const struct head *head)
{
    char path[PATH_MAX];
    struct draft *draft = draft_find(store, head->version);
    if (!draft)
        return;
    unlink(path_of(store, head->id.locator, head->version, head->size, path));
    draft->session = SESSION_ABANDONED;
}

bool draft_start(struct writer *writer, const struct head *head)
{
    const struct store *store = writer->store;
    /* An earlier try at the same version would have the same name. */
    struct draft *draft = draft_of(store, head->version);
    if (draft)
        remove_draft(writer, draft);
    else if (head->version < FIRST_VERSION)
        value_file_remove(writer, head);
    drafts_reap(writer, false);
    for (draft = store->control->drafts; draft < store->control->drafts + DRAFTS; draft++) {
        if (draft->session)
            continue;
        draft->locator = head->id.locator;
        draft->version = head->version;
        draft->size = head->size;
        store->control->ledger.file_changes++;
        draft->session = store->session.number;
        count_bytes(store, value_file_bytes(head->size), 0);
        return true;
    }
    return false;
}

uint64_t drafts_bytes(const struct store *store)
{
    uint64_t bytes = 0;
    for (size_t row = 0; row < DRAFTS; row++) {
        const struct draft *draft = &store->control->drafts[row];
        bytes += draft->session ? value_file_bytes(draft->size) : 0;
    }
    return bytes;
}

void drafts_reap(struct writer *writer, bool probes)
{
    const struct store *store = writer->store;
    for (size_t row = 0; row < DRAFTS; row++) {
        struct draft *draft = &store->control->drafts[row];
        uint64_t session = draft->session;
        if (session > UINT32_MAX ||
            (session && probes && !session_is_alive(store, (uint32_t)session)))
            remove_draft(writer, draft);
    }
}
