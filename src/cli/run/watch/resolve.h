#ifndef SEKALI_WATCH_RESOLVE_H
#define SEKALI_WATCH_RESOLVE_H

#include "observing.h"

/* Reports a path as the caller means it. `directory` may be AT_FDCWD. The result is the same file
 * for us, or empty. */
void observer_report(observer *self, unsigned access, int directory, const char *path,
                     char ours[PATH_MAX]);

#endif
