/* The default namespace of a command. */
#ifndef SEKALI_RUN_SCRIPT_NAME_H
#define SEKALI_RUN_SCRIPT_NAME_H

#include <limits.h>

enum { SCRIPT_NAME_SIZE = 2 * (NAME_MAX + 1) };

/* The program's base name. For an interpreter it is "python3 job.py" or "python3 -m job", written
 * in `buffer`. */
const char *script_name(char *const *words, char buffer[SCRIPT_NAME_SIZE]);

#endif
