/* The stored form of a list of found inputs: a run of items. It holds no inode or device number,
 * so another host can check it. docs/inputs.md gives the format. */
#ifndef SEKALI_INPUTS_ITEMS_H
#define SEKALI_INPUTS_ITEMS_H

#include "sekali.h"
#include "system/buffer.h"

/* These letters are part of the stored format. */
enum item_kind {
    FOUND_ABSENT = 'a',
    FOUND_KIND = 'k',
    FOUND_STAT = 's',
    FOUND_LINK = 'l',
    FOUND_CONTENT = 'c',
    FOUND_LISTING = 'd',
    FOUND_NAMES = 'n', /* a directory holds no other names than these */
    FOUND_XATTRS = 'x',
    FOUND_EXISTENCE = 'e',  /* whether a restored path was there; no data if it was not */
    FOUND_HARD_LINKS = 'h', /* the list has none if no two of its files are one */
    FOUND_PROCESS = 'o',
    FOUND_VARIABLE = 'v',
    FOUND_RESULT = 'r',  /* a value that was put, or a key that had none */
    FOUND_IGNORED = 'i', /* a pattern that later listings leave out */
    FOUND_OUTSIDE = 'w',
    FOUND_ALTERED = 'p' /* a path that the computation looked at and then left otherwise */
};

enum {
    ITEM_OUTPUT = 1 << 0,      /* the computation wrote it */
    ITEM_RESTORED = 1 << 1,    /* the caller restores it, so it may also be absent */
    ITEM_OVERWROTE = 1 << 2,   /* ... and the computation replaced a file that was there */
    ITEM_NO_BYTECODE = 1 << 3, /* a listing without __pycache__ */
    ITEM_TIMES = 1 << 4,       /* a stat that was reported with SEKALI_PATH_TIMES */
    ITEM_SETS_MODE = 1 << 5,   /* a restored file whose mode the computation may have set */
    ITEM_ANY_OWNER = 1 << 6,
};

struct item {
    enum item_kind kind;
    unsigned flags;
    const char *name;
    const unsigned char *data;
    size_t size;
};

struct items {
    const unsigned char *next, *end;
};

static inline struct items items_in(const void *data, size_t size)
{
    const unsigned char *start = data; /* NULL for an empty buffer */
    return (struct items){start, size ? start + size : start};
}

bool items_add(struct buffer *list, struct item item);

/* Safe on any bytes. False at the end, and at a malformed item, where `next` stops short of it. */
bool items_next(struct items *items, struct item *item);

sekali_input_info item_describe(const struct item *item);

#endif
