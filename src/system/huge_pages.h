/* Huge pages for files in RAM. One is taken, mapped and freed far faster than as many small ones,
 * and needs one entry of the processor's TLB. */
#ifndef SEKALI_HUGE_PAGES_H
#define SEKALI_HUGE_PAGES_H

#include <stddef.h>
#include <sys/types.h>

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* As mmap(), at an address where the file's huge pages fit. `offset` is a multiple of one. */
void *huge_pages_map(size_t size, int access, int flags, int fd, off_t offset);

/* Asks the kernel to keep that part of a file in one huge page, which fills its holes. The file
 * grows to its end. Before Linux 6.1, or with no huge page to be had, only its last page is taken.
 */
void huge_page_reserve(int fd, off_t offset);

#endif
