/* The content digests of found files, through the hashing and the memory of key fields. */
#ifndef SEKALI_INPUTS_DIGESTS_H
#define SEKALI_INPUTS_DIGESTS_H

#include "files/scan.h"
#include "found.h"

/* Hashes the files of scan_add_file(). With NULL services nothing is recalled or remembered. */
bool digests_read(struct scan *files, const struct input_services *services);

/* One file. */
bool digest_of_file(const char *path, const struct stat *status,
                    unsigned char digest[SEKALI_DIGEST_SIZE]);

#endif
