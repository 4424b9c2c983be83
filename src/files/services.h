/* What hashing files needs from the layers above. */
#ifndef SEKALI_FILES_SERVICES_H
#define SEKALI_FILES_SERVICES_H

#include "sekali.h"

#include <stdbool.h>

struct key_services {
    /* Where file digests are remembered between calls. Both may fail silently. */
    bool (*recall)(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], sekali_value *out);
    void (*remember)(void *cache, const unsigned char id[SEKALI_DIGEST_SIZE], const void *data,
                     size_t size);
    void *cache;
    const char *store_path; /* left out of input trees, since each call changes it */
    void (*hashing)(void *context, const char *path, uint64_t bytes_done, uint64_t bytes_total);
    void *context;
};

#endif
