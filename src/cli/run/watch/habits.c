/* What well-known programs do with a file, where their calls do not show it. */
#include "habits.h"

#include <string.h>

#include "processes.h"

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

/* These look at their output first, but end up the same whether or not it was there. */
static bool overwrites(observer *self, unsigned access, const char *path)
{
    static const struct {
        const char *name;
        const char *only_with, *not_with; /* letters of options */
    } tools[] = {{"cp", "", "binuv"}, {"mv", "", "binuv"}, {"install", "", "bCv"}, {"rm", "f", "v"},
                 {"ln", "f", "bv"},   {"mkdir", "p", "v"}, {"as", "", ""},         {"ld", "", ""},
                 {"ld.bfd", "", ""},  {"gcc", "", ""},     {"collect2", "", ""}};
    /* Debian's compilers have names such as x86_64-linux-gnu-gcc-12. */
    const char *name = observer_program(self), *system = strstr(name, "-linux-gnu-");
    name = system ? system + strlen("-linux-gnu-") : name;
    size_t size = strcspn(name, "-"), count = sizeof tools / sizeof *tools, i = 0;
    while (i < count && (strncmp(tools[i].name, name, size) != 0 || tools[i].name[size]))
        i++;
    if (i == count ||
        (*tools[i].only_with && !process_has_option(caller(self), tools[i].only_with)) ||
        (*tools[i].not_with && process_has_option(caller(self), tools[i].not_with)))
        return false;
    /* A copy goes into a directory that is there, and becomes one that is not. */
    struct stat file;
    bool is_directory = access == (SEKALI_PATH_REPLACE | SEKALI_PATH_NOFOLLOW) ||
                        (stat(path, &file) == 0 && S_ISDIR(file.st_mode));
    return !is_directory || runs(self, "mkdir") || runs(self, "rm");
}

unsigned habits_of_caller(observer *self, unsigned access, const char *path)
{
    return (access & SEKALI_PATH_STAT && uses_times(self, path) ? SEKALI_PATH_TIMES : 0) |
           (self->has_restored_outputs && overwrites(self, access, path) ? SEKALI_PATH_EITHER_WAY
                                                                         : 0);
}
