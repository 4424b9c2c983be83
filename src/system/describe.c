/* The words for results and counters. */
#include "sekali.h"

const char *sekali_version(void)
{
    return SEKALI_VERSION;
}

const char *sekali_describe(sekali_result result)
{
    switch (result) {
    case SEKALI_OK:
        return "ok";
    case SEKALI_HIT:
        return "hit";
    case SEKALI_MISS:
        return "miss";
    case SEKALI_BYPASS:
        return "the cache was bypassed";
    case SEKALI_FAILED:
        return "the computation failed";
    case SEKALI_INTERRUPTED:
        return "interrupted";
    case SEKALI_INVALID:
        return "invalid argument";
    case SEKALI_NO_MEMORY:
        return "out of memory";
    case SEKALI_NO_STORE:
        return "the store does not exist";
    case SEKALI_UNTRUSTED:
        return "the store is not private to this user";
    case SEKALI_UNUSABLE:
        return "the store cannot be used";
    case SEKALI_DAMAGED:
        return "the store was damaged";
    case SEKALI_NO_ROOM:
        return "the store's filesystem is full";
    case SEKALI_BUSY:
        return "other writers have held the store's write lock, or its room, for too long";
    case SEKALI_TOO_LARGE:
        return "the value is over half the store's size limit, which 'sekali resize' raises";
    case SEKALI_INPUT_UNREADABLE:
        return "an input file cannot be read";
    case SEKALI_INPUT_TOO_LARGE:
        return "an input directory is too large";
    case SEKALI_INPUT_CHANGED:
        return "an input file changed during the computation";
    case SEKALI_SUPERSEDED:
        return "the key was stored or deleted during the computation";
    case SEKALI_NOT_A_COUNTER:
        return "the value is not an integer, or the sum does not fit 64 bits";
    case SEKALI_PINNED_FULL:
        return "counters and added values take an eighth of the store's limit already";
    case SEKALI_CROWDED:
        return "too many computations are in flight in the store";
    case SEKALI_NEEDS_TTL:
        return "the computation used the outside world, and has no TTL";
    case SEKALI_EDITS_INPUT:
        return "the computation changed a file that it depends on";
    case SEKALI_INPUTS_UNKNOWN:
        return "the computation's inputs could not be found";
    case SEKALI_APPENDS:
        return "the computation appended to a file";
    case SEKALI_UNREACHABLE:
        return "the upstream server did not take it, so other hosts have not heard of it";
    case SEKALI_OTHER_OWNER:
        return "the store of that name belongs to another user";
    case SEKALI_DISABLED:
        return "SEKALI_DISABLE is set";
    }
    return "unknown result";
}

#define GAUGE(name, unit, help) {name, help, SEKALI_UNIT_##unit, 1, -1}
#define TOTAL(name, unit, help) {name, help, SEKALI_UNIT_##unit, 0, -1}
#define PART(name, parent, help) {name, help, SEKALI_UNIT_COUNT, 0, SEKALI_##parent}

static const sekali_counter_info counters[SEKALI_COUNTER_COUNT] = {
    [SEKALI_ENTRIES] = GAUGE("entries", COUNT, "Values stored now"),
    [SEKALI_VALUE_BYTES] = GAUGE("value_bytes", BYTES, "Size of the values stored now"),
    [SEKALI_LOOKUPS] = TOTAL("lookups", COUNT, "Hits and misses"),
    [SEKALI_HITS] = PART("hits", LOOKUPS, "Lookups that found a value"),
    [SEKALI_COALESCED] = PART("coalesced", HITS, "Hits that waited for another caller's result"),
    [SEKALI_STALE_HITS] = PART("stale_hits", HITS, "Hits past their TTL, within the stale period"),
    [SEKALI_MISSES] = PART("misses", LOOKUPS, "Lookups that found no usable value"),
    [SEKALI_MISSES_UNIQUE] =
        PART("misses_unique", MISSES, "The key was not seen before, as far as the history reaches"),
    [SEKALI_MISSES_EXPIRED] = PART("misses_expired", MISSES, "The value was past its TTL"),
    [SEKALI_MISSES_EVICTED] = PART("misses_evicted", MISSES, "The value was evicted to make room"),
    [SEKALI_MISSES_OTHER] =
        PART("misses_other", MISSES, "Deleted, corrupt, never stored, forced, or the wait ran out"),
    [SEKALI_BYPASSED] = TOTAL("bypassed", COUNT, "Calls that went without the cache"),
    [SEKALI_SECONDS_SAVED] =
        TOTAL("seconds_saved", MICROSECONDS, "Compute time that hits did not spend"),
    [SEKALI_COMPUTED] = TOTAL("computed", COUNT, "Computations that gave a result"),
    [SEKALI_SECONDS_COMPUTING] =
        TOTAL("seconds_computing", MICROSECONDS, "Time that computations with a result took"),
    [SEKALI_SLOWEST_SECONDS] =
        GAUGE("slowest_seconds", MICROSECONDS, "Time that the slowest computation took"),
    [SEKALI_COMPUTE_FAILURES] = TOTAL("compute_failures", COUNT, "Computations that failed"),
    [SEKALI_TAKEOVERS] = TOTAL("takeovers", COUNT, "Computations whose owner was found dead"),
    [SEKALI_WAIT_TIMEOUTS] = TOTAL("wait_timeouts", COUNT, "Waits for another caller that ran out"),
    [SEKALI_STORED] = TOTAL("stored", COUNT, "Values written"),
    [SEKALI_UNSTORED_TOO_LARGE] =
        TOTAL("unstored_too_large", COUNT, "Values not stored: over half the size limit"),
    [SEKALI_UNSTORED_INPUT_CHANGED] = TOTAL("unstored_input_changed", COUNT,
                                            "Values not stored: an input file changed meanwhile"),
    [SEKALI_UNSTORED_DECLINED] =
        TOTAL("unstored_declined", COUNT,
              "Values not stored: the caller could not or would not keep them"),
    [SEKALI_UNSTORED_TROUBLE] =
        TOTAL("unstored_trouble", COUNT,
              "Values not stored: a full filesystem, a stalled writer or a limit"),
    [SEKALI_EVICTIONS] = TOTAL("evictions", COUNT, "Entries removed to make room"),
    [SEKALI_EXPIRATIONS] = TOTAL("expirations", COUNT, "Expired entries removed"),
    [SEKALI_CORRUPT] = TOTAL("corrupt", COUNT, "Lookups that met an entry with a bad checksum"),
    [SEKALI_VERIFIED] = TOTAL("verified", COUNT, "Hits that were recomputed and compared"),
    [SEKALI_VERIFY_MISMATCHES] =
        PART("verify_mismatches", VERIFIED, "Verified hits with no TTL that gave other bytes"),
    [SEKALI_BYPASSED_CROWDED] =
        PART("bypassed_crowded", BYPASSED, "Calls that found too many computations in flight"),
    [SEKALI_UPSTREAM_HITS] = TOTAL("upstream_hits", COUNT, "Values that the upstream server gave"),
    [SEKALI_UPSTREAM_MISSES] = TOTAL("upstream_misses", COUNT, "Lookups for which it had no value"),
    [SEKALI_UPSTREAM_TROUBLE] =
        TOTAL("upstream_trouble", COUNT,
              "Requests that failed or were skipped, and entries not authentic"),
    [SEKALI_UPSTREAM_TOO_LARGE] =
        TOTAL("upstream_too_large", COUNT, "Values over 4 MiB, which stay on this host"),
};

const sekali_counter_info *sekali_counter_describe(sekali_counter counter)
{
    return (unsigned)counter < SEKALI_COUNTER_COUNT ? &counters[counter] : NULL;
}
