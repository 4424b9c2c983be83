#ifndef SEKALI_FILE_LOCKS_H
#define SEKALI_FILE_LOCKS_H

#include <stdbool.h>
#include <stdint.h>

/* Whether a process, or one of its descendants, is blocked on a file lock that this process or one
 * of its ancestors holds. */
bool file_locks_block(int32_t pid);

#endif
