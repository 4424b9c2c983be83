/* What well-known programs do with a file, where their calls do not show it. */
#include <string.h>

#include "observing.h"

static bool runs(observer *self, const char *name)
{
    return !strcmp(observer_program(self), name);
}

/* These show, compare or record the times of files that are then read. make and find look at
 * directories in passing. */
static bool uses_times(observer *self, const char *path)
{
    struct stat file;
    if (runs(self, "stat") || runs(self, "tar") || runs(self, "zip"))
        return true;
    return (runs(self, "make") || runs(self, "find")) && stat(path, &file) == 0 &&
           S_ISREG(file.st_mode);
}

unsigned habits_of_caller(observer *self, unsigned access, const char *path)
{
    return access & SEKALI_PATH_STAT && uses_times(self, path) ? SEKALI_PATH_TIMES : 0;
}
