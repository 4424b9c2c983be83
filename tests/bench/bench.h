/* What the driver's files share. The driver measures one case and prints JSON, a line for each
 * result; any failure or wrong value ends it. It works in a scratch directory of its own. */
#ifndef BENCH_H
#define BENCH_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "sekali.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define MICROSECOND_NS INT64_C(1000)
#define MILLISECOND_NS INT64_C(1000000)

/* driver.c describes each. */
extern struct settings {
    const char *peers, *workers, *access, *store, *tree, *call;
    uint64_t keys, size, largest, limit, rounds, threads, full, fields, expired, cpu, hosts;
} settings;

/* ---- Peers ---- */

struct span {
    const void *data;
    size_t size;
};

/* Every call builds its key from `id`. A connection belongs to the thread that made it. */
struct peer {
    const char *name;
    bool evicts;                     /* otherwise writers reuse keys, so that it stays bounded */
    bool maps;                       /* each process has page faults to take before it is timed */
    void (*start)(void);             /* optional; once, before the workers */
    void (*connect)(void);           /* in each worker */
    struct span (*get)(uint32_t id); /* a private copy, until the next call; NULL data on a miss */
    void (*put)(uint32_t id, struct span value);
    void (*miss)(uint32_t id, struct span value); /* optional: look up, claim, store, release */
};

extern const struct peer sekali_peer, lmdb_peer, file_peer, memcpy_peer, redis_peer, memcached_peer;

/* sekali with Redis as its upstream, which must be among the peers. */
extern const struct peer shared_peer;
sekali *open_shared(const char *store);

#define REDIS_SOCKET "./redis.socket"

/* What memcached holds for items. It takes a page for each class of sizes, even past its limit. */
uint64_t memcached_bytes_taken(void);

enum { MAX_PEERS = 7, KEY_TEXT_SIZE = 64 };

/* Starts those that the settings name, and returns how many. */
size_t start_peers(const struct peer *chosen[MAX_PEERS]);

/* For the cases that only sekali can run. */
extern sekali *cache;
sekali_key *key_of(uint32_t id);
uint64_t counter_now(sekali_counter counter);
void fill_sekali(void);
size_t expiring_among(size_t keys); /* of those that fill_sekali() stores */

/* The key that the other peers use, with the same fields. Returns its length. */
size_t key_text(uint32_t id, char text[KEY_TEXT_SIZE]);

/* The right value for a key; valid until the thread's next call. */
struct span value_of(uint32_t id, size_t size);
void require_value(struct span got, uint32_t id, size_t size);

/* ---- Support ---- */

_Noreturn void fail(const char *what);
#define require(condition, what) ((condition) ? (void)0 : fail(what))

bool listed(const char *list, const char *word);
int64_t now_ns(void);
void sleep_ns(int64_t duration);
double random_share(void); /* 0 to 1, the same series in each run */
void *shared_memory(size_t size);
void pin(unsigned nth_cpu);

/* As fork(), but the child dies with its parent. */
pid_t fork_bound(void);

/* Runs `work` in that many processes, or threads if the settings say so, each on its own CPU
 * while there are enough. In it, meet() waits for all the others. */
void run_workers(unsigned count, void (*work)(unsigned worker));
void meet(void);

/* Shared by the workers. */
struct samples {
    atomic_size_t count;
    size_t capacity;
    double values[];
};
struct samples *samples_new(size_t capacity);
void samples_add(struct samples *samples, double value);
double quantile(struct samples *samples, double share);

/* ---- Cases ---- */

void time_hits(void);
void time_puts(void);
void time_misses(void);
void time_upstream_hits(void);
void time_waking(void);
void watch_large_put(void);
void watch_prune(void);
void replay_trace(void);
void replay_together(void);
void measure_density(void);
void fill_store(void);
void time_one_call(void);

#endif
