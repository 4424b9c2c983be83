/* The list of recent misses. */
#include "rig.h"

#include "diagnosis/recent.h"

#include <criterion/criterion.h>
#include <string.h>

static struct diagnosis_subject subject;
static struct recent_miss misses[RECENT_MOST];

static void start(void)
{
    rig_start(1);
    subject = rig_subject();
}

TestSuite(recent, .init = start, .fini = rig_stop);

Test(recent, a_flood_of_cheap_misses_leaves_the_costly_one)
{
    recent_add(&subject, "orders.csv changed", "used the network", 1800);
    for (int i = 0; i < 10000; i++)
        recent_add(&subject, "page changed", NULL, (double)pick(3000) / 1000 - 1);
    const size_t count = recent_list(rig.memory, misses);
    cr_assert_eq(count, 3 * RECENT_RING_RECORDS + 1);
    cr_assert_str_eq(misses[count - 1].text, "orders.csv changed; not stored: used the network");
    diagnosis_reset(&subject);
    cr_assert_eq(recent_list(rig.memory, misses), 0);
}

Test(recent, a_long_reason_leaves_room_for_the_outcome)
{
    char why[SEKALI_TEXT_SIZE] = "";
    memset(why, 'x', sizeof why - 1);
    recent_add(&subject, why, "used the network", 1);
    cr_assert_eq(recent_list(rig.memory, misses), 1);
    cr_assert(strstr(misses[0].text, "x...; not stored: used the network"));
}

Test(recent, a_torn_record_is_passed_over)
{
    recent_add(&subject, "expired", NULL, -1);
    cr_assert_eq(recent_list(rig.memory, misses), 1);
    block_of(&subject)->recent[0].records[0][3] ^= 1;
    cr_assert_eq(recent_list(rig.memory, misses), 0);
}
