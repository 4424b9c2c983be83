/* Seeded random numbers. */
#ifndef FAULTS_DICE_H
#define FAULTS_DICE_H

#include <stdint.h>

/* SplitMix64; any state is a good seed. */
static inline uint64_t dice_roll(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

static inline uint64_t dice_below(uint64_t *state, uint64_t bound)
{
    return dice_roll(state) % bound;
}

#endif
