/* There is a ring for each order of cost, so a miss is pushed out only by others of its like. A
 * record has a checksum, and one that racing or killed writers have torn is passed over. */
#include "diagnosis/recent.h"

#include "system/clock.h"

#include <string.h>

#include <xxhash.h>

union record {
    struct recent_miss miss;
    uint64_t words[RECENT_RECORD_WORDS];
};
_Static_assert(sizeof(struct recent_miss) == sizeof(uint64_t[RECENT_RECORD_WORDS]), "no padding");

bool recent_wants_miss(const struct diagnosis_subject *subject)
{
    enum { FLOOD_MISSES_A_SECOND = 1000, SAMPLE_ONE_IN = 31 };
    struct space *space = space_of(subject);
    const uint32_t misses = LOAD(space->misses), now = (uint32_t)time(NULL);
    if (LOAD(space->this_second) != now) {
        STORE(space->this_second, now);
        STORE(space->misses_before_it, misses);
    }
    return misses - LOAD(space->misses_before_it) < FLOOD_MISSES_A_SECOND ||
           misses % SAMPLE_ONE_IN == 0;
}

static unsigned ring_for(double seconds)
{
    static const double bounds[RECENT_RINGS - 1] = {RECENT_CHEAP_SECONDS, 0.1, 10};
    unsigned ring = 0;
    while (ring < RECENT_RINGS - 1 && seconds >= bounds[ring])
        ring++;
    return ring;
}

static uint32_t check_of(const struct recent_miss *miss)
{
    return (uint32_t)XXH3_64bits(&miss->generation, sizeof *miss - sizeof miss->check) | 1;
}

/* Copies what fits in `room` bytes, and marks a cut. Returns the end. */
static char *put_text(char *out, const char *text, size_t room)
{
    static const char cut[] = "...";
    size_t size = strlen(text);
    if (size <= room)
        return mempcpy(out, text, size);
    size = room - strlen(cut);
    while (size > 0 && (text[size] & 0xc0) == 0x80) /* inside a UTF-8 character */
        size--;
    return mempcpy(mempcpy(out, text, size), cut, strlen(cut));
}

void recent_add(const struct diagnosis_subject *subject, const char *why, const char *outcome,
                double seconds)
{
    union record record = {.miss = {.generation = LOAD(space_of(subject)->generation),
                                    .time_ns = clock_ns(CLOCK_REALTIME),
                                    .seconds = (float)seconds,
                                    .space = (uint8_t)subject->space,
                                    .is_bypass = !why}};
    char *text = record.miss.text, *end = text;
    if (why)
        end = put_text(end, why, outcome ? RECENT_TEXT_SIZE / 3 : RECENT_TEXT_SIZE - 1);
    if (outcome)
        end = stpcpy(end, why ? "; not stored: " : "bypassed: ");
    record.miss.outcome_at = (uint8_t)(end - text);
    put_text(end, outcome ? outcome : "", RECENT_TEXT_SIZE - 1 - (end - text));
    record.miss.check = check_of(&record.miss);

    struct recent_ring *ring = &block_of(subject)->recent[ring_for(seconds)];
    _Atomic uint64_t *place = ring->records[INCREASE(ring->next, 1) % RECENT_RING_RECORDS];
    for (size_t i = 0; i < RECENT_RECORD_WORDS; i++)
        STORE(place[i], record.words[i]);
}

size_t recent_list(struct block *block, struct recent_miss misses[RECENT_MOST])
{
    size_t count = 0;
    for (size_t i = 0; i < RECENT_MOST; i++) {
        union record record;
        const struct recent_miss *miss = &record.miss;
        for (size_t word = 0; word < RECENT_RECORD_WORDS; word++)
            record.words[word] =
                LOAD(block->recent[i % RECENT_RINGS].records[i / RECENT_RINGS][word]);
        if (miss->check != check_of(miss) || miss->text[RECENT_TEXT_SIZE - 1] ||
            miss->outcome_at >= RECENT_TEXT_SIZE ||
            miss->generation != LOAD(block->spaces[miss->space].generation))
            continue;
        size_t at = count++;
        for (; at > 0 && misses[at - 1].time_ns < miss->time_ns; at--)
            misses[at] = misses[at - 1];
        misses[at] = *miss;
    }
    return count;
}
