/* Traffic with sound keys. It gets no finding, or only never_hits if its keys never come back. */
#include "rig.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(healthy, .fini = rig_stop);

static void assert_never_found(void (*request)(int64_t number))
{
    FOR_EACH_SEED {
        rig.get_and_put = seed % 2;
        for (int64_t number = 0; number < 20000; number++) {
            request(number);
            if (number % 50 == 0 &&
                (rig_counters()[SEKALI_HITS] || !strstr(diagnose(), "never_hits")))
                ASSERT_FINDINGS("");
        }
    }
}

#define NEVER_FOUND(name)                                                                          \
    static void name(int64_t number);                                                              \
    Test(healthy, name)                                                                            \
    {                                                                                              \
        assert_never_found(name);                                                                  \
    }                                                                                              \
    static void name(__attribute__((unused)) int64_t number)

static void fetch_item(int64_t item, int64_t result)
{
    set_key("release", I(1), "item", item, NULL);
    fetch(result, 0);
}

static void fetch_distinct(int64_t item)
{
    fetch_item(item, item);
}

NEVER_FOUND(the_counter_without_the_mouse)
{
    static struct counter counter;
    if (number == 0)
        counter = (struct counter){.sites = 4, .furthest = 300};
    serve(&counter, 1);
}

NEVER_FOUND(uniform_warm_up_of_10000_keys)
{
    fetch_distinct(pick(10000));
}

NEVER_FOUND(uniform_warm_up_of_100000_keys)
{
    fetch_distinct(pick(100000));
}

NEVER_FOUND(zipf_warm_up_of_a_million_keys)
{
    fetch_distinct(pick_zipf(1e6, 0.8));
}

NEVER_FOUND(nearly_flat_zipf_warm_up)
{
    fetch_distinct(pick_zipf(1e6, 0.6));
}

NEVER_FOUND(a_first_pass_over_1500_keys_after_each_deploy)
{
    set_key("release", number / 5000, "item", number % 5000 % 1500, NULL);
    fetch(number / 5000, number % 5000 % 1500);
}

NEVER_FOUND(is_it_even)
{
    fetch_item(number, number % 2);
}

NEVER_FOUND(is_it_rare)
{
    const int64_t item = pick(1000000000);
    fetch_item(item, item % 500 == 0);
}

NEVER_FOUND(the_day_of_a_time)
{
    fetch_item(number, number / 3000);
}

NEVER_FOUND(the_larger_of_two)
{
    const int64_t a = pick(300);
    const int64_t b = pick(300);
    set_key("a", a, "b", b, NULL);
    fetch(a > b ? a : b, 0);
}

NEVER_FOUND(a_permission_that_is_seldom_given)
{
    const int64_t user = pick(100);
    const int64_t document = pick(2000);
    const int64_t action = pick(3);
    set_key("user", user, "document", document, "action", action, NULL);
    fetch(document % 100 == user && action < 2, 0);
}

NEVER_FOUND(always_not_found)
{
    fetch_item(number, -1);
}

NEVER_FOUND(mostly_not_found)
{
    const int64_t item = pick(50000);
    fetch_item(item, item % 20 ? -1 : item);
}

NEVER_FOUND(one_large_placeholder_while_warming_up)
{
    rig.value_size = 5000;
    fetch_item(pick(50000), -1);
}

NEVER_FOUND(a_ttl_that_costs_one_lookup_in_ten)
{
    set_key("item", number % 100, NULL);
    hit(9);
    miss(SEKALI_CAUSE_EXPIRED, number % 100, 0);
}

NEVER_FOUND(a_deploy_that_changes_no_result)
{
    const int64_t item = pick(400);
    set_key("release", number / 4000, "item", item, NULL);
    fetch(item, 0);
}
