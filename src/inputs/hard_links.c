#include "hard_links.h"

#include <endian.h>
#include <stdlib.h>
#include <xxhash.h>

struct linked_file {
    uint64_t device, inode, place;
};

bool hard_links_note(struct hard_links *links, const struct item *item, const struct stat *now)
{
    if (item->flags & ITEM_RESTORED ||
        (item->kind != FOUND_CONTENT && item->kind != FOUND_STAT && item->kind != FOUND_KIND))
        return true;
    /* In big-endian, memcmp() puts the places of one file in order. */
    struct linked_file file = {now->st_dev, now->st_ino, htobe64(links->item_count++)};
    return !S_ISREG(now->st_mode) || now->st_nlink < 2 ||
           buffer_append(&links->files, &file, sizeof file);
}

static int compare_files(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct linked_file));
}

uint64_t hard_links_hash(struct hard_links *links)
{
    struct linked_file *files = (struct linked_file *)links->files.data;
    size_t count = links->files.size / sizeof *files;
    uint64_t sum = 0; /* which the order of the inodes does not change */
    if (count)
        qsort(files, count, sizeof *files, compare_files);
    for (size_t at = 1; at < count; at++) {
        uint64_t pair[] = {files[at - 1].place, files[at].place};
        if (files[at].device == files[at - 1].device && files[at].inode == files[at - 1].inode)
            sum += XXH3_64bits(pair, sizeof pair);
    }
    return htole64(sum);
}
