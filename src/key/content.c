/* Chunks are hashed in batches, which bounds the memory for content of any size. */
#include "content.h"

#include "sha256.h"
#include "system/parallel.h"

enum { BATCH_CHUNKS = 512, BATCH_BYTES = BATCH_CHUNKS * CONTENT_CHUNK_BYTES };

struct batch {
    content_chunk_hasher *hash_chunk;
    void *context;
    uint64_t start;
    size_t size;
    unsigned char digests[BATCH_CHUNKS][SEKALI_DIGEST_SIZE];
};

static bool hash_batch_chunk(void *context, size_t chunk, unsigned worker)
{
    struct batch *batch = context;
    size_t offset = chunk * CONTENT_CHUNK_BYTES;
    size_t left = batch->size - offset;
    return batch->hash_chunk(batch->context, batch->start + offset,
                             left < CONTENT_CHUNK_BYTES ? left : CONTENT_CHUNK_BYTES, worker,
                             batch->digests[chunk]);
}

bool content_digest_chunks(content_chunk_hasher *hash_chunk, void *context, uint64_t size,
                           unsigned char digest[SEKALI_DIGEST_SIZE])
{
    struct batch batch;
    batch.hash_chunk = hash_chunk;
    batch.context = context;
    struct sha256 whole;
    key_sha256_start(&whole);
    for (batch.start = 0; batch.start < size; batch.start += batch.size) {
        batch.size = size - batch.start < BATCH_BYTES ? (size_t)(size - batch.start) : BATCH_BYTES;
        size_t chunks = (batch.size + CONTENT_CHUNK_BYTES - 1) / CONTENT_CHUNK_BYTES;
        if (!parallel_run(hash_batch_chunk, &batch, chunks, batch.size / CONTENT_BYTES_PER_WORKER))
            return false;
        key_sha256_add(&whole, batch.digests, chunks * SEKALI_DIGEST_SIZE);
    }
    key_sha256_finish(&whole, digest);
    return true;
}

static bool hash_memory_chunk(void *context, uint64_t offset, size_t size, unsigned worker,
                              unsigned char digest[SEKALI_DIGEST_SIZE])
{
    (void)worker;
    key_sha256((const unsigned char *)context + offset, size, digest);
    return true;
}

void content_digest(const void *data, size_t size, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    content_digest_chunks(hash_memory_chunk, (void *)data, size, digest);
}
