/* Stand-ins for calls of the C library, which LMDB gets too. They pass everything on until a test
 * sets them up: directly, or in the rigged command through the variable named at each. */
#ifndef FAULTS_INTERPOSE_H
#define FAULTS_INTERPOSE_H

#include <stdbool.h>
#include <stdint.h>

/* FAULTS_ALLOCATION. Counts down with this thread's allocations; the one that takes it to zero
 * fails. Has no effect under a sanitizer. */
extern _Thread_local volatile long interpose_allocations_left;

/* FAULTS_FILESYSTEM. Unless it is 0, what statfs() gives as the type. */
extern uint32_t interpose_filesystem;

/* This thread's calls of msync() and fsync(). */
extern _Thread_local volatile unsigned interpose_syncs;

/* Unless it is 0, what sysconf() gives as the size of a page. */
extern long interpose_page_size;

/* Whether LMDB gives its major version as one more than it is. */
extern bool interpose_next_lmdb;

#endif
