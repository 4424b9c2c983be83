/* Reading entries. It takes no lock and makes no system call. */
#ifndef SEKALI_READ_H
#define SEKALI_READ_H

#include "entries/format.h"

enum found {
    FOUND_FRESH,
    FOUND_STALE, /* past its TTL, within the stale period */
    FOUND_EXPIRED,
    FOUND_NOTHING,
    FOUND_CORRUPT,
};

struct query {
    const struct key_id *id;
    int64_t ttl_ms;
    int64_t stale_ms;
    sekali_value *out; /* NULL only looks, and is no use of the entry */

    enum found found;
    struct head head; /* unless nothing was found */
    uint64_t txn;     /* that LMDB was asked at; UINT64_MAX if it was not */
};

/* A fresh or stale entry is copied to `out`, whole and checked. */
sekali_result entry_read(const struct store *store, struct query *query);

/* The record of a head, and the sequence number that a prefix names. As pages_seek(). */
sekali_result entry_peek(const struct snapshot *snapshot, uint64_t sequence, struct record *record);
sekali_result entry_peek_name(const struct snapshot *snapshot, uint64_t prefix, uint64_t *sequence);

struct listed_entry {
    struct head head; /* only its sequence, unless it is whole */
    uint64_t leaf;    /* equal for entries that share a page */
    bool is_whole;
};

/* Sequence numbers. */
struct log_span {
    uint64_t next;
    uint64_t end;
};

/* What has been stored until now. */
struct log_span entries_so_far(const struct snapshot *snapshot);

/* Fills `entries`, oldest first, and takes them off the span. */
sekali_result entries_list(const struct store *store, struct log_span *span,
                           struct listed_entry *entries, size_t room, size_t *count);

bool entry_was_hit(const struct store *store, const struct head *head);

#endif
