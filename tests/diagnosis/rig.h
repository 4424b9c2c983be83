/* A model of a cache, which tells the diagnosis what the real one would. Unlike the real one, it
 * lets a test choose each miss's cause and reach the shared block. */
#ifndef RIG_H
#define RIG_H

#include "diagnosis/diagnosis.h"
#include "diagnosis/findings.h"

struct rig {
    void *memory;
    uint64_t counters[DIAGNOSIS_SPACES][SEKALI_COUNTER_COUNT];
    uint64_t *stored; /* digests' first words */
    uint64_t random;
    sekali_key *key; /* of the next call */

    /* These apply to the calls that follow. */
    unsigned space;
    bool pooled;
    bool get_and_put;
    double seconds; /* that a computation takes */
    uint64_t value_size;
    uint64_t limit, highest_limit;
    bool has_room; /* so storing a result evicts nothing */

    struct diagnosis_finding findings[DIAGNOSIS_FINDINGS];
};

extern struct rig rig;

/* Starts afresh. */
void rig_start(uint64_t seed);
void rig_stop(void);

/* Seeds from 1 to this are tried; SEKALI_TEST_SEEDS raises it. */
uint64_t rig_seeds(void);
#define FOR_EACH_SEED for (uint64_t seed = 1; seed <= rig_seeds() && (rig_start(seed), 1); seed++)

struct diagnosis_subject rig_subject(void);
uint64_t *rig_counters(void);
int64_t pick(int64_t bound);
int64_t pick_zipf(double bound, double exponent);

/* Takes pairs of a name and an int64_t, then NULL. */
void set_key(const char *name, ...);

/* Looks the key up; on a miss, stores a result that is equal for equal arguments only. */
void fetch(int64_t result_a, int64_t result_b);
void miss(sekali_cause cause, int64_t result_a, int64_t result_b);
void hit(uint64_t times);

/* The findings, as "kind(field,field) kind()". Fills rig.findings. */
const char *diagnose(void);
struct diagnosis_field field_named(const char *name);

/* The explanation of the key, or "". */
const char *explain(void);

/* One of the visitor counter's requests; one in five shows an earlier image. */
struct counter {
    int sites;
    int nearest; /* how many images back that one is */
    int furthest;
    int64_t images;
    const char *extra; /* NULL, "mouse", or a field that takes `extra_value` */
    int64_t extra_value;
};
void serve(struct counter *counter, long requests);

#define I(number) ((int64_t)(number))
#define ASSERT_FINDINGS(expected)                                                                  \
    do {                                                                                           \
        const char *found = diagnose();                                                            \
        cr_assert_str_eq(found, expected, "seed %d, after %d lookups: found \"%s\"", (int)seed,    \
                         (int)rig_counters()[SEKALI_LOOKUPS], found);                              \
    } while (0)

#endif
