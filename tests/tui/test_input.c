/* Sorting, filtering, selection and the key table. */
#include "samples.h"

#include "input.h"

#include <criterion/criterion.h>
#include <locale.h>
#include <stdio.h>

static struct monitor monitor;

static void observe(double seconds, uint64_t apples, uint64_t eclairs, uint64_t melons)
{
    struct sample sample = sample_at(seconds);
    add_namespace(&sample, "apples", apples, 0);
    add_namespace(&sample, "Éclairs", 0, eclairs);
    add_namespace(&sample, "melons", melons, 1);
    add_finding(&sample, "Éclairs", "Nothing hits.");
    add_flight(&sample, "apples", 1);
    add_flight(&sample, "melons", 9);
    monitor_update(&monitor, sample);
}

static void start(void)
{
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
    monitor_init(&monitor, "/store", NULL);
    observe(0, 10, 20, 30);
}

static void stop(void)
{
    monitor_free(&monitor);
}

TestSuite(input, .init = start, .fini = stop);

/* The names in the current list, with ">" before the cursor's. */
static void expect_list(const char *expected)
{
    char text[SEKALI_TEXT_SIZE] = "";
    const struct list *list = &monitor.lists[monitor.tab];
    for (size_t i = 0, size = 0; i < list->count; i++)
        size += snprintf(text + size, sizeof text - size, "%s%s%s", i ? " " : "",
                         i == list->cursor ? ">" : "", list->items[i].name_space);
    cr_assert_str_eq(text, expected);
}

Test(input, the_busiest_namespace_comes_first_until_the_order_is_changed)
{
    expect_list(">melons Éclairs apples");
    type_keys(&monitor, L"r");
    expect_list(">apples Éclairs melons");
    type_keys(&monitor, L"<");
    cr_assert_eq(monitor.sort_column, COLUMN_RATIO);
    expect_list(">apples melons Éclairs");
}

Test(input, idle_namespaces_sort_last_in_both_directions)
{
    type_keys(&monitor, L"<<");
    cr_assert_eq(monitor.sort_column, COLUMN_RATIO_NOW);
    observe(1, 10, 25, 35);
    expect_list(">melons Éclairs apples");
    type_keys(&monitor, L"r");
    expect_list(">Éclairs melons apples");
}

Test(input, the_cursor_follows_its_namespace_once_it_was_moved)
{
    observe(1, 10, 40, 30);
    expect_list(">Éclairs melons apples");
    type_keys(&monitor, L"jjjj");
    observe(2, 99, 40, 30);
    expect_list(">apples Éclairs melons");
}

Test(input, the_filter_ignores_case_and_takes_keys_as_letters)
{
    type_keys(&monitor, L"/éCLq");
    cr_assert_eq(monitor.request, REQUEST_NONE);
    expect_list("");
    type_keys(&monitor, L"\x7f\r");
    expect_list(">Éclairs");
    type_keys(&monitor, L"\t\t\t");
    expect_list("");
    type_keys(&monitor, L"\r\x1b");
    expect_list(">melons apples");
}

Test(input, enter_opens_from_each_list_and_escape_goes_back_one_step)
{
    type_keys(&monitor, L"\t\r");
    cr_assert_str_eq(monitor.opened, "Éclairs");
    type_keys(&monitor, L"?\x1b");
    cr_assert_eq(monitor_screen(&monitor), SCREEN_NAMESPACE);
    type_keys(&monitor, L"\x1b\t\tj\r");
    cr_assert_str_eq(monitor.opened, "apples");
}

Test(input, the_interval_steps_within_its_limits)
{
    monitor.interval_ms = 1500;
    type_keys(&monitor, L"+");
    cr_assert_eq(monitor.interval_ms, 2000);
    type_keys(&monitor, L"++++++++");
    cr_assert_eq(monitor.interval_ms, LONGEST_INTERVAL_MS);
    type_keys(&monitor, L"------------");
    cr_assert_eq(monitor.interval_ms, SHORTEST_INTERVAL_MS);
}

static bool share_a_key(const struct binding *a, const struct binding *b)
{
    for (int i = 0; i < KEYS_PER_BINDING && a->keys[i]; i++)
        for (int j = 0; j < KEYS_PER_BINDING; j++)
            if (a->keys[i] == b->keys[j])
                return true;
    return false;
}

Test(input, no_binding_hides_another_or_is_hinted_where_it_does_not_work)
{
    for (const struct binding *a = bindings; a < bindings + binding_count; a++) {
        cr_expect_eq(a->hinted_on & ~a->works_on, 0, "%s", a->help);
        for (const struct binding *b = bindings; b < a; b++)
            cr_expect_not((a->works_on & b->works_on) && share_a_key(a, b), "%s", a->help);
    }
}
