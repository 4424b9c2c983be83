/* Values that say which write made them, and in which every byte follows from that. */
#ifndef FAULTS_SAMPLE_H
#define FAULTS_SAMPLE_H

#include "sekali.h"

#include <stdbool.h>

/* Sizes that lie within a block of the log, across several, and in a file. */
enum { SIZE_SMALL = 100, SIZE_PIECES = 10000, SIZE_FILE = 150000 };

struct sample {
    uint64_t number; /* of its key */
    uint64_t version;
    uint64_t size; /* at least that of this struct */
    int64_t ttl_ms;
};

void sample_key(sekali_key *key, uint64_t number);

/* Replaces what `value` holds. False if memory runs out. */
bool sample_write(struct sample sample, sekali_value *value);

/* False unless `value` is a whole sample for that key. */
bool sample_read(const sekali_value *value, uint64_t number, struct sample *sample);

#endif
