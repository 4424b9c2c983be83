#include "diagnosis/name_kinds.h"

#include <fnmatch.h>
#include <stddef.h>

static bool matches_any(const char *const *patterns, const char *name)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool name_is_code(const char *name)
{
    static const char *const patterns[] = {
        "(*",   "*()",   "* (library)", "class *", "import *", "program", "*release*", "*version*",
        "*.py", "*.sh",  "*.php",       "*.js",    "*.rb",     "*.pl",    "*.lua",     "*.jl",
        "*.R",  "*.sql", "*.[ch]",      "*.so",    "*.so.*",   "*bin/*",  NULL};
    return matches_any(patterns, name);
}

bool name_is_data(const char *name)
{
    static const char *const patterns[] = {"*.[ct]sv*", "*.parquet", "*.feather", "*.arrow",
                                           "*.jsonl*",  "*.xls*",    "*.db",      "*.db-wal",
                                           "*.sqlite*", NULL};
    return matches_any(patterns, name);
}
