/* The content digests of found files, through the hashing and the memory of key fields. */
#ifndef SEKALI_INPUTS_DIGESTS_H
#define SEKALI_INPUTS_DIGESTS_H

#include "key/key.h"
#include "key/scan.h"

/* What storing and checking need from the store. */
struct input_services {
    struct key_services keys;
    const struct key_id *id; /* of the key that the list belongs to */
    /* The data that a FOUND_RESULT would have now, given the one that it has. */
    bool (*result_holds)(void *cache, const unsigned char *data, size_t size);
};

/* Hashes the files of scan_add_file(). With NULL services nothing is recalled or remembered. */
bool digests_read(struct scan *files, const struct input_services *services);

/* One file. */
bool digest_of_file(const char *path, const struct stat *status,
                    unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
