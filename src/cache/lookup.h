/* One caller's lookup of one key: reading, counting and explaining it. */
#ifndef SEKALI_LOOKUP_H
#define SEKALI_LOOKUP_H

#include "cache/handle.h"
#include "entries/namespaces.h"
#include "entries/read.h"

#define NO_VERSION UINT64_MAX

struct lookup {
    sekali *cache;
    sekali_key *key;
    const sekali_policy *policy;
    struct key_id id;
    bool has_digest;    /* a short key's is left to the first read, which may not need SHA-256 */
    bool offers;        /* the value has a copy that the keeper has not seen */
    uint64_t copy_hash; /* of that copy */
    void *kept;         /* the keeper's value, if the read gave that instead of bytes */
    struct query query;
    uint64_t refused_version; /* of a value that the caller could not use */
    enum found counts_up_to;  /* a read that finds this or better counts the hit at once */
    uint64_t checked_version; /* of a manifest whose lists have been checked */
    bool has_other_inputs;    /* none of those held, and `reason` says why */
    bool counted;
    double waited_seconds;
    sekali_cause cause;
    struct short_key message;
    sekali_result trouble;          /* that made it bypass */
    unsigned space;                 /* known once a miss is noted */
    bool is_listed;                 /* among the recent misses, even if it is cheap */
    const char *wait_ending;        /* after a wait: why it gave no value, or NULL */
    struct diagnosis_reason reason; /* known once a miss is noted */
};

extern const sekali_policy default_policy;

/* A program that was built with an older header gives a shorter policy. */
static inline sekali_inputs *policy_used_by(const sekali_policy *policy)
{
    return policy->struct_size > offsetof(sekali_policy, used_by) ? policy->used_by : NULL;
}

/* A policy that has a keeper has the alias too. */
static inline sekali_keeper *policy_keeper(const sekali_policy *policy)
{
    return policy->struct_size > offsetof(sekali_policy, keeper) ? policy->keeper : NULL;
}

static inline void report_newest_input(sekali_report *report, int64_t time_ns)
{
    if (report && report->struct_size > offsetof(sekali_report, newest_input_ns))
        report->newest_input_ns = time_ns;
}

static inline bool policy_covers_outside(const sekali_policy *policy)
{
    return policy->ttl_ms != SEKALI_FOREVER || policy->flags & SEKALI_OUTSIDE_IS_CONSTANT;
}

/* Clears the value and the report, and resolves the key. An error of the key is counted. */
sekali_result lookup_start(struct lookup *lookup, sekali *cache, sekali_key *key,
                           const sekali_policy *policy, sekali_value *out);

/* For a lookup that goes on without a read. */
void lookup_need_digest(struct lookup *lookup);

/* Fills the query. */
handle_step lookup_read;

/* The same for the result that a manifest leads to. It counts no hit. */
handle_step lookup_read_result;

/* Whether it found the manifest of a key with found inputs, for variants_choose(). */
static inline bool query_has_manifest(const struct query *query)
{
    return query->found <= FOUND_STALE && query->entry.head.space == SPACE_INTERNAL;
}

static inline bool lookup_has_value(const struct lookup *lookup)
{
    return lookup->query.found <= FOUND_STALE;
}

/* Makes a hit of the value that was read, unless the caller refuses it. */
bool lookup_accept(struct lookup *lookup);

void lookup_note_hit(const struct store *store, struct lookup *lookup, unsigned stripe,
                     uint64_t saved_us);

/* Finds the cause and the space, then counts and explains the miss. */
handle_step lookup_note_miss;

/* After that step: improves on its explanation where that takes more than a step may do. */
void lookup_explain_further(struct lookup *lookup);

/* Counts the call as bypassed, if there is a store to count in. Returns SEKALI_BYPASS. */
sekali_result lookup_bypass(struct lookup *lookup, sekali_result trouble);

#endif
