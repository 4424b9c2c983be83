/* SHA-256, without OpenSSL's types. */
#ifndef SEKALI_KEY_SHA256_H
#define SEKALI_KEY_SHA256_H

#include "sekali.h"

struct sha256 {
    uint32_t opaque[28];
};

void key_sha256_start(struct sha256 *hash);
void key_sha256_add(struct sha256 *hash, const void *data, size_t size);
void key_sha256_finish(struct sha256 *hash, unsigned char digest[SEKALI_DIGEST_SIZE]);

void key_sha256(const void *data, size_t size, unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
