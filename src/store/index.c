#include "store/index.h"

#include "store/memory.h"

enum {
    /* With this many entries a bucket, one in two hundred has no slot. */
    GOOD_LOAD = 3,
    STEP_BUCKETS = 32,
    SHRINK_STEP_BUCKETS = 2048,
    /* An evicted key that comes back within this many turnovers of the store was worth keeping. */
    REMEMBERED_TURNOVERS = 2,
};

static enum fate fate_of(uint64_t label)
{
    unsigned fate = label >> STAMP_BITS & 7;
    return fate <= FATE_LIVE ? (enum fate)fate : FATE_EMPTY;
}

static uint64_t fingerprint_of(uint64_t label)
{
    return label >> FINGERPRINT_SHIFT;
}

static bool names(uint64_t label, uint64_t locator)
{
    return fingerprint_of(label) == fingerprint_of(index_label(locator, FATE_EMPTY, 0)) &&
           fate_of(label) != FATE_EMPTY;
}

static struct bucket *bucket_of(const struct store *store, uint64_t locator)
{
    return &store->control->buckets[index_home(locator, index_bucket_count(store))];
}

static uint64_t now(const struct store *store)
{
    return load_relaxed(&store->control->ledger.sequence);
}

static uint64_t entry_count(const struct store *store)
{
    return load_relaxed(&store->control->ledger.tallies[TALLY_ALL_ENTRIES]);
}

static struct slot *slot_of(struct bucket *bucket, uint64_t locator)
{
    for (size_t i = 0; i < BUCKET_SLOTS; i++) {
        if (names(bucket->slots[i].label, locator))
            return &bucket->slots[i];
    }
    return NULL;
}

/* An empty slot, else that of the key that is longest gone; NULL if all are live. */
static struct slot *spare_slot(struct bucket *bucket)
{
    struct slot *oldest = NULL;
    for (struct slot *slot = bucket->slots; slot < bucket->slots + BUCKET_SLOTS; slot++) {
        enum fate fate = fate_of(slot->label);
        if (fate == FATE_EMPTY)
            return slot;
        if (fate != FATE_LIVE && (!oldest || slot->use < oldest->use))
            oldest = slot;
    }
    return oldest;
}

static void fill(struct slot *slot, uint64_t label, uint64_t use)
{
    if (slot) {
        store_release(&slot->use, use);
        store_release(&slot->label, label);
    }
}

static void clear_spilled(struct bucket *bucket, uint64_t locator)
{
    for (size_t word = 0; word < SPILL_WORDS; word++)
        atomic_fetch_and(&bucket->spilled_hits[word], ~index_spill_bit(locator, word));
}

struct usage index_usage(const struct store *store, uint64_t locator, uint32_t stamp)
{
    struct sighting seen = index_find(store, locator);
    if (seen.slot && seen.stamp == stamp)
        return (struct usage){seen.use & USE_COUNT, seen.use & USE_EVER, seen.use & USE_LATELY};
    bool hit = false;
    for (size_t word = 0; word < SPILL_WORDS; word++)
        hit |= (seen.bucket->spilled_hits[word] & index_spill_bit(locator, word)) != 0;
    return (struct usage){hit, hit, hit};
}

sekali_cause index_miss_cause(const struct store *store, uint64_t locator, bool remember)
{
    struct bucket *bucket = bucket_of(store, locator);
    struct slot *slot = slot_of(bucket, locator);
    if (slot) {
        enum fate fate = fate_of(slot->label);
        if (fate == FATE_EVICTED)
            return SEKALI_CAUSE_EVICTED;
        return fate == FATE_EXPIRED ? SEKALI_CAUSE_EXPIRED : SEKALI_CAUSE_OTHER;
    }
    slot = remember ? spare_slot(bucket) : NULL;
    uint64_t label = slot ? slot->label : 0;
    if (slot && fate_of(label) != FATE_LIVE &&
        atomic_compare_exchange_strong(&slot->label, &label, index_label(locator, FATE_OTHER, 0)))
        store_relaxed(&slot->use, now(store) << USE_BITS);
    return SEKALI_CAUSE_UNIQUE;
}

unsigned index_earned_count(const struct store *store, uint64_t locator)
{
    const struct slot *slot = slot_of(bucket_of(store, locator), locator);
    if (!slot)
        return 0;
    uint64_t use = slot->use;
    unsigned count = use & USE_COUNT;
    bool recent = now(store) - (use >> USE_BITS) <= REMEMBERED_TURNOVERS * entry_count(store) + 1;
    return recent && (count > 0 || fate_of(slot->label) == FATE_EVICTED) ? count / 2 + 1 : 0;
}

void index_take_down(const struct store *store, uint64_t locator, enum fate fate)
{
    struct sighting seen = index_find(store, locator);
    uint64_t use = now(store) << USE_BITS | (seen.use & USE_COUNT);
    struct slot *kept = seen.slot;
    /* A reader that missed during a put may have left a second slot. */
    for (struct slot *slot = seen.bucket->slots; slot < seen.bucket->slots + BUCKET_SLOTS; slot++) {
        if (slot != seen.slot && names(slot->label, locator))
            slot->label = 0;
    }
    if (!kept) {
        clear_spilled(seen.bucket, locator);
        kept = spare_slot(seen.bucket);
    }
    fill(kept, index_label(locator, fate, 0), use);
}

void index_put_up(const struct store *store, uint64_t locator, uint32_t stamp, unsigned count)
{
    struct sighting seen = index_find(store, locator);
    struct slot *slot = seen.slot ? seen.slot : slot_of(seen.bucket, locator);
    fill(slot ? slot : spare_slot(seen.bucket), index_label(locator, FATE_LIVE, stamp), count);
}

void index_requeue(const struct store *store, uint64_t locator, uint32_t stamp)
{
    struct sighting seen = index_find(store, locator);
    if (!seen.slot || seen.stamp != stamp) {
        clear_spilled(seen.bucket, locator);
        index_put_up(store, locator, stamp, 1);
        return;
    }
    uint64_t fade = (seen.use & USE_COUNT) / 4;
    store_relaxed(&seen.slot->use, (seen.use & ~(uint64_t)USE_LATELY) - fade);
}

static void empty(struct bucket *bucket)
{
    for (size_t i = 0; i < BUCKET_SLOTS; i++)
        store_relaxed(&bucket->slots[i].label, 0);
    for (size_t word = 0; word < SPILL_WORDS; word++)
        store_relaxed(&bucket->spilled_hits[word], 0);
}

/* Copies the slots that belong in bucket `to` of a table of `count`. */
static void copy_slots(struct bucket *buckets, uint64_t from, uint64_t to, uint64_t count)
{
    for (size_t i = 0; i < BUCKET_SLOTS; i++) {
        const struct slot *slot = &buckets[from].slots[i];
        uint64_t label = slot->label;
        if (fate_of(label) != FATE_EMPTY && index_home(fingerprint_of(label), count) == to)
            fill(spare_slot(&buckets[to]), label, slot->use);
    }
    for (size_t word = 0; word < SPILL_WORDS; word++)
        atomic_fetch_or(&buckets[to].spilled_hits[word], buckets[from].spilled_hits[word]);
}

/* Labels outside their home are no longer kept true, and must not come back into use. */
static void drop_strays(struct bucket *buckets, uint64_t number, uint64_t count)
{
    for (size_t i = 0; i < BUCKET_SLOTS; i++) {
        struct slot *slot = &buckets[number].slots[i];
        if (index_home(fingerprint_of(slot->label), count) != number)
            store_release(&slot->label, 0);
    }
}

static uint64_t parent_of(uint64_t bucket)
{
    return bucket & UINT64_MAX >> (__builtin_clzll(bucket) + 1);
}

/* A power of two, since buckets that are not split yet carry twice the load. */
static uint64_t wanted_buckets(const struct store *store)
{
    uint64_t for_entries = entry_count(store) / GOOD_LOAD;
    uint64_t for_history = (now(store) - store->control->ledger.first_sequence) / GOOD_LOAD;
    uint64_t wanted = FIRST_BUCKETS;
    uint64_t history = memory_history_bytes(store) / sizeof(struct bucket);
    uint64_t most = store_max_size(store) / INDEX_SHARE_DIVISOR / sizeof(struct bucket);
    while (2 * wanted <= most && 2 * wanted <= store->most_buckets &&
           (wanted < for_entries || (wanted < for_history && 2 * wanted <= history)))
        wanted *= 2;
    return wanted;
}

bool index_grow(struct store *store)
{
    struct control *control = store->control;
    uint64_t count = index_bucket_count(store);
    uint64_t end = count + STEP_BUCKETS;
    if (end > wanted_buckets(store) || !memory_grow_index(store, end * sizeof(struct bucket)))
        return false;
    for (uint64_t added = count; added < end; added++) {
        empty(&control->buckets[added]);
        copy_slots(control->buckets, parent_of(added), added, end);
    }
    control->identity.buckets = seal(end);
    for (uint64_t added = count; added < end; added++)
        drop_strays(control->buckets, parent_of(added), end);
    return true;
}

bool index_shrink(struct store *store)
{
    struct control *control = store->control;
    uint64_t count = index_bucket_count(store);
    uint64_t wanted = wanted_buckets(store);
    if (count <= wanted)
        return false;
    uint64_t end = count - wanted > SHRINK_STEP_BUCKETS ? count - SHRINK_STEP_BUCKETS : wanted;
    for (; count > end; count--) {
        uint64_t parent = parent_of(count - 1);
        drop_strays(control->buckets, parent, count);
        drop_strays(control->buckets, count - 1, count);
        copy_slots(control->buckets, count - 1, parent, count - 1);
        control->identity.buckets = seal(count - 1);
    }
    memory_shrink_index(store, end * sizeof(struct bucket));
    return true;
}

void index_clear(struct store *store)
{
    for (size_t i = 0; i < FIRST_BUCKETS; i++)
        empty(&store->control->buckets[i]);
    store->control->identity.buckets = seal(FIRST_BUCKETS);
    memory_shrink_index(store, FIRST_BUCKETS * sizeof(struct bucket));
}

/* Readers then ask LMDB, and set an address only for the record that they find there. */
void index_forget_addresses(const struct store *store)
{
    for (uint64_t i = 0; i < index_bucket_count(store); i++) {
        for (size_t j = 0; j < BUCKET_SLOTS; j++)
            store->control->buckets[i].slots[j].use &= (1 << USE_BITS) - 1;
    }
}
