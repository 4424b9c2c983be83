/* The names of a store's files, their memory and their removal. Files with other names are never
 * touched. */
#ifndef SEKALI_FILES_H
#define SEKALI_FILES_H

#include "store/location.h"
#include "system/file_id.h"

#include <sys/stat.h>

enum file_kind { FILE_LOG, FILE_TABLE, FILE_VALUE };

struct file_name {
    enum file_kind kind;
    uint64_t generation;
    uint64_t number;  /* a log file's serial, or a value's version */
    uint64_t locator; /* these two only for a value */
    uint64_t size;
};

char *files_control_path(const struct location *location, char path[PATH_MAX]);
char *files_path(const struct location *location, const struct file_name *name,
                 char path[PATH_MAX]);

/* Shows each file but the control file, of any generation. False if it cannot list them. */
bool files_list(const struct location *location,
                void (*visit)(void *context, const struct file_name *name), void *context);

bool files_have_logs(const struct location *location);

/* Whether a store of this format has held anything here. */
bool files_have_history(const struct location *location);

bool file_is_private(const struct stat *status);

/* A descriptor to close, or -1 with errno; ESTALE if the path names another file by now. */
int files_open(const char *path, struct file_id id);

uint64_t files_resident_bytes(const char *path);

/* Reserves memory, so that a write through a mapping cannot fault. Returns 0 or an errno. */
int files_reserve(int fd, uint64_t offset, uint64_t size);
sekali_result files_reserve_at(const char *path, struct file_id id, uint64_t offset, uint64_t size);

/* A file in RAM has huge pages only past this size, so that a small store stays small. */
enum { HUGE_FROM_BYTES = 4 << 20 };

void files_make_huge(const char *path, struct file_id id, uint64_t offset);

/* Gives memory back, also from under processes that have the file mapped. */
void files_punch(int fd, uint64_t offset, uint64_t size);

/* An unlinked file would keep its RAM, unseen, while any idle process has it mapped. Not for a
 * file in which LMDB may be writing, nor for a value. */
void files_empty_and_remove(const char *path);

void files_sync_directory(const struct location *location);

/* Whether the session's lock is held on this control file. True also when it cannot tell. */
bool files_session_is_alive(int control_fd, uint32_t session);

/* Removes all of a damaged store's files, if `control_file` is still the one at the path, and
 * tells everyone who has it mapped. */
void files_retire(const struct location *location, struct file_id control_file);

#endif
