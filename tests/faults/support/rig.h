/* What the fault tests share: a site and a handle for each test, and the promises as checks.
 *
 * Every fetch and run below fails the test if its value is wrong or late. All of it also works in
 * children and threads, where Criterion's own assertions do not. */
#ifndef FAULTS_RIG_H
#define FAULTS_RIG_H

#include "support/sample.h"
#include "support/sanitizers.h"
#include "support/site.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)
#define HANG_SECONDS 180

extern struct site site;
extern sekali *cache; /* NULL until a test opens it */

void rig_prepare(void); /* what rig_start() does, outside Criterion */
void rig_start(void);
void rig_end(void);
#define FAULT_SUITE(name) TestSuite(name, .init = rig_start, .fini = rig_end)

_Noreturn __attribute__((format(printf, 3, 4))) void rig_fail(const char *file, int line,
                                                              const char *format, ...);
void rig_compare(const char *file, int line, const char *what, int64_t actual, int64_t expected);
#define must_or(condition, ...) ((condition) ? (void)0 : rig_fail(__FILE__, __LINE__, __VA_ARGS__))
#define must(condition) must_or(condition, "%s", #condition)
#define must_equal(actual, expected)                                                               \
    rig_compare(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))

/* Criterion runs no .fini after a skip. */
#define skip(why)                                                                                  \
    do {                                                                                           \
        site_remove(&site);                                                                        \
        cr_skip_test(why);                                                                         \
    } while (0)

/* Skips the test where it is not permitted. */
void mount_small_tmpfs(uint64_t bytes);

/* Swaps the site for one in /var/tmp, and lifts the time limit. */
void move_to_disk(void);

off_t used_bytes(enum store_file file);

/* Flips a bit, `skip` bytes in, in every copy of the sample in the data file. */
void spoil(struct sample sample, size_t skip);

/* ---- Using the store ---- */

/* A clock that stands still while this thread waits for a processor. */
int64_t held_ms(void);

/* For tests that wait for a disk, or for peers that are short of a processor. */
void lift_time_limit(void);

enum outcome { SERVED, STORED, UNCACHED };

sekali *open_store(void);
sekali *open_with(uint64_t max_size, unsigned flags);

/* A number that no other call of this process gave. */
uint64_t fresh_number(void);

enum outcome fetch(sekali *handle, uint64_t number, size_t size);
enum outcome fetch_with_trouble(sekali *handle, uint64_t number, size_t size,
                                sekali_result *trouble);
sekali_result put(sekali *handle, uint64_t number, uint64_t version, size_t size);
sekali_result erase(sekali *handle, uint64_t number);

/* The version of the key's value, or 0 if it has none. */
uint64_t get(sekali *handle, uint64_t number);

/* Begins to compute a key that has no value. */
sekali_flight *claim(sekali *handle, uint64_t number);

uint64_t counter(sekali *handle, sekali_counter which);

struct run {
    uint64_t number;
    void (*prepare)(void); /* optional; called between fork and exec */
    bool is_quiet;         /* without -v */
    bool is_rigged;        /* the command as linked with interpose.c */
    char said[2 * SEKALI_TEXT_SIZE];
};

/* `sekali run -- echo NUMBER`, which may say one line at most. */
enum outcome run_with(struct run *run);
enum outcome run(uint64_t number);

/* A new handle and `sekali run` both compute without the cache, and say why in these words. */
void expect_refusal(sekali_result status, const char *words);

/* Within seconds `old` caches, in one store with a new handle and with `sekali run`. */
void expect_recovery(sekali *old);

/* ---- Processes. Children die with the test. ---- */

pid_t start_child(void (*body)(void));
int wait_status(pid_t child);
void in_child(void (*body)(void));
void await_stop(pid_t child);
void kill_child(pid_t child);

/* Root, whom permissions do not bind, hands the site to another user and becomes that user. */
void drop_privileges(void);
#define STRANGER 65534

/* A pipe that orders two threads or processes. */
struct cue {
    int ends[2];
};
struct cue cue_new(void);
void cue_give(const struct cue *cue);
void cue_await(const struct cue *cue);

#endif
