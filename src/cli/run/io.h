/* Descriptors that we inherit, which may be closed, non-blocking or stalled. */
#ifndef SEKALI_RUN_IO_H
#define SEKALI_RUN_IO_H

#include <stdbool.h>
#include <sys/types.h>

#define STDIN_PATH "/proc/self/fd/0"

enum {
    IO_BLOCK_BYTES = 64 * 1024 /* what a pipe holds */
};

/* Puts /dev/null on each of descriptors 0 to 2 that is closed, so that no file lands there. */
void plug_standard_streams(void);

void redirect_to_null(int descriptor);

/* Moves `from` to the number `to`. */
void move_descriptor(int from, int to);

/* Closes it unless it is -1, and leaves -1. */
void close_descriptor(int *descriptor);

/* As read(), but waits out EINTR and EAGAIN. */
ssize_t read_some(int descriptor, void *data, size_t size);

/* How much was written. It is less than `size` only on an error, which is in errno. */
size_t write_all(int descriptor, const void *data, size_t size);

/* Tells the user that output was lost, and gives the exit status for that. */
int complain_of_stdout(int error);

/* The bytes that wait in a pipe. */
size_t pipe_backlog(int descriptor);

double monotonic_seconds(void);

#endif
