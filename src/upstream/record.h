/* A value as the server holds it: an HMAC-SHA-256 of the key's digest and of all that follows, a
 * head, the list of found inputs, and the bytes. */
#ifndef SEKALI_UPSTREAM_RECORD_H
#define SEKALI_UPSTREAM_RECORD_H

#include "entries/write.h"
#include "key/sha256.h"
#include "system/buffer.h"

enum { LARGEST_SHARED = 4 << 20 }; /* of a value and its list together */

/* The hash after each of HMAC's two padded keys. */
struct secret {
    struct sha256 inner, outer;
};

struct record {
    sekali_tag encoding;
    bool is_computed;
    float compute_seconds;
    sekali_buffer list, value;
};

void secret_set(struct secret *secret, const char *text, size_t size);

/* Appends the new entry's record to a buffer. False if memory runs out. */
bool record_sign(const struct secret *secret, const struct new_entry *new_entry, sekali_buffer list,
                 struct buffer *bytes);

/* Safe on any bytes, into which it points. False unless they were signed for this key. */
bool record_verify(const struct secret *secret, const struct key_id *id, sekali_buffer bytes,
                   struct record *record);

#endif
