/* A scratch directory with a store in it, and the harm that can be done to that from outside.
 * Nothing here reaches beyond the directory. */
#ifndef FAULTS_SITE_H
#define FAULTS_SITE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct site {
    char root[64];
    char store[80];
    bool is_mounted;
};

/* The log file and its table are the newest ones, and the value is any. */
enum store_file { CONTROL_FILE, LOG_FILE, TABLE_FILE, VALUE_FILE };

bool site_make(struct site *site, const char *parent);
void site_remove(struct site *site);

/* Gives the calling thread mounts of its own. False where that is not permitted. */
bool site_hide_mounts(void);

/* Puts a tmpfs of this size on the root, seen only by this thread and its later children. */
bool site_mount(struct site *site, uint64_t bytes);

/* Takes all the room of a mounted site, or gives it back. */
bool site_fill(const struct site *site);
void site_drain(const struct site *site);

void site_remove_store(const struct site *site);

/* Copies the files in use as they are now, which is how a kill would leave them. */
bool site_copy_store(const struct site *from, const struct site *to);

/* The bytes of the store, as du counts them. */
uint64_t site_du(const struct site *site);

/* False if the store has no such file. */
bool site_path(const struct site *site, enum store_file file, char path[PATH_MAX]);

/* For reading and writing; -1 if the store has no such file. */
int site_open(const struct site *site, enum store_file file);

/* Reads from the control file, which need not be whole; zeroes stand for what is missing. */
void site_peek(const struct site *site, size_t offset, void *data, size_t size);

/* Flips a bit, or writes zeroes or random bytes over a few bytes or pages, somewhere in the part
 * of the file that is in use. False if there was nothing to damage. */
bool site_damage(const struct site *site, enum store_file file, uint64_t *dice);

/* The same, in a page that LMDB's newest tree or free list has at its root or at either end. */
bool site_damage_tree(const struct site *site, uint64_t *dice);

/* Where the newest tree's root page lies in the log file, or 0. */
uint64_t site_root_offset(int log_fd);

/* Makes the lowest page of each record in the free list's root this one. */
bool site_list_as_free(const struct site *site, uint64_t page);

#endif
