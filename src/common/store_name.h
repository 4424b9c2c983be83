/* Stores that are named as USER:NAME. */
#ifndef SEKALI_COMMON_STORE_NAME_H
#define SEKALI_COMMON_STORE_NAME_H

#include <sys/types.h>

#include "subcommand.h"

#define USER_DIRECTORY "/dev/shm/sekali-"

/* Turns USER:NAME into a path, in a static buffer, and passes on anything else. Exits on wrong
 * usage. */
const char *resolve_store(const subcommand *command, const char *store);

/* The number at the start of `text`, which `end` must follow. */
bool parse_uid(const char *text, char end, uid_t *uid);

#endif
