/* What /proc and the kernel tell of other processes. */
#ifndef SEKALI_RUN_PROCESSES_H
#define SEKALI_RUN_PROCESSES_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

typedef struct lineage {
    pid_t process; /* that the thread belongs to; 0 if it is gone, or a zombie */
    pid_t parent;
} lineage;

lineage process_lineage(pid_t thread);

/* Whether it is that process, one of its threads, or lies below it. */
bool process_descends_from(pid_t thread, pid_t ancestor);

/* The thread that traces it, or 0. */
pid_t process_tracer(pid_t thread);

mode_t process_umask(pid_t thread);

/* The signals that it has handlers for, with signal 1 in the lowest bit. */
uint64_t process_caught_signals(pid_t thread);

typedef enum disposition { SIGNAL_DEFAULT, SIGNAL_IGNORED, SIGNAL_CAUGHT } disposition;

/* For a signal from 1 to 64. */
disposition process_disposition(pid_t thread, int number);

/* Calls `visit` with each number in a directory of /proc, until that gives true. */
bool process_any_number(const char *directory, bool (*visit)(void *context, int number),
                        void *context);

/* The target of /proc/THREAD/ENTRY, or of /proc/THREAD/fd/NUMBER. False with errno set. */
bool process_link(pid_t thread, const char *entry, char target[PATH_MAX]);
bool process_descriptor(pid_t thread, int descriptor, char target[PATH_MAX]);

bool process_stat_descriptor(pid_t thread, int descriptor, struct stat *file);

/* As dup() of its descriptor. */
int process_copy_descriptor(pid_t thread, int descriptor);

/* Makes each system call that watching needs and a sandbox may forbid, to no effect. A sandbox that
 * kills for one, as systemd's does, kills the caller with SIGSYS. */
void process_try_inspection_calls(void);

/* Whether the name of its executable begins so. */
bool process_runs(pid_t thread, const char *prefix);

/* Whether its arguments contain the text. */
bool process_mentions(pid_t thread, const char *text);

/* Whether it was given an option of one of these letters, or a long one that begins so. */
bool process_has_option(pid_t thread, const char *letters);

/* These use its memory. False with errno set. */
bool process_read(pid_t thread, uint64_t address, void *data, size_t size);
bool process_read_path(pid_t thread, uint64_t address, char path[PATH_MAX]);

#endif
