/* What script.lua takes and gives. Both ends are little-endian. */
#ifndef SEKALI_UPSTREAM_PROTOCOL_H
#define SEKALI_UPSTREAM_PROTOCOL_H

#include <stdbool.h>
#include <stdint.h>

enum answer {
    ANSWER_DONE,
    ANSWER_ABSENT,
    ANSWER_PRESENT,
    ANSWER_CLAIMED,
    ANSWER_TAKEN, /* by another owner */
    ANSWER_FULL,
    ANSWER_NOT_A_COUNTER,
    ANSWER_NONE, /* the server failed, or was skipped */
};

enum check {
    CHECK_NOTHING,
    CHECK_SERVER,        /* whether it has restarted */
    CHECK_AFTER_LOADING, /* the same, on a server that lacked the script */
};

enum claiming {
    CLAIM_NEVER,
    CLAIM_IF_FREE,
    CLAIM_FOR_STORE, /* also from an owner in the same store */
};

/* Of a claim. Zeroes stand for nobody. */
struct owner {
    uint64_t store, serial;
};

/* Each operation reads those that concern it. Times without a unit are the server's microseconds.
 */
struct arguments {
    uint64_t position; /* the last event that the store has applied */
    int64_t ttl_ms,
        stale_ms;        /* that a read accepts, or a touch sets; a negative TTL accepts none */
    int64_t revision;    /* that a read refuses, or a removal requires; 0 for none */
    int64_t waits_since; /* a read accepts any entry that is newer; 0 for none */
    uint64_t since;      /* the last event before the committed computation */
    struct owner owner;
    uint8_t check;    /* enum check */
    uint8_t claiming; /* enum claiming */
    bool is_forced, is_pinned, must_exist;
};

/* A host sends a value as this, followed by its tags, its count and its record. */
struct body_head {
    int64_t ttl_ms, stale_ms;
    uint32_t tag_bytes, count_bytes;
};

/* The server stores it with these numbers in front. */
struct entry_head {
    uint64_t epoch, since;
    int64_t revision; /* changes with the value */
    int64_t made;     /* the start of the TTL */
    struct body_head body;
};

enum { REPLY_ANSWER, REPLY_LAST, REPLY_NOW, REPLY_RESULT, REPLY_EVENTS };

#endif
