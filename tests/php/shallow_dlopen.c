/* Preloaded into PHP, which opens extensions with RTLD_DEEPBIND; AddressSanitizer refuses that. */
#include <dlfcn.h>

void *dlopen(const char *file, int mode)
{
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return next(file, mode & ~RTLD_DEEPBIND);
}
