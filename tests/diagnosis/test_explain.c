/* Why one key missed. */
#include "rig.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static void start(void)
{
    rig_start(1);
}

TestSuite(explain, .init = start, .fini = rig_stop);

static void set_command(const char *file, int64_t argument, int64_t content)
{
    set_key("program", I(1), "cwd", I(1), "arg1", argument, file, content, NULL);
}

static void run_on_many_files(int count)
{
    for (int i = 0; i < count; i++) {
        char file[40];
        (void)snprintf(file, sizeof file, "reports/%d.csv", i);
        set_command(file, 100 + i, i);
        fetch(i, 0);
    }
}

Test(explain, has_nothing_to_say_about_the_first_key)
{
    set_command("orders.csv", 1, 1);
    cr_assert_str_empty(explain());
}

Test(explain, compares_with_the_nearest_key_not_the_last)
{
    set_command("orders.csv", 1, 1);
    fetch(0, 0);
    run_on_many_files(10);
    set_command("orders.csv", 1, 2);
    cr_assert_str_eq(explain(), "orders.csv changed");
}

Test(explain, tells_changed_from_new_and_gone)
{
    set_key("a", I(1), "b", I(1), "c", I(1), "$LANG", I(1), NULL);
    fetch(0, 0);
    set_key("a", I(2), "b", I(2), "c", I(1), "d", I(1), NULL);
    cr_assert_str_eq(explain(), "a and b changed; d is new; $LANG is gone");
}

Test(explain, does_not_call_a_field_past_the_limit_gone)
{
    set_key("program", I(1), NULL);
    fetch(0, 0);
    for (char name[] = "a0"; name[1] < '0' + 40; name[1]++)
        sekali_key_int(rig.key, name, 0);
    cr_assert_not_null(strstr(explain(), "are new"));
    cr_assert_null(strstr(explain(), "gone"));
}

Test(explain, outlives_busy_namespaces_and_thousands_of_names)
{
    set_command("orders.csv", 1, 1);
    fetch(0, 0);
    for (rig.space = 2; rig.space < 6; rig.space++)
        run_on_many_files(10000);
    rig.space = 5;
    set_command("reports/9999.csv", 100 + 9999, -1);
    cr_assert_str_eq(explain(), "reports/9999.csv changed");
    cr_assert_eq(field_named("cwd").verdict, SEKALI_FIELD_CONSTANT);

    rig.space = 1;
    set_command("orders.csv", 1, 2);
    cr_assert_str_eq(explain(), "orders.csv changed");
    fetch(1, 0);
    cr_assert_eq(field_named("orders.csv").distinct_values, 2);
}

Test(explain, keeps_long_names_distinct_and_whole_characters)
{
    char names[2][200];
    for (int i = 0; i < 2; i++) {
        char *end = stpcpy(names[i], "x");
        while (end - names[i] < 150)
            end = stpcpy(end, "é");
        (void)sprintf(end, "%d", i);
    }
    set_key(names[0], I(1), names[1], I(1), NULL);
    fetch(0, 0);
    set_key(names[0], I(1), names[1], I(2), NULL);
    const char *why = explain();
    const char *cut = strchr(why, '~');
    cr_assert_not_null(cut);
    cr_assert_eq((cut - why) % 2, 1);
    cr_assert_eq(strncmp(why, names[1], cut - why), 0);
    cr_assert_str_eq(cut + strlen("~12345678"), " changed");
}

Test(explain, counts_the_names_that_do_not_fit)
{
    for (int value = 0; value < 2; value++) {
        set_key(NULL);
        for (char name[] = "a rather long name A"; name[19] <= 'T'; name[19]++)
            sekali_key_int(rig.key, name, value);
        if (value == 0)
            fetch(0, 0);
    }
    cr_assert(strstr(explain(), "name F and 14 more changed"), "%s", explain());
}

Test(explain, names_a_new_release_for_each_key_that_it_ended)
{
    for (int64_t release = 0; release < 2; release++)
        for (int64_t day = 1; day <= 3; day++) {
            set_key("day", day, "release", release, NULL);
            if (release)
                cr_assert_str_eq(explain(), "release changed");
            fetch(day, release);
        }
}
