/* What the torture's processes share: a model of which values a get may still see.
 *
 * Time is a counter. A write's version is the time at which it began, and its end is noted. When a
 * put or delete returns, the key's floor rises to its version. A get that begins afterwards must
 * not see a value whose write ended below the floor. */
#ifndef TORTURE_MODEL_H
#define TORTURE_MODEL_H

#include "support/sample.h"
#include "support/site.h"

#include <stdatomic.h>

enum {
    WORKERS = 3,
    THREADS = 2,
    KEYS = 16384,
    TAGS = 8, /* an odd key has the tag of its remainder */
    /* Later writes take over the rows, which can only make an old value look newer. */
    REMEMBERED_WRITES = 1 << 22,
};

/* The exit status. */
enum verdict {
    VERDICT_CLEAN,
    VERDICT_BROKEN_RIG,
    VERDICT_WRONG_VALUE,
    VERDICT_OLD_VALUE,
    VERDICT_HANG,
    VERDICT_CRASH,
    VERDICT_OVER_LIMIT,
    VERDICT_NO_RECOVERY,
    VERDICT_NOT_COVERED,
};

enum tally {
    CALLS,
    HITS,
    FILE_HITS,
    MAPPED_HITS,
    COALESCED_HITS,
    WRITES,
    INVALIDATIONS,
    TOUCHES,
    PRUNES,
    RESIZES,
    KILLS,
    STOPS,
    FILLS,
    CORRUPTIONS,
    TREE_CORRUPTIONS,
    REMOVALS,
    CRASHES_IN_WRITES,
    ENDLESS_WRITES,
    INDEX_GROWTHS,
    INDEX_SHRINKS,
    NEW_LOG_FILES,
    TALLY_KINDS
};

struct seat {
    _Atomic int64_t call_began_ms;
    _Atomic uint64_t version; /* of the write that it is in, or 0 */
    _Atomic bool is_writing;
};

struct model {
    struct site site;
    _Atomic uint64_t clock;
    _Atomic enum verdict verdict;
    _Atomic bool is_over;
    _Atomic bool wants_emptying; /* by the first worker to see this */
    _Atomic bool is_harmed;      /* the store has been damaged */
    _Atomic bool damages_values; /* set well before their files are */
    _Atomic uint64_t removals;   /* odd while a process may still be in a store that was removed */
    _Atomic uint64_t size_bound;
    _Atomic uint64_t tallies[TALLY_KINDS];
    struct seat seats[WORKERS][THREADS];
    _Atomic uint64_t floor_of_all; /* raised by a clear */
    _Atomic uint64_t tag_floors[TAGS];
    _Atomic uint64_t floors[KEYS];
    struct {
        _Atomic uint64_t ended;
        _Atomic int64_t stored_by_ms; /* 0 until it has returned */
    } writes[REMEMBERED_WRITES];
};

struct write {
    struct seat *seat;
    uint64_t version;
    uint64_t removals;
};

struct reading {
    uint64_t number;
    uint64_t floor;
    uint64_t floor_of_many; /* of all, or of its tag */
    int64_t began_ms;
};

/* NULL on failure. */
struct model *model_new(void);

/* Prints the finding and ends the torture, unless another has. */
__attribute__((format(printf, 3, 4))) void model_fail(struct model *model, enum verdict verdict,
                                                      const char *format, ...);

struct write model_begin_write(struct model *model, struct seat *seat);

/* A computed value is as old as its claim: any later put or delete must win over it. */
uint64_t model_begin_computation(struct model *model);
void model_note_stored(struct model *model, uint64_t version);

/* `floor` is the one that the write raises, or NULL if it did not take effect. */
void model_end_write(struct model *model, const struct write *write, _Atomic uint64_t *floor);

/* For the seat of a thread that was killed. */
void model_vacate(struct model *model, struct seat *seat);

struct reading model_begin_reading(struct model *model, uint64_t number);
void model_check_hit(struct model *model, const struct reading *reading, const sekali_value *value);

#endif
