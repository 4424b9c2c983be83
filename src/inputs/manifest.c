#include "manifest.h"

#include "key/sha256.h"

#include <endian.h>

/* Little-endian. The list follows. */
struct header {
    uint64_t number, ends_ms, list_size;
};

void manifest_parse(struct manifest *manifest, const void *data, size_t size)
{
    const unsigned char *next = data;
    struct header header;
    for (manifest->count = 0; manifest->count < SEKALI_MAX_VARIANTS && size >= sizeof header;) {
        memcpy(&header, next, sizeof header);
        uint64_t list_size = le64toh(header.list_size);
        if (list_size > size - sizeof header)
            return;
        next += sizeof header + list_size;
        size -= sizeof header + list_size;
        manifest->lists[manifest->count] = (struct items){next - list_size, next};
        manifest->variants[manifest->count++] =
            (struct variant){le64toh(header.number), (int64_t)le64toh(header.ends_ms)};
    }
}

bool manifest_append(struct buffer *encoded, struct variant variant, struct items list)
{
    size_t size = (size_t)(list.end - list.next);
    struct header header = {htole64(variant.number), htole64(variant.ends_ms), htole64(size)};
    return buffer_append(encoded, &header, sizeof header) &&
           buffer_append(encoded, list.next, size);
}

struct key_id manifest_result_id(const struct key_id *key, struct variant variant)
{
    /* No key's message begins with this, which is a padded varint. */
    static const char domain[] = "\x80\0variant";
    uint64_t number = htole64(variant.number);
    struct key_id id;
    struct sha256 hash;
    key_sha256_start(&hash);
    key_sha256_add(&hash, domain, sizeof domain);
    key_sha256_add(&hash, key->digest, sizeof key->digest);
    key_sha256_add(&hash, &number, sizeof number);
    key_sha256_finish(&hash, id.digest);
    key_id_locate(&id);
    return id;
}
