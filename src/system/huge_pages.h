/* Huge pages for files in RAM. A process maps one with a single fault, where small pages take 32,
 * and it takes one entry of the processor's TLB. */
#ifndef SEKALI_HUGE_PAGES_H
#define SEKALI_HUGE_PAGES_H

#include <stddef.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* As a shared mmap() of a file's start, at an address where huge pages fit. */
void *huge_pages_map(int fd, size_t size, int access);

/* Asks the kernel to make one huge page of that much of such a mapping, which must not be all hole.
 * That fills its holes. Before Linux 6.1, or with no huge page free, nothing changes. */
void huge_page_make(const void *start);

#endif
