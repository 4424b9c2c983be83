/* The parts of maps and queries. */
#include "rig.h"

#include "diagnosis/parts.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

TestSuite(parts, .fini = rig_stop);

Test(parts, no_value_reaches_the_store_or_a_reason)
{
    rig_start(1);
    for (int i = 0; i < 2000; i++) {
        char url[100];
        (void)snprintf(url, sizeof url, "/SECRET?SECRET&SECRET1234=%d&t=SECRET%d", i % 2, i);
        set_key(NULL);
        sekali_key_str(rig.key, "url", url);
        sekali_key_map(rig.key, "roles");
        sekali_key_str(rig.key, NULL, i % 7 ? "SECRETalice" : "SECRETbob");
        sekali_key_bool(rig.key, NULL, true);
        sekali_key_end(rig.key);
        cr_assert_null(strstr(explain(), "SECRET"), "%s", explain());
        fetch(i % 2, i % 7 == 0);
    }
    cr_assert_not_null(memmem(rig.memory, DIAGNOSIS_BYTES, "url?t", strlen("url?t")));
    cr_assert_null(memmem(rig.memory, DIAGNOSIS_BYTES, "SECRET", strlen("SECRET")));
}

Test(parts, the_users_in_a_map_of_scores_are_not_stored)
{
    const uint64_t seed = 1;
    rig_start(seed);
    for (int i = 0; i < 3000; i++) {
        const int64_t page = pick(40);
        char user[] = "SECRETa";
        user[6] += (char)(i % 26);
        set_key("page", page, NULL);
        sekali_key_map(rig.key, "scores");
        sekali_key_str(rig.key, NULL, user);
        sekali_key_int(rig.key, NULL, i);
        sekali_key_end(rig.key);
        cr_assert_null(strstr(explain(), "SECRET"), "%s", explain());
        fetch(page, 0);
    }
    cr_assert_null(memmem(rig.memory, DIAGNOSIS_BYTES, "SECRET", strlen("SECRET")));
    ASSERT_FINDINGS("needless_field((rare items))");
}

static void add_random_text(const char *name)
{
    char text[300];
    const size_t size = (size_t)(pick(10) ? pick(6) : pick(sizeof text));
    for (size_t i = 0; i < size; i++)
        text[i] = "ab?&==1[\xff"[pick(10)];
    sekali_key_strn(rig.key, name, text, size);
}

static void add_random_item(int depth)
{
    if (depth > 4 || pick(2)) {
        add_random_text("field");
        return;
    }
    sekali_key_map(rig.key, "field");
    for (int64_t pairs = pick(5); pairs > 0; pairs--) {
        add_random_text(NULL);
        add_random_item(depth + 1);
    }
    sekali_key_end(rig.key);
}

Test(parts, random_fields_give_distinct_printable_names_within_the_room)
{
    size_t total = 0;
    rig_start(1);
    for (int round = 0; round < 100000; round++) {
        struct key_field field;
        struct parts parts = {.room = (size_t)pick(DIAGNOSIS_FIELDS + 1)};
        set_key(NULL);
        add_random_item(0);
        key_fields(rig.key, &field, 1);
        parts_split(&field, &parts);
        bool is_sound = parts.count <= parts.room;
        for (size_t i = 0; i < parts.count; i++) {
            is_sound &= strspn(parts.names[i], "fieldab1?[]") == parts.fields[i].name_size;
            for (size_t j = 0; j < i; j++)
                is_sound &= strcmp(parts.names[i], parts.names[j]) != 0;
        }
        if (!is_sound)
            cr_assert_fail("round %d", round);
        total += parts.count;
    }
    cr_assert_gt(total, 5000);
}
