/* unique_field, and the findings that rest on counters. */
#include "rig.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(rules, .fini = rig_stop);

static void fetch_unique(int requests)
{
    for (int i = 0; i < requests; i++) {
        const int64_t id = pick(INT64_MAX);
        set_key("user", pick(500), "page", pick(5), "request_id", id, NULL);
        fetch(id, 0);
    }
}

static void miss_often(sekali_cause cause, int times)
{
    for (int i = 0; i < times; i++) {
        set_key("item", I(i % 100), NULL);
        miss(cause, i % 100, 0);
    }
}

Test(rules, unique_field_names_only_what_never_repeats)
{
    FOR_EACH_SEED {
        fetch_unique(2000);
        ASSERT_FINDINGS("unique_field(request_id)");
        cr_assert_eq(field_named("request_id").verdict, SEKALI_FIELD_UNIQUE);
        cr_assert_eq(field_named("page").distinct_values, 5);
        fetch_unique(20000);
        ASSERT_FINDINGS("unique_field(request_id)");
        hit(100);
        ASSERT_FINDINGS("");
    }
}

Test(rules, unique_field_is_found_after_a_long_healthy_life)
{
    FOR_EACH_SEED {
        serve(&(struct counter){0}, 5000 + pick(1000));
        hit(10000000);
        fetch_unique(2000);
        ASSERT_FINDINGS("unique_field(request_id)");
    }
}

Test(rules, unique_field_is_found_despite_a_steady_trickle_of_hits)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 50; i++) {
            fetch_unique(100);
            hit(1);
        }
        ASSERT_FINDINGS("unique_field(request_id)");
    }
}

Test(rules, unique_field_names_fields_that_are_unique_together)
{
    FOR_EACH_SEED {
        for (int64_t i = 0; i < 2000; i++) {
            set_key("row", i / 400 + 5 * pick(100), "column", i % 400, "layer", pick(1), NULL);
            miss(SEKALI_CAUSE_UNIQUE, i, 0);
        }
        ASSERT_FINDINGS("unique_field(column,row)");
        cr_assert(strstr(rig.findings[0].message, "together"));
    }
}

Test(rules, too_small_and_ttl_too_short_follow_the_recent_cause)
{
    FOR_EACH_SEED {
        rig.pooled = seed % 2;
        hit(10000000);
        miss_often(SEKALI_CAUSE_EVICTED, 2000);
        ASSERT_FINDINGS("too_small()");
        cr_assert_float_eq(rig.findings[0].hit_ratio, 0, 0.001);
        miss_often(SEKALI_CAUSE_EXPIRED, 2000);
        ASSERT_FINDINGS("ttl_too_short()");
        hit(500);
        ASSERT_FINDINGS("");
        miss_often(SEKALI_CAUSE_OTHER, 4000);
        ASSERT_FINDINGS("never_hits()");
    }
}

Test(rules, too_small_ends_when_the_limit_rises_until_more_is_evicted)
{
    const uint64_t seed = 1;
    rig_start(seed);
    miss_often(SEKALI_CAUSE_EVICTED, 3000);
    ASSERT_FINDINGS("too_small()");
    rig.limit = rig.findings[0].new_limit_mib << 20;
    ASSERT_FINDINGS("");
    rig.has_room = true;
    for (int i = 0; i < 30; i++) {
        miss_often(SEKALI_CAUSE_EVICTED, 100);
        ASSERT_FINDINGS("");
    }
    rig.has_room = false;
    miss_often(SEKALI_CAUSE_EVICTED, 100);
    ASSERT_FINDINGS("too_small()");
    cr_assert_eq(rig.findings[0].new_limit_mib, 16);

    rig.highest_limit = rig.limit;
    ASSERT_FINDINGS("too_small()");
    cr_assert(!rig.findings[0].subcommand && strstr(rig.findings[0].advice, "filesystem"));
}

Test(rules, bypassing_gives_the_reasons)
{
    const uint64_t seed = 1;
    rig_start(seed);
    rig_counters()[SEKALI_BYPASSED] = 9;
    ASSERT_FINDINGS("");
    rig_counters()[SEKALI_UNSTORED_TOO_LARGE] = 30;
    ASSERT_FINDINGS("bypassing()");
    cr_assert_str_eq(rig.findings[0].message,
                     "39 of the last 39 calls stored nothing: 9 bypassed the cache; 30 gave a "
                     "result too large for the store. The store takes values of up to 2 MiB.");
    cr_assert_str_eq(rig.findings[0].subcommand, "resize");
    cr_assert_lt(rig.findings[0].hit_ratio, 0);

    rig_counters()[SEKALI_BYPASSED] += 10000000;
    miss_often(SEKALI_CAUSE_UNIQUE, 1);
    ASSERT_FINDINGS("bypassing()");
    hit(500);
    ASSERT_FINDINGS("");
}

Test(rules, impure_lasts_until_verifications_agree)
{
    const uint64_t seed = 1;
    rig_start(seed);
    rig_counters()[SEKALI_VERIFIED] = 3;
    ASSERT_FINDINGS("");
    rig_counters()[SEKALI_VERIFY_MISMATCHES] = 1;
    miss_often(SEKALI_CAUSE_OTHER, 1);
    hit(2000);
    ASSERT_FINDINGS("impure()");
    rig_counters()[SEKALI_VERIFIED] += 200;
    ASSERT_FINDINGS("");
}

Test(rules, a_pooled_namespace_has_no_fields)
{
    const uint64_t seed = 1;
    rig_start(seed);
    rig.pooled = true;
    serve(&(struct counter){.extra = "mouse"}, 2000);
    ASSERT_FINDINGS("never_hits()");
    cr_assert_str_empty(field_named("total").name);
    cr_assert_str_empty(explain());
}

Test(rules, a_reset_forgets_one_namespace)
{
    const uint64_t seed = 1;
    rig_start(seed);
    for (rig.space = 0; rig.space < 2; rig.space++)
        serve(&(struct counter){.extra = "mouse"}, 1000);
    rig.space = 0;
    const struct diagnosis_subject subject = rig_subject();
    memset(rig_counters(), 0, sizeof rig.counters[0]);
    diagnosis_reset(&subject);
    ASSERT_FINDINGS("");
    cr_assert_str_empty(field_named("total").name);

    /* The same images again: had they been remembered, all would count as repeats. */
    serve(&(struct counter){.extra = "mouse"}, 1000);
    ASSERT_FINDINGS("needless_field(mouse_x,mouse_y)");
    cr_assert_lt(rig.findings[0].hit_ratio_without, 0.3);
    rig.space = 1;
    ASSERT_FINDINGS("needless_field(mouse_x,mouse_y)");
}

Test(rules, never_hits_names_a_field_that_only_lookups_have)
{
    const uint64_t seed = 1;
    rig_start(seed);
    const struct diagnosis_subject subject = rig_subject();
    for (int i = 0; i < 2000; i++) {
        set_key("id", I(i % 10), NULL);
        rig_counters()[SEKALI_MISSES]++;
        diagnosis_note_miss(&subject, rig.key);
        set_key("ID", I(i % 10), NULL);
        rig_counters()[SEKALI_STORED]++;
        diagnosis_note_result(&subject, rig.key,
                              &(struct diagnosis_result){i % 10, 1, SEKALI_CAUSE_NONE, NULL});
    }
    ASSERT_FINDINGS("never_hits(id)");
    cr_assert(strstr(rig.findings[0].message, "the last put lacked"));
}

Test(rules, never_hits_says_that_the_computation_fails)
{
    const uint64_t seed = 1;
    rig_start(seed);
    rig_counters()[SEKALI_MISSES] = rig_counters()[SEKALI_COMPUTE_FAILURES] = 2000;
    ASSERT_FINDINGS("never_hits()");
    cr_assert(strstr(rig.findings[0].message, "failed 2000 times"));
}
