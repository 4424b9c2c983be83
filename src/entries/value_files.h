/* Large values are files. One is written once, outside the gate, and is then only read and
 * unlinked, so a mapping of it stays good whatever becomes of its entry.
 *
 * While it is written it is a draft: its size counts against the limit, and a row in the control
 * file says whose it is. */
#ifndef SEKALI_VALUE_FILES_H
#define SEKALI_VALUE_FILES_H

#include "entries/head.h"

enum value_state {
    VALUE_WHOLE,
    VALUE_CORRUPT,    /* or its file is gone */
    VALUE_UNREADABLE, /* for now; errno says why */
};

/* Copies the value to `out`, or maps it there. */
enum value_state value_file_read(const struct store *store, const struct head *head, bool maps,
                                 sekali_value *out);

/* Writes a draft. It needs no gate. SEKALI_INVALID if a buffer cannot be read. */
sekali_result value_file_write(const struct writer *writer, const struct head *head,
                               const sekali_buffer *buffers, size_t count);

/* Leaves a draft to the next writer that looks for abandoned ones. It needs no gate. */
void draft_abandon(const struct store *store, const struct head *head);

/* The memory that a value of this size takes. */
uint64_t value_file_bytes(uint64_t size);

/* ---- These need the write gate. ---- */

void value_file_remove(struct writer *writer, const struct head *head);

/* False if every row is taken. */
bool draft_start(struct writer *writer, const struct head *head);

/* NULL unless this process has a draft of that version. */
struct draft *draft_find(const struct store *store, uint64_t version);

bool draft_exists(const struct store *store, uint64_t version);

uint64_t drafts_bytes(const struct store *store);

/* Removes the drafts of writers that gave up, and if it `probes`, of those that died. */
void drafts_reap(struct writer *writer, bool probes);

#endif
