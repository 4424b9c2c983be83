/* A private store for each test, self-checking values, child processes and a clock that moves. */
#ifndef SEKALI_TEST_SUPPORT_H
#define SEKALI_TEST_SUPPORT_H

#include "sekali.h"

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

extern char store_path[];
extern sekali *cache;

void open_store(uint64_t max_size);
void open_default_store(void);
void remove_store(void);

/* Frees what the helpers below keep for this thread. */
void end_thread(void);

/* As du counts it. */
uint64_t store_du(void);

uint64_t counter(sekali_counter which);

/* The thread's one key, set to this id in the namespace "test" or the one given. */
sekali_key *key_for(int64_t id);
sekali_key *key_in(const char *name_space, int64_t id);

/* Bytes that depend on the seed and on their position. They last until the thread's next call. */
const unsigned char *bytes_for(uint64_t seed, size_t size);

sekali_result put(int64_t id, size_t size);
sekali_result put_with_ttl(int64_t id, size_t size, int64_t ttl_ms);

/* Whether it hits. A hit with other bytes than bytes_for() aborts. */
bool hits(int64_t id);
bool hits_with(int64_t id, const sekali_policy *policy);

uint64_t next_random(uint64_t *state);

/* Zeroed memory that children share. */
void *shared_memory(size_t size);

/* Runs `body` in a child, whose exit status is what it returns. */
pid_t spawn(int (*body)(int number), int number);
int wait_for_exit(pid_t child);
void kill_and_reap(pid_t child);

/* Starts that many children together, and asserts that all return 0. */
void run_children(int count, int (*body)(int number));

/* Waits for a condition that another process brings about. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    pause_briefly()
void pause_briefly(void);

unsigned waiters_now(void);

/* Moves what this process's library sees of the clocks. */
void pass_time(int64_t milliseconds);
void set_wall_clock_by(int64_t milliseconds);
void freeze_time(void);

double seconds_now(void);

#endif
