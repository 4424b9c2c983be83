#include "system/huge_pages.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

void *huge_pages_map(size_t size, int access, int flags, int fd, off_t offset)
{
    if (size < HUGE_PAGE_BYTES)
        return mmap(NULL, size, access, flags, fd, offset);
    size_t length = size + -size % (size_t)sysconf(_SC_PAGESIZE);
    char *room =
        mmap(NULL, length + HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return MAP_FAILED;
    size_t before = -(uintptr_t)room % HUGE_PAGE_BYTES;
    char *start = mmap(room + before, length, access, flags | MAP_FIXED, fd, offset);
    if (start == MAP_FAILED) {
        munmap(room, length + HUGE_PAGE_BYTES);
        return MAP_FAILED;
    }
    munmap(room, before);
    munmap(start + length, HUGE_PAGE_BYTES - before);
    return start;
}

void huge_page_reserve(int fd, off_t offset)
{
    /* The kernel makes no huge page of nothing but holes. */
    if (fallocate(fd, 0, offset + HUGE_PAGE_BYTES - 1, 1) != 0)
        return;
    void *start = huge_pages_map(HUGE_PAGE_BYTES, PROT_READ, MAP_SHARED, fd, offset);
    if (start == MAP_FAILED)
        return;
    madvise(start, HUGE_PAGE_BYTES, MADV_COLLAPSE);
    munmap(start, HUGE_PAGE_BYTES);
}
