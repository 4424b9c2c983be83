/* Applies the rules to a namespace's evidence, and gives each field its verdict. */
#include "diagnosis/findings.h"

#include "diagnosis/counter_rules.h"
#include "diagnosis/key_rules.h"
#include "diagnosis/wording.h"

#include <stdlib.h>
#include <string.h>

enum role {
    ROLE_WARNS,    /* of something other than misses */
    ROLE_EXPLAINS, /* why the namespace misses */
    ROLE_FALLBACK, /* applies only if no rule has explained that */
};

/* The gravest first. */
static const struct {
    const char *kind;
    bool (*find)(const struct evidence *evidence, struct diagnosis_finding *finding);
    enum role role;
} RULES[DIAGNOSIS_FINDINGS] = {
    {"impure", find_impure, ROLE_WARNS},          {"needless_field", find_needless, ROLE_EXPLAINS},
    {"unique_field", find_unique, ROLE_EXPLAINS}, {"bypassing", find_bypassing, ROLE_EXPLAINS},
    {"too_small", find_too_small, ROLE_EXPLAINS}, {"ttl_too_short", find_short_ttl, ROLE_EXPLAINS},
    {"waits_run_out", find_waits, ROLE_EXPLAINS}, {"never_hits", find_never_hits, ROLE_FALLBACK},
};

size_t diagnosis_findings(const struct diagnosis_subject *subject,
                          struct diagnosis_finding findings[DIAGNOSIS_FINDINGS])
{
    struct evidence evidence;
    evidence_gather(subject, &evidence);
    size_t count = 0;
    bool is_explained = false;
    for (size_t i = 0; i < DIAGNOSIS_FINDINGS; i++) {
        findings[count] = (struct diagnosis_finding){
            .kind = RULES[i].kind, .hit_ratio = evidence.hit_ratio, .hit_ratio_without = -1};
        if ((RULES[i].role == ROLE_FALLBACK && is_explained) ||
            !RULES[i].find(&evidence, &findings[count]))
            continue;
        is_explained |= RULES[i].role == ROLE_EXPLAINS;
        count++;
    }
    return count;
}

static sekali_verdict verdict(const struct evidence *evidence, unsigned slot)
{
    struct space *space = space_of(evidence->subject);
    if (evidence->needless & slot_bit(slot))
        return SEKALI_FIELD_NEEDLESS;
    /* Among misses, any good key's id never repeats: its repeats are the hits. */
    if (evidence->unique & slot_bit(slot))
        return SEKALI_FIELD_UNIQUE;
    if (needless_mattering(space) & slot_bit(slot))
        return SEKALI_FIELD_MATTERS;
    return fields_distinct(space, slot) == 1 ? SEKALI_FIELD_CONSTANT : SEKALI_FIELD_UNDECIDED;
}

size_t diagnosis_fields(const struct diagnosis_subject *subject,
                        struct diagnosis_field fields[DIAGNOSIS_FIELDS])
{
    if (subject->pooled)
        return 0;
    struct evidence evidence;
    evidence_gather(subject, &evidence);
    size_t count = 0;
    FOR_EACH_SLOT (slot, fields_present(space_of(subject))) {
        struct diagnosis_field *field = &fields[count];
        fields_name(subject, slot, field->name);
        if (strcmp(field->name, FIELDS_RARE_ITEMS) == 0)
            continue;
        count++;
        field->distinct_values = fields_distinct(space_of(subject), slot);
        field->verdict = verdict(&evidence, slot);
    }
    qsort(fields, count, sizeof *fields, wording_compare_names);
    return count;
}
