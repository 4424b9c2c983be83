/* What tells one file from another, whatever their names. */
#ifndef SEKALI_FILE_ID_H
#define SEKALI_FILE_ID_H

#include <stdbool.h>
#include <sys/stat.h>

struct file_id {
    dev_t device;
    ino_t inode;
};

static inline struct file_id file_id_of(const struct stat *status)
{
    return (struct file_id){status->st_dev, status->st_ino};
}

static inline bool file_is(const struct stat *status, struct file_id id)
{
    return status->st_dev == id.device && status->st_ino == id.inode;
}

#endif
