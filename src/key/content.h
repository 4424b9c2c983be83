/* The content digest: the SHA-256 of the SHA-256s of consecutive fixed chunks, so that any number
 * of cores give the same result. Part of the stored format. */
#ifndef SEKALI_KEY_CONTENT_H
#define SEKALI_KEY_CONTENT_H

#include "sekali.h"

#include <stdbool.h>

enum {
    CONTENT_CHUNK_BYTES = 256 << 10,
    CONTENT_BYTES_PER_WORKER = 512 << 10 /* less than this does not pay for starting a thread */
};

/* Gives the plain SHA-256 of one chunk; false if it cannot. `worker` is as in parallel.h. */
typedef bool content_chunk_hasher(void *context, uint64_t offset, size_t size, unsigned worker,
                                  unsigned char digest[SEKALI_DIGEST_SIZE]);

bool content_digest_chunks(content_chunk_hasher *hash_chunk, void *context, uint64_t size,
                           unsigned char digest[SEKALI_DIGEST_SIZE]);

/* `digest` may overlap `data`. */
void content_digest(const void *data, size_t size, unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
