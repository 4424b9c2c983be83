/* Where a store is, whether that place can be trusted, and how large a store suits it. */
#ifndef SEKALI_LOCATION_H
#define SEKALI_LOCATION_H

#include "sekali.h"

#include <limits.h>
#include <stdbool.h>

/* A store's name stands for NAMED_STORES/sekali-UID/NAME. */
#define NAMED_STORES "/dev/shm"
#define USER_DIRECTORY_PREFIX "sekali-"

/* Leaves room for the names of the store's files. */
enum { LOCATION_PATH_SIZE = PATH_MAX - 96 };

/* For a path in a command that a status gives, so that the status is never cut short. */
enum { LOCATION_WORD_SIZE = 144 };

struct location {
    char path[LOCATION_PATH_SIZE]; /* absolute */
    bool named;                    /* by a name, and not by a path */
    bool may_create;
    uint64_t max_size; /* that the caller asks for; 0 means the default */
    /* The limit of a store of an older format in the directory, or 0. */
    uint64_t (*older_store_size)(const struct location *location);
};

/* Calls that fail put the cause in `why`. */

sekali_result location_choose(struct location *location, const char *store,
                              const sekali_options *options, char why[SEKALI_TEXT_SIZE]);

/* Checks the directory, which it makes if it may. */
sekali_result location_prepare(const struct location *location, bool *on_disk,
                               char why[SEKALI_TEXT_SIZE]);

/* SEKALI_UNTRUSTED, with the cause and the way to an empty store. */
sekali_result location_distrust(const char *directory, const char *cause, bool needs_root,
                                char why[SEKALI_TEXT_SIZE]);

uint64_t location_size_limit(const struct location *location);

/* How large a store of this size may become, leaving its filesystem some room for others. */
uint64_t location_largest_size(const struct location *location, uint64_t size);

/* The result and the words for errno. */
sekali_result location_failure(const char *action, char why[SEKALI_TEXT_SIZE]);
sekali_result result_of_errno(int error);

#endif
