/* Remembers files' digests by their stamps, where a stamp can be trusted to follow the content. */
#ifndef SEKALI_KEY_MEMO_H
#define SEKALI_KEY_MEMO_H

#include "files/scan.h"
#include "files/services.h"

struct memo {
    const struct key_services *services; /* NULL: nothing is remembered */
    unsigned char id[SEKALI_DIGEST_SIZE];
    int64_t started_ns, boot_ns;
    size_t recalled;
    _Atomic uint64_t untrusted_device; /* the last one found, to ask each filesystem only once */
};

/* Call it before the scan. `directory` and `path` name the field's record. */
void memo_start(struct memo *memo, const struct key_services *services, const char *directory,
                const char *path);

/* Marks the files whose digests it knows as hashed and settled. */
void memo_recall(struct memo *memo, struct scan *scan);

/* Sends the dirty pages of all unread files to the disk together. Otherwise memo_settle() waits
 * for the disk once for each file of a tree that was just written. */
void memo_start_write_back(const struct memo *memo, const struct scan *scan);

/* Call it just before reading a file, from any thread. True if the digest may be remembered,
 * provided that the stamp is the same after reading. */
bool memo_settle(struct memo *memo, const struct scan_entry *entry, int descriptor);

/* Whether a write from now on would move the file's stamp, without memo_settle(). The last device
 * that was found to be trustworthy is kept in `trusted_device`. */
bool memo_stamp_is_enough(const char *path, const struct stat *status, uint64_t *trusted_device);

/* Rewrites the record if files were settled that it did not have. */
void memo_remember(const struct memo *memo, const struct scan *scan);

#endif
