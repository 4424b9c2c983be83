/* Gives each regular file of a scan its content digest. */
#ifndef SEKALI_KEY_READ_H
#define SEKALI_KEY_READ_H

#include "files/memo.h"

/* Reads those that are not yet hashed. `path` names the field in progress reports. */
bool read_files(struct scan *scan, struct memo *memo, const struct key_services *services,
                const char *path);

#endif
