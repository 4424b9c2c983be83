/* The only file that hashes with OpenSSL. It uses the low-level calls: a process's first EVP call
 * costs more than a whole `sekali run` hit, and EVP does not link statically. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "sha256.h"

#include "system/buffer.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

_Static_assert(sizeof(struct sha256) >= sizeof(SHA256_CTX), "struct sha256 holds a SHA256_CTX");

enum {
    BLOCK_BYTES = SHA256_CBLOCK,
    LENGTH_BYTES = 8,
    SHORT_MESSAGE_BYTES = 2 * BLOCK_BYTES - LENGTH_BYTES - 1
};

/* Weak, so that a static link takes in no more of OpenSSL than its SHA-256. That part includes the
 * first function, which the shared library hides. */
void OPENSSL_cpuid_setup(void) __attribute__((weak));
#pragma weak OPENSSL_init_crypto
#pragma weak OpenSSL_version_num

/* Some releases, from 3.6.0 to 4.0.0, look for the CPU's SHA extensions only when they are
 * initialised, and the low-level calls do not initialise them. The priority puts this before a
 * program's own constructors, also in a static link. */
__attribute__((constructor(101))) static void find_cpu_extensions(void)
{
    enum { RELEASE_3_6_0 = 0x30600000, RELEASE_4_0_1 = 0x40000010 };
    unsigned long release = OpenSSL_version_num ? OpenSSL_version_num() : 0;
    if (OPENSSL_cpuid_setup)
        OPENSSL_cpuid_setup();
    else if (OPENSSL_init_crypto && release >= RELEASE_3_6_0 && release < RELEASE_4_0_1)
        /* With no option it would return at once. This one has no effect of its own. */
        OPENSSL_init_crypto(OPENSSL_INIT_ATFORK, NULL);
}

void key_sha256_start(struct sha256 *hash)
{
    SHA256_Init((SHA256_CTX *)hash);
}

void key_sha256_add(struct sha256 *hash, const void *data, size_t size)
{
    SHA256_Update((SHA256_CTX *)hash, data, size);
}

void key_sha256_finish(struct sha256 *hash, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    SHA256_Final(digest, (SHA256_CTX *)hash);
}

/* Most keys are this short. Padding them here skips OpenSSL's buffering and wiping. */
static void hash_short(const void *data, size_t size, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    static const SHA_LONG initial[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                        0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    _Alignas(BLOCK_BYTES) unsigned char blocks[2 * BLOCK_BYTES];
    unsigned char *last = size < BLOCK_BYTES - LENGTH_BYTES ? blocks : blocks + BLOCK_BYTES;
    uint64_t bits = htobe64((uint64_t)size * 8);
    memset(last, 0, BLOCK_BYTES);
    memset(blocks + BLOCK_BYTES - LENGTH_BYTES, 0, LENGTH_BYTES);
    copy_short(blocks, data, size);
    blocks[size] = 0x80;
    memcpy(last + BLOCK_BYTES - LENGTH_BYTES, &bits, LENGTH_BYTES);

    SHA256_CTX state;
    memcpy(state.h, initial, sizeof initial);
    SHA256_Transform(&state, blocks);
    if (last != blocks)
        SHA256_Transform(&state, last);
    for (size_t word = 0; word < 8; word += 2) {
        uint64_t pair = htobe64((uint64_t)state.h[word] << 32 | state.h[word + 1]);
        memcpy(digest + 4 * word, &pair, sizeof pair);
    }
}

void key_sha256(const void *data, size_t size, unsigned char digest[SEKALI_DIGEST_SIZE])
{
    if (size <= SHORT_MESSAGE_BYTES) {
        hash_short(data, size, digest);
        return;
    }
    struct sha256 hash;
    key_sha256_start(&hash);
    key_sha256_add(&hash, data, size);
    key_sha256_finish(&hash, digest);
}
