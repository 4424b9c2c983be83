/* The names of a store's files, and their removal. Files with other names are never touched.
 *
 * A data file is never emptied under a transaction, since LMDB would then overwrite its process's
 * memory. It is only unlinked, and its last writer empties it. */
#ifndef SEKALI_FILES_H
#define SEKALI_FILES_H

#include "store/store.h"

char *files_control_path(const struct location *location, char path[PATH_MAX]);
char *files_data_path(const struct location *location, uint64_t data_id, char path[PATH_MAX]);

static inline struct file_id file_id_of(const struct stat *status)
{
    return (struct file_id){status->st_dev, status->st_ino};
}

static inline bool file_is(const struct stat *status, struct file_id id)
{
    return status->st_dev == id.device && status->st_ino == id.inode;
}

static inline uint64_t file_resident_bytes(const struct stat *status)
{
    return (uint64_t)status->st_blocks * 512;
}

/* Reserves memory, so that a write through a mapping cannot fault. Returns 0 or an errno. */
int files_reserve(int fd, uint64_t offset, uint64_t size);

/* Gives memory back, also from under processes that have the file mapped. */
bool files_punch(int fd, uint64_t offset, uint64_t size);

void files_remove_data(const struct location *location, uint64_t data_id);

/* Gives back a few megabytes of a data file. Returns true once it has removed the file. */
bool files_drain_data(const struct location *location, uint64_t data_id);

/* Unlinks every data file but the store's own. */
void files_sweep_data(const struct store *store);

/* Removes all of a store's files, if `control_file` is still the one at the path. */
void files_retire(const struct location *location, struct file_id control_file);

#endif
