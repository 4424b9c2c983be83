/* Removals as the hosts tell each other of them, and a store's place in the server's log of those.
 * An event only ever ends entries, so applying or sending one twice does no harm. */
#ifndef SEKALI_UPSTREAM_EVENTS_H
#define SEKALI_UPSTREAM_EVENTS_H

#include "cache/handle.h"
#include "key/key.h"
#include "system/buffer.h"

enum event_kind { EVENT_KEY = 'k', EVENT_TAG = 't', EVENT_NAMESPACE = 'n', EVENT_ALL = 'a' };

struct event {
    uint64_t kind;
    uint64_t spared; /* the origin of a store that keeps its own entry, or 0 */
    union {
        struct key_id id;
        struct {
            uint64_t tag;
            uint64_t namespace_hash;
        };
    };
};
_Static_assert(sizeof(struct event) == EVENT_WORDS * sizeof(uint64_t), "the script's EVENT_BYTES");

struct event event_of_key(const struct key_id *id);
struct event event_of_tag(uint64_t hash);
struct event event_of_namespace(uint64_t hash); /* or ALL_NAMESPACES */

sekali_result event_apply(struct store *store, const struct event *event);

/* What a reply says of the log. */
struct news {
    uint64_t asked_from;
    uint64_t last;
    bool is_whole; /* else the store is too far behind, and drops what it holds */
    sekali_buffer events;
};

sekali_result events_apply(struct store *store, const struct news *news);

/* The events that have not reached the server, as one request found them. */
struct unsent {
    uint64_t noted;
    uint64_t overflow;
    uint64_t tickets[UNSENT_EVENTS];
    size_t count;
    struct event events[UNSENT_EVENTS];
};

/* Where there is no room for a key's event, that of its namespace is kept, and failing that the
 * event that ends everything. `key` is NULL for other events. */
void unsent_add(const struct store *store, const struct event *event, const sekali_key *key);
bool unsent_exist(const struct store *store);
void unsent_read(const struct store *store, struct unsent *unsent);
void unsent_forget(const struct store *store, const struct unsent *sent);

#endif
