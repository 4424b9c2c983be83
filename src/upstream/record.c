#include "upstream/record.h"

enum { BLOCK_BYTES = 64, INNER_PAD = 0x36, OUTER_PAD = 0x5c };

/* The script reads the kind too. */
enum { KIND_PUT = 'P', KIND_COMPUTED = 'C', KIND_LISTED = 'L' };

struct record_head {
    unsigned char code[SEKALI_DIGEST_SIZE];
    uint8_t kind;
    uint8_t encoding;
    uint16_t format;
    float compute_seconds;
    uint64_t list_size;
};

static void start_padded(struct sha256 *hash, const unsigned char *key, unsigned char pad)
{
    unsigned char block[BLOCK_BYTES];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = key[i] ^ pad;
    key_sha256_start(hash);
    key_sha256_add(hash, block, sizeof block);
}

void secret_set(struct secret *secret, const char *text, size_t size)
{
    unsigned char key[BLOCK_BYTES] = {0};
    if (size > sizeof key)
        key_sha256(text, size, key);
    else
        memcpy(key, text, size);
    start_padded(&secret->inner, key, INNER_PAD);
    start_padded(&secret->outer, key, OUTER_PAD);
}

static void authenticate(const struct secret *secret, const struct key_id *id, sekali_buffer bytes,
                         unsigned char code[SEKALI_DIGEST_SIZE])
{
    struct sha256 hash = secret->inner;
    key_sha256_add(&hash, id->digest, sizeof id->digest);
    key_sha256_add(&hash, (const char *)bytes.data + SEKALI_DIGEST_SIZE,
                   bytes.size - SEKALI_DIGEST_SIZE);
    key_sha256_finish(&hash, code);
    hash = secret->outer;
    key_sha256_add(&hash, code, SEKALI_DIGEST_SIZE);
    key_sha256_finish(&hash, code);
}

bool record_sign(const struct secret *secret, const struct new_entry *new_entry, sekali_buffer list,
                 struct buffer *bytes)
{
    uint8_t plain_kind = new_entry->head.is_computed ? KIND_COMPUTED : KIND_PUT;
    struct record_head head = {.kind = list.size ? KIND_LISTED : plain_kind,
                               .encoding = new_entry->head.encoding,
                               .format = FORMAT_VERSION,
                               .compute_seconds = new_entry->head.compute_seconds,
                               .list_size = list.size};
    size_t start = bytes->size;
    if (!buffer_reserve(bytes, sizeof head + list.size + new_entry->head.size))
        return false;
    buffer_append(bytes, &head, sizeof head);
    buffer_append(bytes, list.data, list.size);
    for (size_t i = 0; i < new_entry->buffer_count; i++)
        buffer_append(bytes, new_entry->buffers[i].data, new_entry->buffers[i].size);
    authenticate(secret, &new_entry->head.id,
                 (sekali_buffer){bytes->data + start, bytes->size - start}, bytes->data + start);
    return true;
}

bool record_verify(const struct secret *secret, const struct key_id *id, sekali_buffer bytes,
                   struct record *record)
{
    struct record_head head;
    unsigned char code[SEKALI_DIGEST_SIZE];
    if (bytes.size < sizeof head)
        return false;
    memcpy(&head, bytes.data, sizeof head);
    authenticate(secret, id, bytes, code);
    /* Volatile, so that the time does not show where the codes differ. */
    volatile unsigned char difference = 0;
    for (size_t i = 0; i < sizeof code; i++)
        difference |= code[i] ^ head.code[i];
    size_t rest = bytes.size - sizeof head;
    if (difference || head.format != FORMAT_VERSION || head.list_size > rest)
        return false;
    const char *list = (const char *)bytes.data + sizeof head;
    *record = (struct record){.encoding = head.encoding,
                              .is_computed = head.kind != KIND_PUT,
                              .compute_seconds = head.compute_seconds,
                              .list = {list, head.list_size},
                              .value = {list + head.list_size, rest - head.list_size}};
    return true;
}
