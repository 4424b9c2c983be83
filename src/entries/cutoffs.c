#include "entries/cutoffs.h"

#include "store/log.h"
#include "store/markers.h"

enum {
    TABLE_DIVISOR = 128,
    LINE_CELLS = CACHE_LINE / sizeof(uint64_t),
    TAGS_AT_A_TIME = 32,
};

static uint64_t cell_count(const struct store *store)
{
    return min_u64(store_checked(store->control->identity.tag_cells), MOST_TAG_CELLS);
}

uint64_t tag_table_bytes(const struct store *store)
{
    return cell_count(store) * sizeof(uint64_t);
}

uint64_t tag_table_wanted_bytes(const struct store *store)
{
    uint64_t bytes = UINT64_C(1) << (63 - __builtin_clzll(store->max_size / TABLE_DIVISOR));
    return min_u64(bytes, sizeof store->control->tag_cutoffs);
}

sekali_result tag_table_make(const struct store *store)
{
    uint64_t bytes = tag_table_wanted_bytes(store);
    if (cell_count(store) > 0)
        return SEKALI_OK;
    sekali_result result =
        store_reserve_control(store, offsetof(struct control, tag_cutoffs), bytes);
    if (result != SEKALI_OK)
        return result;
    for (uint64_t cell = 0; cell < bytes / sizeof(uint64_t); cell++)
        store_relaxed(&store->control->tag_cutoffs[cell], with_check(0));
    store_sync(store);
    store->control->identity.tag_cells = with_check(bytes / sizeof(uint64_t));
    return SEKALI_OK;
}

/* A tag's two cells are in one cache line. */
static _Atomic uint64_t *cell_of(const struct store *store, uint64_t cells, uint64_t hash,
                                 unsigned choice)
{
    uint64_t flip = choice ? 1 + (hash >> 32) % (LINE_CELLS - 1) : 0;
    return &store->control->tag_cutoffs[(hash & (cells - 1)) ^ flip];
}

bool tag_is_invalid(const struct store *store, uint64_t hash, uint64_t version)
{
    uint64_t cells = cell_count(store);
    return version < store_checked(store->control->identity.all_tags_cutoff) ||
           (cells > 0 && version < store_checked(*cell_of(store, cells, hash, 0)) &&
            version < store_checked(*cell_of(store, cells, hash, 1)));
}

static enum validity judge_once(const struct store *store, uint64_t position,
                                const struct head *head)
{
    uint64_t words[TAGS_AT_A_TIME];
    uint64_t check = head->id.locator;
    size_t count = head->tag_bytes / sizeof *words;
    bool is_void = false;
    for (size_t i = 0; i < count; i++) {
        if (i % TAGS_AT_A_TIME == 0 &&
            !log_read(store, position + sizeof *head + i * sizeof *words, words,
                      min_u64(count - i, TAGS_AT_A_TIME) * sizeof *words))
            break;
        uint64_t word = words[i % TAGS_AT_A_TIME];
        if (i + 1 == count)
            return word != check ? UNREADABLE : is_void ? VOID : VALID;
        check = tags_check_with(check, word);
        is_void |= tag_is_invalid(store, word, head->version);
    }
    return UNREADABLE;
}

enum validity tags_judge(const struct store *store, uint64_t position, const struct head *head)
{
    enum validity validity = judge_once(store, position, head);
    for (bool tries = validity == UNREADABLE; tries;) {
        uint64_t end = log_end(store);
        validity = judge_once(store, position, head);
        tries = validity == UNREADABLE &&
                log_may_have_moved(store, position + sizeof *head + head->tag_bytes, end);
    }
    return validity;
}

bool tags_read(const struct store *store, uint64_t position, const struct head *head,
               uint64_t *words)
{
    size_t count = head_tag_count(head);
    uint64_t check = head->id.locator;
    if (!log_read(store, position + sizeof *head, words, head->tag_bytes))
        return false;
    for (size_t i = 0; i < count; i++)
        check = tags_check_with(check, words[i]);
    return words[count] == check;
}

static void raise_to(_Atomic uint64_t *cutoff, uint64_t version)
{
    uint64_t known = *cutoff;
    while (store_checked(known) < version &&
           !atomic_compare_exchange_weak(cutoff, &known, with_check(version)))
        continue;
}

/* Writers then look for the void entries, as they do for expired ones. */
static sekali_result finish(const struct store *store)
{
    store_relaxed(&store->control->ledger.first_expiry_ms, 1);
    store_relaxed(&store->control->ledger.next_first_expiry_ms, 1);
    return store_sync(store);
}

sekali_result cutoffs_clear(const struct store *store, unsigned first, unsigned end)
{
    uint64_t version = version_next(store);
    for (unsigned space = first; space < end; space++) {
        raise_to(&store->control->cutoffs[space], version);
        store->control->counters[space][SEKALI_ENTRIES] = 0;
        store->control->counters[space][SEKALI_VALUE_BYTES] = 0;
    }
    markers_settle_spaces(store, first, end);
    return finish(store);
}

sekali_result cutoffs_invalidate(const struct store *store, uint64_t hash)
{
    uint64_t version = version_next(store);
    uint64_t cells = cell_count(store);
    for (unsigned choice = 0; choice < 2; choice++)
        raise_to(cells > 0 ? cell_of(store, cells, hash, choice)
                           : &store->control->identity.all_tags_cutoff,
                 version);
    return finish(store);
}
