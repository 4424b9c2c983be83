/* needless_field: it names the right fields, prices them, and ends when the key is mended. */
#include "rig.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

#define MOUSE "needless_field(mouse_x,mouse_y)"
#define ASSERT_WITHOUT(expected)                                                                   \
    cr_assert_float_eq(rig.findings[0].hit_ratio_without, expected, 0.05, "seed %d: %s",           \
                       (int)seed, rig.findings[0].message)

TestSuite(needless, .fini = rig_stop);

Test(needless, names_the_mouse_whether_repeats_come_soon_or_late)
{
    const struct counter counters[] = {
        {.extra = "mouse"},
        {.extra = "mouse", .sites = 7, .furthest = 20},
        {.extra = "mouse", .sites = 50, .nearest = 300, .furthest = 700},
        {.extra = "mouse", .furthest = 100000},
    };
    for (size_t i = 0; i < sizeof counters / sizeof counters[0]; i++)
        FOR_EACH_SEED {
            struct counter counter = counters[i];
            rig.get_and_put = seed % 2;
            serve(&counter, 2000);
            ASSERT_FINDINGS(MOUSE);
            ASSERT_WITHOUT(0.2);
            cr_assert_lt(rig.findings[0].hit_ratio, 0.01);
        }
}

Test(needless, gives_each_field_its_verdict)
{
    FOR_EACH_SEED {
        serve(&(struct counter){.extra = "mouse"}, 2000);
        cr_assert_eq(field_named("mouse_x").verdict, SEKALI_FIELD_NEEDLESS);
        cr_assert_eq(field_named("total").verdict, SEKALI_FIELD_MATTERS);
        cr_assert_eq(field_named("site").verdict, SEKALI_FIELD_CONSTANT);
        cr_assert_float_eq((double)field_named("total").distinct_values, 820, 300);
    }
}

Test(needless, stays_right)
{
    const uint64_t seed = 1;
    const char *asked = getenv("SEKALI_TEST_LOOKUPS");
    struct counter counter = {.extra = "mouse", .sites = 5, .furthest = 400};
    rig_start(seed);
    for (long left = asked ? strtol(asked, NULL, 10) : 200000; left > 0; left -= 2500) {
        serve(&counter, 2500);
        ASSERT_FINDINGS(MOUSE);
        ASSERT_WITHOUT(0.2);
    }
}

Test(needless, comes_and_goes_with_the_mistake)
{
    FOR_EACH_SEED {
        struct counter counter = {.furthest = 10};
        serve(&counter, 10000);
        for (int mend = 0; mend < 2; mend++) {
            ASSERT_FINDINGS("");
            counter.extra = "mouse";
            serve(&counter, 2000);
            ASSERT_FINDINGS(MOUSE);
            ASSERT_WITHOUT(0.2);
            counter.extra = mend ? "mouse_x" : NULL; /* a constant is as good as no field */
            serve(&counter, 750);
        }
        ASSERT_FINDINGS("");
        cr_assert_str_empty(field_named("mouse_y").name);
    }
}

Test(needless, ends_when_there_are_only_hits)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 3000; i++) {
            const int64_t page = pick(5);
            set_key("page", page, "request_id", I(i), NULL);
            fetch(page, 0);
        }
        ASSERT_FINDINGS("needless_field(request_id)");
        ASSERT_WITHOUT(1);
        hit(1500);
        ASSERT_FINDINGS("");
    }
}

Test(needless, names_a_clock_that_ticks_slowly)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 2000; i++) {
            const int64_t page = pick(300);
            set_key("page", page, "time", I(i / 100), NULL);
            fetch(page, 0);
        }
        ASSERT_FINDINGS("needless_field(time)");
        cr_assert_gt(rig.findings[0].hit_ratio_without, 0.85);
    }
}

Test(needless, is_found_when_a_few_pages_come_one_after_another)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 2000; i++) {
            set_key("page", I(i / 400), "request_id", pick(INT64_MAX), NULL);
            fetch(i / 400, 0);
        }
        ASSERT_FINDINGS("needless_field(request_id)");
    }
}

Test(needless, names_a_field_with_few_values)
{
    FOR_EACH_SEED {
        struct counter counter = {.extra = "worker", .furthest = 50};
        for (int i = 0; i < 2000; i++) {
            counter.extra_value = pick(2);
            serve(&counter, 1);
        }
        ASSERT_FINDINGS("needless_field(worker)");
        cr_assert_float_eq(rig.findings[0].hit_ratio_without, 0.2, 0.08);
        cr_assert_eq(field_named("worker").distinct_values, 2);
    }
}

Test(needless, names_fields_that_only_the_repeats_carry)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 2000; i++) {
            const int64_t total = i - (i + 1) / 5;
            set_key("total", total, i % 5 == 4 ? "mouse_x" : NULL, pick(1920), "mouse_y",
                    pick(1080), NULL);
            fetch(total, 0);
        }
        ASSERT_FINDINGS(MOUSE);
        ASSERT_WITHOUT(0.2);
    }
}

Test(needless, sees_past_a_common_not_found)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 2000; i++) {
            const int64_t item = pick(200);
            set_key("item", item, "mouse_x", pick(1920), "mouse_y", pick(1080), NULL);
            fetch(item % 3 ? item : -1, 0);
        }
        ASSERT_FINDINGS(MOUSE);
    }
}

Test(needless, sees_past_a_function_with_two_results)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 2000; i++) {
            const int64_t number = pick(100);
            set_key("n", number, "request_id", I(i), NULL);
            fetch(number % 2, 0);
        }
        ASSERT_FINDINGS("needless_field(request_id)");
    }
}

Test(needless, spares_a_field_that_seldom_matters)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 40000; i++) {
            const int64_t page = i / 4;
            const int64_t language = pick(4);
            set_key("page", page, "language", language, NULL);
            fetch(page, page % 50 == 7 ? language : 0);
            if (i >= 1000 && i % 100 == 0)
                ASSERT_FINDINGS("");
        }
        cr_assert_eq(field_named("language").verdict, SEKALI_FIELD_MATTERS);
    }
}

Test(needless, is_dropped_when_the_field_changes_a_result)
{
    FOR_EACH_SEED {
        struct counter counter = {.extra = "theme"};
        for (; counter.extra_value < 2000; counter.extra_value++)
            serve(&counter, 1);
        ASSERT_FINDINGS("needless_field(theme)");
        for (int theme = 0; theme < 2; theme++) {
            set_key("total", I(-1), "theme", I(theme), NULL);
            fetch(-1, theme);
        }
        ASSERT_FINDINGS("never_hits(theme)");
    }
}

Test(needless, gives_no_advice_when_results_change_by_themselves)
{
    FOR_EACH_SEED {
        for (int i = 0; i < 4000; i++) {
            const int64_t page = pick(20);
            set_key("page", page, "time", I(i), NULL);
            fetch(page, i / 700);
        }
        ASSERT_FINDINGS("never_hits(time)");
        ASSERT_WITHOUT(0.97);
    }
}

Test(needless, names_the_timestamp_of_one_large_page)
{
    FOR_EACH_SEED {
        rig.value_size = 5000;
        for (int i = 0; i < 2000; i++) {
            set_key("page", I(0), "time", I(i), NULL);
            fetch(0, 0);
        }
        ASSERT_FINDINGS("needless_field(time)");
    }
}

Test(needless, is_found_in_200_namespaces_of_32_fields_at_once)
{
    const uint64_t seed = 1;
    rig_start(seed);
    char names[30][16];
    for (int field = 0; field < 30; field++)
        (void)snprintf(names[field], sizeof names[0], "option_%d", field);
    for (int i = 0; i < 1000; i++)
        for (rig.space = 0; rig.space < 200; rig.space++) {
            const int64_t total = i - (i + 1) / 5;
            set_key("total", total, "session", pick(1000000), NULL);
            for (int field = 0; field < 30; field++)
                sekali_key_int(rig.key, names[field], field < 3 ? total % 7 : field);
            miss(SEKALI_CAUSE_UNIQUE, total, 0);
        }
    for (rig.space = 0; rig.space < 200; rig.space++) {
        ASSERT_FINDINGS("needless_field(session)");
        ASSERT_WITHOUT(0.2);
        cr_assert_eq(field_named("option_29").verdict, SEKALI_FIELD_CONSTANT);
    }
}

Test(needless, is_found_beside_a_namespace_200_times_as_busy)
{
    const uint64_t seed = 1;
    struct counter quiet = {.extra = "mouse", .nearest = 100, .furthest = 200};
    rig_start(seed);
    for (int i = 0; i < 2000; i++) {
        rig.space = 1;
        for (int j = 0; j < 200; j++) {
            set_key("id", I(i * 200 + j), NULL);
            miss(SEKALI_CAUSE_UNIQUE, i, j);
        }
        rig.space = 2;
        serve(&quiet, 1);
    }
    ASSERT_FINDINGS(MOUSE);
    ASSERT_WITHOUT(0.2);
}

Test(needless, pools_the_fields_past_the_limit)
{
    const uint64_t seed = 1;
    rig_start(seed);
    for (int i = 0; i < 2000; i++) {
        set_key("a_total", I(i / 2), "z_session", I(i), NULL);
        for (char name[] = "f0"; name[1] < '0' + 50; name[1]++)
            sekali_key_int(rig.key, name, 0);
        fetch(i / 2, 0);
    }
    ASSERT_FINDINGS("never_hits((other fields))");
}
