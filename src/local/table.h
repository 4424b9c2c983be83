/* The local table: copies of entries that were hit more than once, found by their names' hashes.
 *
 * A table belongs to one thread, or to a keeper, so it has no lock. All tables of a process share
 * one allowance of memory. A copy proves nothing by being here; see copies.h. */
#ifndef SEKALI_TABLE_H
#define SEKALI_TABLE_H

#include "entries/proof.h"

struct copy {
    uint64_t hash;
    void *kept;     /* the keeper's decoded value, which then stands for the bytes */
    uint32_t bytes; /* charged to the allowance */
    uint16_t name_size;
    uint8_t tag_count;
    bool has_alias : 1;
    bool was_hit : 1;     /* since the hand last passed */
    bool was_offered : 1; /* to the keeper */
    struct proof proof;
    struct head head;
    uint64_t tags[]; /* then the name's bytes, and then the value */
};

struct cell {
    uint64_t hash;
    struct copy *copy;
};

enum { SEEN_WORDS = 1024 };

struct sekali_table {
    struct cell *cells; /* linear probing; at most half are taken */
    size_t mask;
    size_t count;
    size_t hand;
    unsigned refusals;
    sekali_keeper *keeper;
    uint64_t allowance;
    uint64_t allowance_origin; /* the store whose limit gave it */
    unsigned seen_count;
    uint64_t seen[SEEN_WORDS]; /* a Bloom filter of recent hits */
};

extern _Thread_local struct sekali_table *table_of_thread
    __attribute__((tls_model("initial-exec")));

/* NULL until something has been hit. */
static inline struct sekali_table *table_of(const sekali_keeper *keeper)
{
    return keeper ? keeper->table : table_of_thread;
}

static inline struct cell *table_probe(const struct sekali_table *table, size_t at, uint64_t hash)
{
    for (;; at++) {
        struct cell *cell = &table->cells[at & table->mask];
        if (cell->hash == hash || !cell->copy)
            return cell;
    }
}

/* The hash's cell, or the empty one where it would go. */
static inline struct cell *table_cell(const struct sekali_table *table, uint64_t hash)
{
    return table_probe(table, hash, hash);
}

static inline struct copy *table_find(const struct sekali_table *table, uint64_t hash)
{
    if (!table)
        return NULL;
    /* The first step has no branch, since the processor cannot guess whether it is taken. */
    size_t at = hash & table->mask;
    return table_probe(table, at + (table->cells[at].hash != hash), hash)->copy;
}

static inline void table_prefetch(const struct sekali_table *table, uint64_t hash)
{
    __builtin_prefetch(&table->cells[hash & table->mask]);
}

/* Notes a hit. Gives the table if the same entry was hit lately, and else NULL. */
struct sekali_table *table_note_hit(sekali_keeper *keeper, const struct entry *entry,
                                    uint64_t store_limit);

void table_set_allowance(struct sekali_table *table, uint64_t origin, uint64_t store_limit);

/* A copy of this size for table_add(), or NULL if there is no room for it. */
struct copy *table_allocate(struct sekali_table *table, size_t size);
void table_add(struct sekali_table *table, struct copy *copy);

/* Cuts a copy down to `size`, and gives it the keeper's value. If there is no room for that, it
 * releases the value. */
void table_keep(struct sekali_table *table, struct copy *copy, size_t size, void *kept,
                size_t kept_bytes);

void table_remove(struct sekali_table *table, uint64_t hash);

/* Frees the calling thread's table. */
void table_free_own(void);

#endif
