/* What the diagnosis is told, and what it answers. */
#ifndef SEKALI_DIAGNOSIS_TYPES_H
#define SEKALI_DIAGNOSIS_TYPES_H

#include "sekali.h"

#include <stdbool.h>

enum {
    DIAGNOSIS_BYTES = 384 * 1024,
    DIAGNOSIS_SPACES = 256,
    DIAGNOSIS_FIELDS = 32,
    DIAGNOSIS_NAME_SIZE = 64,
    DIAGNOSIS_FINDINGS = 8,
    DIAGNOSIS_REASON_NAMES = 4,
};

/* One namespace of one store. */
struct diagnosis_subject {
    void *memory;   /* DIAGNOSIS_BYTES, page-aligned */
    unsigned space; /* below DIAGNOSIS_SPACES */
    bool pooled;    /* it stands for many namespaces */
    /* Costs some 20 cache misses, so not for every event. */
    void (*read_counters)(const struct diagnosis_subject *subject,
                          uint64_t counters[SEKALI_COUNTER_COUNT]);
    const void *store;
    uint64_t limit; /* the store's size limit; a value may take half of it */
    /* That its filesystem has room for. It takes several system calls. */
    uint64_t (*highest_limit)(const struct diagnosis_subject *subject);
};

/* Why one lookup missed. */
struct diagnosis_reason {
    uint64_t involved; /* a Bloom filter of every name that differs */
    size_t count;      /* of `changed`; 0 unless those are all that differs */
    bool is_found;     /* it is a found input, and no field */
    char text[SEKALI_TEXT_SIZE];
    char changed[DIAGNOSIS_REASON_NAMES][DIAGNOSIS_NAME_SIZE];
};

/* The computation behind a result. */
struct diagnosis_origin {
    const struct diagnosis_reason *reason;
    double seconds;
    uint64_t inputs_hash, outputs_hash; /* of what it was found to use and to write; or 0 */
    bool is_command;
};

struct diagnosis_result {
    uint64_t value_hash;
    uint64_t size;
    sekali_cause cause; /* of the miss that led to it; SEKALI_CAUSE_NONE for a put */
    const struct diagnosis_origin *origin; /* NULL for a put */
};

struct diagnosis_finding {
    const char *kind;
    char message[SEKALI_TEXT_SIZE];
    char advice[SEKALI_TEXT_SIZE];
    size_t field_count;
    char fields[DIAGNOSIS_FIELDS][DIAGNOSIS_NAME_SIZE];
    double hit_ratio;
    double hit_ratio_without;
    const char *subcommand; /* of `sekali`, with its options, that follows the advice; or NULL */
    uint64_t new_limit_mib; /* its operand, unless 0 */
};

struct diagnosis_field {
    char name[DIAGNOSIS_NAME_SIZE];
    uint64_t distinct_values;
    sekali_verdict verdict;
};

#endif
