/* A descriptor above 2 that the command gets from its caller. */
#ifndef SEKALI_WATCH_INHERITED_FILE_H
#define SEKALI_WATCH_INHERITED_FILE_H

#include <stdbool.h>
#include <sys/stat.h>

typedef struct inherited_file {
    int descriptor;
    struct stat file;
    bool is_keyed; /* an argument names it, so its content is in the key */
} inherited_file;

#endif
