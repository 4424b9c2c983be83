#include "support/interpose.h"

#include "support/sanitizers.h"

#include <errno.h>
#include <lmdb.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

_Thread_local volatile long interpose_allocations_left;
uint32_t interpose_filesystem;
_Thread_local volatile unsigned interpose_syncs;
long interpose_page_size;
bool interpose_next_lmdb;

static long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 0) : 0;
}

__attribute__((constructor)) static void read_settings(void)
{
    interpose_allocations_left = setting("FAULTS_ALLOCATION");
    interpose_filesystem = (uint32_t)setting("FAULTS_FILESYSTEM");
}

int statfs(const char *path, struct statfs *filesystem)
{
    int status = (int)syscall(SYS_statfs, path, filesystem);
    if (status == 0 && interpose_filesystem)
        filesystem->f_type = interpose_filesystem;
    return status;
}

char *mdb_version(int *major, int *minor, int *patch)
{
    (void)minor;
    (void)patch;
    *major = MDB_VERSION_MAJOR + interpose_next_lmdb;
    return "";
}

int fsync(int fd)
{
    interpose_syncs++;
    return (int)syscall(SYS_fsync, fd);
}

int msync(void *start, size_t size, int flags)
{
    interpose_syncs++;
    return (int)syscall(SYS_msync, start, size, flags);
}

#if !SANITIZED
long __sysconf(int name);

long sysconf(int name)
{
    return name == _SC_PAGESIZE && interpose_page_size ? interpose_page_size : __sysconf(name);
}

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static bool fails(void)
{
    if (interpose_allocations_left <= 0 || --interpose_allocations_left > 0)
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return fails() ? NULL : __libc_realloc(old, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : __libc_memalign(alignment, size);
}
#endif
