/* The stored result of a command. docs/run.md gives the format. */
#ifndef SEKALI_RUN_RECORD_H
#define SEKALI_RUN_RECORD_H

#include <stdbool.h>

#include "sekali.h"

typedef enum item_kind {
    ITEM_STDOUT = '1',
    ITEM_STDERR = '2',
    ITEM_THROUGH_LINK = 't', /* the next output's own path is the user's symlink to `data` */
    ITEM_FILE = 'f',
    ITEM_LINK = 'l',
    ITEM_UNTOUCHED = 'u', /* was there before the command; `data` is its digest */
    ITEM_DIRECTORY = 'd', /* its entries follow, up to ITEM_END */
    ITEM_END = 'e',
    ITEM_SAW_END_OF_INPUT = 'n',
    ITEM_EXIT = 'x'
} item_kind;

enum {
    RECORD_MAX_DEPTH = 100 /* of directories in an output */
};

typedef struct record_item {
    item_kind kind;
    unsigned number;  /* a mode, or the exit status */
    const char *name; /* of an entry in a directory; else NULL or empty */
    const void *data;
    size_t size;
} record_item;

/* ---- Writing. Start it zeroed but for `limit`. ---- */

typedef struct record_writer {
    uint64_t limit;        /* in bytes */
    sekali_result trouble; /* once it is set, the bytes are gone and writes do nothing */
    sekali_value bytes;
    size_t last_item; /* its offset */
} record_writer;

/* Output joins the last item, if that is of the same stream. */
void record_add(record_writer *writer, record_item item);

/* Adds to the last item's data. */
void record_extend(record_writer *writer, const void *data, size_t size);

void record_discard(record_writer *writer, sekali_result trouble);

/* ---- Reading ---- */

typedef struct record_reader {
    const unsigned char *next, *end;
} record_reader;

typedef struct record {
    record_reader streams, outputs;
    bool saw_end_of_input;
    int exit_status;
} record;

/* Checks any bytes. In a record that passes, there are exactly that many outputs, directories
 * balance, and each name is a single path component. `parsed` points into `value`. */
bool record_parse(const sekali_value *value, size_t output_count, record *parsed);

/* False at the end. */
bool record_next(record_reader *reader, record_item *item);

/* Whether the command did the same, however its two streams happened to interleave. */
bool record_same_result(const record *one, const record *other);

#endif
