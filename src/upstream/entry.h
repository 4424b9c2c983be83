/* An entry of the server: reading it from a reply, and copying it into the store. */
#ifndef SEKALI_UPSTREAM_ENTRY_H
#define SEKALI_UPSTREAM_ENTRY_H

#include "upstream/record.h"
#include "upstream/request.h"

/* It points into the request's reply. */
struct shared_entry {
    struct record record;
    int64_t revision; /* changes with its value */
    int64_t age_ms, ttl_ms, stale_ms;
    sekali_buffer tags; /* the first is its namespace's */
};

/* A read of any fresh entry. `key` may be NULL. */
struct request shared_read(sekali *cache, const sekali_key *key, const struct key_id *id);

/* The longest time that the server is told, which stands for no limit. */
int64_t shared_bounded_ms(int64_t milliseconds);

/* After ANSWER_PRESENT. False, with only the revision set, if the entry is not authentic. */
bool shared_parse(const struct request *request, struct shared_entry *entry);

/* The right to store a key's value: a marker, which any removal of the key ends. */
struct hold {
    const sekali_key *key;
    const struct key_id *id;
    struct ticket ticket; /* zeroes until it has one */
    uint64_t version;
    uint64_t last; /* the latest event that the value reflects */
};

/* Stores the new entry, with its list if it has one, and releases the hold. A hold with no marker
 * takes one, unless the store knows of a later removal: that gives SEKALI_SUPERSEDED. */
sekali_result hold_store(sekali *cache, struct hold *hold, struct new_entry *new_entry,
                         sekali_buffer list);

void hold_release(sekali *cache, struct hold *hold);

#endif
