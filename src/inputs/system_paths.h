/* /proc, /sys and /dev, whose files say nothing by their content or their stamps. */
#ifndef SEKALI_INPUTS_SYSTEM_PATHS_H
#define SEKALI_INPUTS_SYSTEM_PATHS_H

#include <stdbool.h>

/* Whether a resolved path is inside one of them. /dev/shm holds ordinary files. */
bool is_system_path(const char *path);

/* Whether runtimes use it at their start, whatever they go on to compute. */
bool is_harmless_system_path(const char *path);

#endif
