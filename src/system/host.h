/* Facts about this host and its processes. */
#ifndef SEKALI_HOST_H
#define SEKALI_HOST_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

/* Never zero. */
uint64_t host_random(void);

/* As open(), for a descriptor that is kept a while: as 0 to 2, it would be printed to. */
int host_open_above_stderr(const char *path, int flags, mode_t mode);

static inline struct flock host_byte_lock(uint32_t offset)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

/* The tightest limit of this process's cgroup and its parents, or UINT64_MAX. */
uint64_t host_memory_limit(void);

/* RLIMIT_AS, or UINT64_MAX. */
uint64_t host_address_limit(void);

/* Whether a file may reach this size without SIGXFSZ. Sets errno if not. */
bool host_allows_file_size(uint64_t bytes);

/* A thread as other processes can tell it apart. The numbers mean something only in `pid_space`. */
struct thread_identity {
    uint64_t token;
    uint32_t pid_space;
    int32_t pid;
    int32_t tid;
};

const struct thread_identity *host_this_thread(void);

/* To be called in the child of a fork. */
void host_forget_this_thread(void);

/* All zeroes if it cannot be read. */
struct process_status {
    int32_t parent;
    bool is_stopped;
    bool is_ready; /* it runs, or waits only for a processor or the kernel */
};

struct process_status host_process(int32_t pid);
bool host_descends_from(int32_t pid, int32_t ancestor);

#endif
