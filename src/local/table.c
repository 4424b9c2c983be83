#include "local/table.h"

#include <stdlib.h>

enum {
    MOST_BYTES = 8 << 20,
    LIMIT_DIVISOR = 64,
    LARGEST_DIVISOR = 3,
    PENDING_DIVISOR = 8,
    /* The cells of more copies would not stay in the processor's cache. */
    MOST_COPIES = 1 << 13,
    FIRST_CELLS = 64,
    SPARSE_CELLS_A_COPY = 4, /* while it can grow; most copies are then found at once */
    MALLOC_OVERHEAD = 24,
    SEEN_HITS = 6 * SEEN_WORDS,
    /* A full table takes in few copies, or a wide scan would replace each before its next hit. */
    REFUSALS_A_TRY = 8,
};

_Thread_local struct sekali_table *table_of_thread;

static _Atomic size_t used_bytes;
static pthread_key_t thread_end;
static bool has_thread_end;

static size_t bytes_without_copies(const struct sekali_table *table)
{
    return sizeof *table + (table->mask + 1) * sizeof *table->cells;
}

static void free_copy(const struct sekali_table *table, struct copy *copy)
{
    if (copy->kept)
        table->keeper->release(copy->kept);
    used_bytes -= copy->bytes;
    free(copy);
}

static void free_table(struct sekali_table **owner)
{
    struct sekali_table *table = *owner;
    if (!table)
        return;
    *owner = NULL;
    for (size_t at = 0; at <= table->mask; at++) {
        if (table->cells[at].copy)
            free_copy(table, table->cells[at].copy);
    }
    used_bytes -= bytes_without_copies(table);
    free(table->cells);
    free(table);
}

void table_free_own(void)
{
    free_table(&table_of_thread);
}

void sekali_keeper_clear(sekali_keeper *keeper)
{
    free_table(&keeper->table);
}

static void on_thread_end(void *unused)
{
    (void)unused;
    table_free_own();
}

static void watch_threads(void)
{
    has_thread_end = pthread_key_create(&thread_end, on_thread_end) == 0;
}

static struct sekali_table *new_table(sekali_keeper *keeper, uint64_t store_limit)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_threads);
    size_t bytes = sizeof(struct sekali_table) + FIRST_CELLS * sizeof(struct cell);
    if (used_bytes + bytes > min_u64(MOST_BYTES, store_limit / LIMIT_DIVISOR) ||
        (!keeper && (!has_thread_end || pthread_setspecific(thread_end, &thread_end) != 0)))
        return NULL;
    struct sekali_table *table = calloc(1, sizeof *table);
    if (!table || !(table->cells = calloc(FIRST_CELLS, sizeof *table->cells))) {
        free(table);
        return NULL;
    }
    table->mask = FIRST_CELLS - 1;
    table->keeper = keeper;
    used_bytes += bytes;
    return *(keeper ? &keeper->table : &table_of_thread) = table;
}

struct sekali_table *table_note_hit(sekali_keeper *keeper, const struct entry *entry,
                                    uint64_t store_limit)
{
    struct sekali_table *table = table_of(keeper);
    if (!table && !(table = new_table(keeper, store_limit)))
        return NULL;
    /* With the position, so that a key that changes between its hits is never copied. */
    uint64_t hash = (entry->head.id.locator ^ entry->position) * POSITION_SCRAMBLER;
    uint64_t bits = UINT64_C(1) << (hash >> 58) | UINT64_C(1) << (hash >> 52 & 63) |
                    UINT64_C(1) << (hash >> 46 & 63);
    uint64_t *word = &table->seen[(hash >> 32) % SEEN_WORDS];
    if ((*word & bits) == bits)
        return table;
    if (++table->seen_count % SEEN_HITS == 0)
        memset(table->seen, 0, sizeof table->seen);
    *word |= bits;
    return NULL;
}

void table_set_allowance(struct sekali_table *table, uint64_t origin, uint64_t store_limit)
{
    uint64_t allowance = min_u64(MOST_BYTES, store_limit / LIMIT_DIVISOR);
    if (allowance >= table->allowance || origin == table->allowance_origin) {
        table->allowance = allowance;
        table->allowance_origin = origin;
    }
}

void table_remove(struct sekali_table *table, uint64_t hash)
{
    struct cell *cells = table->cells;
    size_t gap = (size_t)(table_cell(table, hash) - cells);
    struct copy *copy = cells[gap].copy;
    if (!copy)
        return;
    /* Each later cell of the run moves into the gap, unless its home lies after the gap. */
    for (size_t at = (gap + 1) & table->mask; cells[at].copy; at = (at + 1) & table->mask) {
        if (((at - cells[at].hash) & table->mask) >= ((at - gap) & table->mask)) {
            cells[gap] = cells[at];
            gap = at;
        }
    }
    cells[gap] = (struct cell){0};
    table->count--;
    free_copy(table, copy);
}

static size_t pending_bytes(const struct sekali_table *table)
{
    return table->keeper ? table->keeper->pending_bytes : 0;
}

/* The hand goes round the copies. It spares one that was hit since it last came by. */
static bool evict_one(struct sekali_table *table, const struct copy *spared)
{
    /* A keeper that cannot free what it releases would lose every copy, for no room. */
    if (table->count == 0 || pending_bytes(table) > table->allowance / PENDING_DIVISOR)
        return false;
    struct copy *copy;
    do
        table->hand = (table->hand + 1) & table->mask;
    while (!(copy = table->cells[table->hand].copy));
    bool evicts = !copy->was_hit && copy != spared;
    copy->was_hit = false;
    if (evicts)
        table_remove(table, copy->hash);
    return evicts;
}

static bool charge(const struct sekali_table *table, size_t bytes)
{
    if (atomic_fetch_add(&used_bytes, bytes) + bytes + pending_bytes(table) <= table->allowance)
        return true;
    used_bytes -= bytes;
    return false;
}

static bool grow(struct sekali_table *table)
{
    size_t count = table->mask + 1;
    struct cell *old = table->cells;
    if (count >= 2 * MOST_COPIES || !charge(table, 2 * count * sizeof *old))
        return false;
    struct cell *cells = calloc(2 * count, sizeof *cells);
    used_bytes -= (cells ? 1 : 2) * count * sizeof *old;
    if (!cells)
        return false;
    table->cells = cells;
    table->mask = 2 * count - 1;
    for (size_t at = 0; at < count; at++) {
        if (old[at].copy)
            *table_cell(table, old[at].hash) = old[at];
    }
    free(old);
    return true;
}

static bool make_room(struct sekali_table *table, size_t bytes)
{
    bool may_evict = ++table->refusals % REFUSALS_A_TRY == 0;
    if (SPARSE_CELLS_A_COPY * table->count > table->mask)
        grow(table);
    while (2 * table->count > table->mask || !charge(table, bytes)) {
        if (!may_evict || !evict_one(table, NULL))
            return false;
    }
    return true;
}

struct copy *table_allocate(struct sekali_table *table, size_t size)
{
    size_t bytes = size + MALLOC_OVERHEAD;
    if (bytes > table->allowance / LARGEST_DIVISOR || !make_room(table, bytes))
        return NULL;
    struct copy *copy = malloc(size);
    if (copy)
        *copy = (struct copy){.bytes = (uint32_t)bytes, .was_hit = true};
    else
        used_bytes -= bytes;
    return copy;
}

void table_add(struct sekali_table *table, struct copy *copy)
{
    table_remove(table, copy->hash);
    *table_cell(table, copy->hash) = (struct cell){copy->hash, copy};
    table->count++;
}

void table_keep(struct sekali_table *table, struct copy *copy, size_t size, void *kept,
                size_t kept_bytes)
{
    size_t bytes = size + MALLOC_OVERHEAD + kept_bytes;
    size_t more = minus_or_zero(bytes, copy->bytes);
    bool fits = bytes <= table->allowance / LARGEST_DIVISOR;
    while (fits && !charge(table, more))
        fits = evict_one(table, copy);
    struct copy *smaller = fits ? malloc(size) : NULL;
    if (!smaller) {
        used_bytes -= fits ? more : 0;
        table->keeper->release(kept);
        return;
    }
    used_bytes -= copy->bytes + more - bytes;
    memcpy(smaller, copy, size);
    smaller->kept = kept;
    smaller->bytes = (uint32_t)bytes;
    table_cell(table, copy->hash)->copy = smaller;
    free(copy);
}
