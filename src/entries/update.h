/* Changing a live entry: it is appended again with another TTL or another number. It keeps its
 * version and its tags, so a clear or an invalidation that races with the change still ends it. */
#ifndef SEKALI_UPDATE_H
#define SEKALI_UPDATE_H

#include "entries/head.h"

enum { COUNTER_TEXT_SIZE = sizeof "-9223372036854775808" };

/* Whether the bytes are a 64-bit integer in its usual spelling. No other text is a counter, so that
 * none is changed by mistake. */
bool counter_parse(sekali_buffer text, int64_t *number);

struct update {
    const struct key_id *id;
    int64_t patience_ns;
    int64_t ttl_ms; /* of a touch */
    int64_t stale_ms;
    int64_t by; /* of an increment */
    bool pins;
    int64_t sum;
};

/* Both give SEKALI_MISS if the key has no fresh value. */
sekali_result entry_touch(struct store *store, struct update *update);
sekali_result entry_increment(struct store *store, struct update *update);

#endif
