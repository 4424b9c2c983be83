/* Lists the named stores and reads their counters. Each is opened by a child process, which becomes
 * its owner. */
#ifndef SEKALI_COMMON_SURVEY_H
#define SEKALI_COMMON_SURVEY_H

#include <limits.h>
#include <stdbool.h>

#include "sekali.h"

enum { SURVEY_NAME_SIZE = NAME_MAX + 1, SURVEY_ROWS = SEKALI_MAX_NAMESPACES + 1 };

typedef struct named_store {
    char path[2 * SURVEY_NAME_SIZE];
    char name[SURVEY_NAME_SIZE];
    char owner[SURVEY_NAME_SIZE];
    uint32_t uid;
} named_store;

/* The caller frees `items`. */
typedef struct store_list {
    named_store *items;
    size_t count;
} store_list;

sekali_result list_stores(store_list *list);

/* Whether another user has a store with the name of our own store at `path`. */
bool has_namesake(const char *path);

/* Tells which stores could have been meant, if `path` is one of our own named stores: those with
 * the same name, or else all the others. */
void suggest_stores(const char *path);

/* The exit status of `work` in a child, which writes to `output` unless that is negative. */
int run_in_child(int (*work)(const char *store, void *context), const char *store, void *context,
                 int output);

/* A store's counters, with no pointer, so that a child can hand them over. */
typedef struct store_reading {
    sekali_result status; /* unless SEKALI_OK, only `path` and `trouble` are filled */
    char path[PATH_MAX];
    char trouble[SEKALI_TEXT_SIZE];
    uint64_t size_bytes, max_size_bytes;
    uint64_t totals[SEKALI_COUNTER_COUNT];
    unsigned findings;
    size_t row_count;
    struct {
        char name[SURVEY_NAME_SIZE];
        uint64_t counters[SEKALI_COUNTER_COUNT];
        unsigned findings;
    } rows[SURVEY_ROWS];
} store_reading;

void read_store(sekali *cache, const char *name_space, store_reading *reading);
void read_store_in_child(const char *path, const char *name_space, store_reading *reading);

/* Whether it exists, and nothing was ever looked up or stored in it. */
bool store_is_unused(sekali *cache);

unsigned count_findings(sekali *cache, const char *name_space);

#endif
