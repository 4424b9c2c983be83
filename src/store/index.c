#include "store/index.h"

#include "system/huge_pages.h"
#include "system/numbers.h"

enum {
    /* An evicted key that comes back within this many turnovers of the store was worth keeping. */
    REMEMBERED_TURNOVERS = 2,
    TIME_BITS = LIVE_SHIFT - TIME_SHIFT,
    SHAPE_SERIAL_STEP = 1 << 26,
};
#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)
#define SHAPE_MASK ((UINT64_C(1) << (64 - CHECK_BITS)) - 1)

static uint64_t fingerprint_in(uint64_t word)
{
    return word >> FINGERPRINT_SHIFT << FINGERPRINT_SHIFT;
}

/* Time is the count of stored values. */
static uint64_t ghost_word(const struct store *store, uint64_t fingerprint, enum ghost ghost,
                           unsigned uses)
{
    return fingerprint | (load_relaxed(&store->control->ledger.stored) & TIME_MASK) << TIME_SHIFT |
           (uint64_t)ghost << GHOST_SHIFT | min_u64(uses, MOST_GHOST_USES);
}

static uint64_t ghost_age(const struct store *store, uint64_t word)
{
    return (load_relaxed(&store->control->ledger.stored) - (word >> TIME_SHIFT)) & TIME_MASK;
}

static bool replace(struct slot slot, uint64_t word)
{
    uint64_t found = slot.word;
    while (!atomic_compare_exchange_strong(slot.place, &found, word)) {
        if (!slot_is_live(found) || (found ^ slot.word) > MOST_HITS)
            return false;
    }
    return true;
}

bool slot_take_down(const struct store *store, struct slot slot, enum ghost ghost, unsigned uses)
{
    return replace(slot, ghost_word(store, fingerprint_in(slot.word), ghost, uses));
}

bool slot_publish(struct slot slot, uint64_t position, uint64_t bytes)
{
    uint64_t size_class = (bytes > 256) + (bytes > 512) + (bytes > 1280);
    uint64_t scrambled = position / POSITION_ALIGNMENT * POSITION_SCRAMBLER & POSITION_MASK;
    return replace(slot, fingerprint_in(slot.word) | UINT64_C(1) << LIVE_SHIFT |
                             scrambled << POSITION_SHIFT | size_class << SIZE_CLASS_SHIFT);
}

struct vacancy {
    struct slot slot; /* an empty one, else the oldest ghost; no place if there is neither */
    uint64_t age;
    unsigned live_count;
};

/* Without branches, which would be guessed wrong half of the time. */
static struct vacancy vacancy_in(const struct store *store, struct bucket *bucket,
                                 bool takes_reserved)
{
    uint64_t words[BUCKET_SLOTS];
    uint64_t best = 0;
    unsigned live_count = 0;
    uint64_t now = load_relaxed(&store->control->ledger.stored);
    for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
        uint64_t word = words[i] = bucket->slots[i];
        uint64_t age = ((now - (word >> TIME_SHIFT)) & TIME_MASK) + 1;
        uint64_t rank = (age | (-(uint64_t)(word == 0) & (4 * TIME_MASK + 3))) * BUCKET_SLOTS + i;
        bool is_reserved = (word >> GHOST_SHIFT & 7) == GHOST_RESERVED;
        bool is_free = !(slot_is_live(word) | (is_reserved > takes_reserved));
        best = max_u64(best, rank & -(uint64_t)is_free);
        live_count += slot_is_live(word);
    }
    struct slot slot = {best ? &bucket->slots[best % BUCKET_SLOTS] : NULL,
                        words[best % BUCKET_SLOTS]};
    return (struct vacancy){slot, best / BUCKET_SLOTS, live_count};
}

static uint64_t fingerprint_for(uint64_t locator, unsigned choice)
{
    return (uint64_t)(index_hash(locator, choice) >> HOME_BITS) << FINGERPRINT_SHIFT;
}

/* The bucket with fewer live slots, which keeps all of them far from full. */
static unsigned better_choice(const struct vacancy vacancies[2])
{
    return (vacancies[1].live_count < vacancies[0].live_count) |
           ((vacancies[1].live_count == vacancies[0].live_count) &
            (vacancies[1].age > vacancies[0].age));
}

sekali_cause index_miss_cause(const struct store *store, uint64_t locator, bool remember)
{
    struct probe probe = index_probe(store, locator, index_shape(store).count);
    struct slot slot;
    if (index_next(&probe, &slot)) {
        if (slot_ghost(slot.word) == GHOST_EVICTED)
            return SEKALI_CAUSE_EVICTED;
        return slot_ghost(slot.word) == GHOST_EXPIRED ? SEKALI_CAUSE_EXPIRED : SEKALI_CAUSE_OTHER;
    }
    if (remember) {
        const struct vacancy vacancies[] = {vacancy_in(store, probe.buckets[0], false),
                                            vacancy_in(store, probe.buckets[1], false)};
        unsigned choice = better_choice(vacancies);
        if (vacancies[choice].slot.place)
            replace(vacancies[choice].slot,
                    ghost_word(store, fingerprint_for(locator, choice), GHOST_OTHER, 0));
    }
    return SEKALI_CAUSE_UNIQUE;
}

/* Returns the uses that the key's ghosts have earned it. */
static unsigned remove_ghosts(const struct store *store, struct probe probe)
{
    uint64_t entries = (uint64_t)load_relaxed(&store->control->ledger.entries);
    unsigned uses = 0;
    for (struct slot slot; index_next(&probe, &slot);) {
        if (slot_is_live(slot.word))
            continue;
        if (ghost_age(store, slot.word) <= REMEMBERED_TURNOVERS * entries + 1)
            uses = (slot.word & MOST_GHOST_USES) + (slot_ghost(slot.word) == GHOST_EVICTED);
        replace(slot, 0);
    }
    return uses;
}

static struct slot least_used(const struct probe *probe)
{
    struct slot least = {NULL, MOST_HITS};
    for (unsigned number = 0; number < KEY_SLOTS; number++) {
        _Atomic uint64_t *place =
            &probe->buckets[number / BUCKET_SLOTS]->slots[number % BUCKET_SLOTS];
        uint64_t word = *place;
        if (slot_hits(word) <= slot_hits(least.word))
            least = (struct slot){place, word};
    }
    return least;
}

bool index_reserve(const struct store *store, uint64_t locator, struct slot *slot, unsigned *uses)
{
    struct probe probe = index_probe(store, locator, index_shape(store).count);
    *uses = remove_ghosts(store, probe);
    for (;;) {
        const struct vacancy vacancies[] = {vacancy_in(store, probe.buckets[0], true),
                                            vacancy_in(store, probe.buckets[1], true)};
        unsigned choice = better_choice(vacancies);
        *slot = vacancies[choice].slot;
        if (!slot->place) {
            *slot = least_used(&probe);
            return false;
        }
        uint64_t word = ghost_word(store, fingerprint_for(locator, choice), GHOST_RESERVED, 0);
        if (replace(*slot, word)) {
            slot->word = word;
            return true;
        }
    }
}

static uint64_t home_of(uint64_t word, uint64_t bucket, uint64_t count)
{
    uint32_t hash = (uint32_t)(word >> FINGERPRINT_SHIFT << HOME_BITS | bucket % (1 << HOME_BITS));
    return index_home(hash, count);
}

unsigned index_list_bucket(const struct store *store, uint64_t bucket, uint64_t count,
                           struct slot slots[BUCKET_SLOTS])
{
    unsigned found = 0;
    for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
        _Atomic uint64_t *place = &store->control->buckets[bucket].slots[i];
        slots[found] = (struct slot){place, *place};
        found +=
            slot_is_live(slots[found].word) && home_of(slots[found].word, bucket, count) == bucket;
    }
    return found;
}

/* A slot outside its home is no longer kept true, and must not come back into use. */
static void drop_strays(const struct store *store, uint64_t bucket, uint64_t count)
{
    for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
        _Atomic uint64_t *place = &store->control->buckets[bucket].slots[i];
        uint64_t word = *place;
        if (word && home_of(word, bucket, count) != bucket)
            *place = 0;
    }
}

/* A delete takes the original down before it looks for a copy. So it either finds the copy, or the
 * original has changed by the time that it is read again here. */
static void copy_slots(const struct store *store, uint64_t from, uint64_t to, uint64_t next_count)
{
    struct bucket *buckets = store->control->buckets;
    for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
        struct slot original = {&buckets[from].slots[i], buckets[from].slots[i]};
        if (!original.word || home_of(original.word, from, next_count) != to)
            continue;
        struct slot copy;
        do
            copy = vacancy_in(store, &buckets[to], true).slot;
        while (copy.place && !replace(copy, original.word));
        if (copy.place && !slot_holds(&original))
            *copy.place = 0;
    }
}

static uint64_t parent_of(uint64_t bucket)
{
    return bucket & UINT64_MAX >> (__builtin_clzll(bucket) + 1);
}

static void set_shape(const struct store *store, uint64_t count, uint64_t change)
{
    _Atomic uint64_t *shape = &store->control->identity.index_shape;
    uint64_t serial = (without_check(*shape) | (SHAPE_SERIAL_STEP - 1)) + 1;
    *shape = with_check((serial | change | count / STEP_BUCKETS) & SHAPE_MASK);
}

/* A writer that is killed here leaves only strays, which the next change drops first. On a disk,
 * the copies are synced before they count, and that before the originals go. */
static void change_size(const struct writer *writer, uint64_t count, uint64_t next_count)
{
    const struct store *store = writer->store;
    bool grows = next_count > count;
    uint64_t first = min_u64(count, next_count);
    set_shape(store, count, grows ? SHAPE_GROWS : SHAPE_SHRINKS);
    for (uint64_t child = first; child < first + STEP_BUCKETS; child++) {
        drop_strays(store, child, count);
        drop_strays(store, parent_of(child), count);
        if (grows)
            copy_slots(store, parent_of(child), child, next_count);
        else
            copy_slots(store, child, parent_of(child), next_count);
    }
    writer_sync(writer);
    set_shape(store, next_count, 0);
    writer_sync(writer);
    for (uint64_t child = first; grows && child < first + STEP_BUCKETS; child++)
        drop_strays(store, parent_of(child), next_count);
}

static uint64_t offset_of(uint64_t bucket)
{
    return sizeof(struct control) + bucket * sizeof(struct bucket);
}

sekali_result index_grow(const struct writer *writer)
{
    const struct store *store = writer->store;
    uint64_t count = index_shape(store).count;
    sekali_result result = store_reserve_control(store, offset_of(count), INDEX_STEP_BYTES);
    if (result != SEKALI_OK)
        return result;
    change_size(writer, count, count + STEP_BUCKETS);
    char path[PATH_MAX];
    /* Each huge page that the index has come to fill. */
    uint64_t end = offset_of(count + STEP_BUCKETS) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    if (!store->on_disk && end > offset_of(count) && end >= offset_of(0) + HUGE_PAGE_BYTES)
        files_make_huge(files_control_path(store->location, path), store->control_file,
                        end - HUGE_PAGE_BYTES);
    return SEKALI_OK;
}

bool index_shrink(const struct writer *writer)
{
    const struct store *store = writer->store;
    uint64_t next_count = index_shape(store).count - STEP_BUCKETS;
    struct slot slots[BUCKET_SLOTS];
    for (uint64_t child = next_count; child < next_count + STEP_BUCKETS; child++) {
        if (index_list_bucket(store, child, next_count + STEP_BUCKETS, slots) +
                index_list_bucket(store, parent_of(child), next_count + STEP_BUCKETS, slots) >
            BUCKET_SLOTS)
            return false;
    }
    change_size(writer, next_count + STEP_BUCKETS, next_count);
    store_punch_control(store, offset_of(next_count), store->maps[0].size - offset_of(next_count));
    return true;
}
