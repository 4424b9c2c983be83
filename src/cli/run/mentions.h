/* Some inputs are handed to nearly every program in passing, so its calls cannot show whether they
 * matter. Then the command's own text decides: its arguments, scripts and programs. */
#ifndef SEKALI_RUN_MENTIONS_H
#define SEKALI_RUN_MENTIONS_H

#include <stdbool.h>

#include "sekali.h"

/* The bits above those of SEKALI_PROCESS_*. */
enum {
    MENTIONS_TIMES = SEKALI_PROCESS_ALL + 1, /* of files, or their number of links */
    MENTIONS_MACHINE = MENTIONS_TIMES << 1   /* free space or load */
};

/* What the arguments and the programs in the list mention. */
unsigned mentions_find(sekali_inputs *inputs, char *const *words);

/* Whether the arguments, or a file that was read under this directory, spell the directory out. */
bool mentions_directory(sekali_inputs *inputs, char *const *words, const char *directory);

/* Whether it belongs to the system or to a package, and not to the command's own project. */
bool is_installed_path(const char *path);

#endif
