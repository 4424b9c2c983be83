/* A set-associative table. A word is a namespace, a tag and a note; a line is in order of use.
 *
 * Plain LRU would let a busy namespace flush a quiet one. So a namespace past its first 4,096
 * misses replaces its own oldest word, and another's only one time in 64. */
#include "diagnosis/seen.h"

enum {
    SPACE_SHIFT = 56,
    LAST_WAY = SEEN_WAYS - 1,
    NEWCOMER_MISSES = 4096,
    YOUNG_TEST_RESULTS = 2048,
    TAKE_ONE_IN = 64,
};

static bool needs_room(struct space *space)
{
    return LOAD(space->misses) < NEWCOMER_MISSES ||
           (LOAD(space->needless.candidates) && LOAD(space->needless.age) < YOUNG_TEST_RESULTS);
}

/* The way of a namespace's oldest word if it holds more than `fair_share`, else the last way. */
static unsigned oldest_of(const uint64_t words[SEEN_WAYS], unsigned space, unsigned fair_share)
{
    unsigned held = 0;
    unsigned oldest = 0;
    for (unsigned way = 0; way < SEEN_WAYS; way++) {
        const bool its = words[way] >> SPACE_SHIFT == space;
        held += its;
        oldest = its ? way : oldest;
    }
    return held > fair_share ? oldest : LAST_WAY;
}

static unsigned way_to_replace(const struct diagnosis_subject *subject,
                               const uint64_t words[SEEN_WAYS], uint64_t hash)
{
    if (!words[LAST_WAY])
        return LAST_WAY;
    if (hash % TAKE_ONE_IN != 0 && !needs_room(space_of(subject)))
        return oldest_of(words, subject->space, 0);
    /* A busy namespace's words are never the oldest, so take one if it holds over half. */
    const unsigned busiest = words[0] >> SPACE_SHIFT;
    return busiest == subject->space ? LAST_WAY : oldest_of(words, busiest, SEEN_WAYS / 2);
}

bool seen_swap(const struct diagnosis_subject *subject, uint64_t hash, enum seen_kind kind,
               uint32_t *note)
{
    const unsigned note_bits = kind;
    const uint64_t generation = LOAD(space_of(subject)->generation);
    hash = mix(hash, generation << 32 | note_bits << 16 | subject->space);
    /* The line comes from the bits that the tag leaves out. */
    const uint64_t place = (hash >> SPACE_SHIFT) << 24 | ((hash >> 8) & 0xffff) << 8;
    _Atomic uint64_t *line = block_of(subject)->seen[place * SEEN_LINES >> 32];
    const uint64_t note_mask = (UINT64_C(1) << note_bits) - 1;
    const uint64_t tag = ((uint64_t)subject->space << SPACE_SHIFT | hash << 8 >> 8) & ~note_mask;

    uint64_t words[SEEN_WAYS];
    unsigned way = 0;
    while (way < SEEN_WAYS && ((words[way] = LOAD(line[way])) & ~note_mask) != tag)
        way++;
    const bool found = way < SEEN_WAYS;
    const uint64_t word = tag | (*note & note_mask);
    if (found)
        *note = words[way] & note_mask;
    else
        way = way_to_replace(subject, words, hash);

    for (; way > 0; way--)
        STORE(line[way], words[way - 1]);
    STORE(line[0], word);
    return found;
}
