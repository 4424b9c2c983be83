/* Keys without files: what tells them apart, and their errors. */
#include "files/fields.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

typedef unsigned char digest[SEKALI_DIGEST_SIZE];

static void add_look_alike(sekali_key *key, int which)
{
    if (which < 2)
        sekali_key_int(key, "v", which);
    else if (which < 5)
        sekali_key_float(key, "v", (double[]){0.0, -0.0, 1.0}[which - 2]);
    else if (which < 7)
        sekali_key_bool(key, "v", which - 5);
    else if (which < 10)
        sekali_key_str(key, "v", (const char *[]){NULL, "", "1"}[which - 7]);
    else
        sekali_key_bytes(key, "v", "1", (size_t)which - 10);
}

Test(fields, look_alikes_differ_alone_and_in_lists)
{
    digest seen[36];
    for (int at = 0; at < 36; at++) {
        sekali_key *key = sekali_key_new("t");
        for (int depth = 0; depth < at / 12; depth++)
            sekali_key_list(key, "v");
        add_look_alike(key, at % 12);
        for (int depth = 0; depth < at / 12; depth++)
            sekali_key_end(key);
        cr_assert_eq(sekali_key_digest(key, seen[at]), SEKALI_OK);
        for (int other = 0; other < at; other++)
            cr_assert_arr_neq(seen[at], seen[other], sizeof(digest));
        sekali_key_free(key);
    }
}

Test(fields, no_two_cuts_of_a_text_give_one_key)
{
    static const char text[] = "\1a\1s\1:\1s";
    digest seen[165];
    int count = 0;
    for (int first = 0; first <= 8; first++)
        for (int second = first; second <= 8; second++)
            for (int third = second; third <= 8; third++, count++) {
                char name_space[9] = {0};
                sekali_key *key = sekali_key_new(memcpy(name_space, text, first));
                sekali_key_strn(key, "a", text + first, second - first);
                sekali_key_strn(key, "b", text + second, third - second);
                sekali_key_str(key, "c", text + third);
                cr_assert_eq(sekali_key_digest(key, seen[count]), SEKALI_OK);
                for (int other = 0; other < count; other++)
                    cr_assert(memcmp(seen[count], seen[other], sizeof(digest)) != 0);
                sekali_key_free(key);
            }
}

Test(fields, many_fields_give_one_key_in_any_order, .timeout = 60)
{
    const int64_t count = 100000, strides[] = {1, count - 1, 61803};
    struct key_id ids[3];
    sekali_key *key = sekali_key_new("t");
    for (int order = 0; order < 3; order++) {
        sekali_key_reset(key, "t");
        for (int64_t at = 0; at < count; at++) {
            char name[32];
            snprintf(name, sizeof name, "field %06d", (int)(at * strides[order] % count));
            sekali_key_str(key, name, name);
        }
        cr_assert_eq(key_resolve(key, NULL, &ids[order]), SEKALI_OK);
        cr_assert_arr_eq(&ids[order], &ids[0], sizeof *ids);
        struct key_field fields[2];
        cr_assert_eq(key_fields(key, fields, 2), (size_t)count);
        cr_assert_arr_eq(fields[1].name, "field 000001", 12);
        cr_assert_neq(fields[0].value_hash, fields[1].value_hash);
        sekali_key_null(key, "field 050000");
        cr_assert_eq(sekali_key_status(key), SEKALI_INVALID);
    }
    sekali_key_free(key);
}

Test(fields, the_locator_ignores_the_order_too_at_every_length)
{
    char text[256] = "";
    sekali_key *key = sekali_key_new("t");
    for (size_t size = 0; size < sizeof text; size++) {
        struct key_id ids[2];
        for (int order = 0; order < 2; order++) {
            sekali_key_reset(key, "t");
            sekali_key_strn(key, order ? "a" : "b", text, order ? size : 0);
            sekali_key_strn(key, order ? "b" : "a", text, order ? 0 : size);
            cr_assert_eq(key_resolve(key, NULL, &ids[order]), SEKALI_OK);
        }
        cr_assert_arr_eq(&ids[0], &ids[1], sizeof *ids);
    }
    sekali_key_free(key);
}

static void expect_invalid(sekali_key *key, const char *text)
{
    struct key_id unused;
    size_t size;
    cr_expect_eq(key_resolve(key, NULL, &unused), SEKALI_INVALID);
    cr_expect(strstr(sekali_key_status_text(key), text), "%s", sekali_key_status_text(key));
    cr_expect(key_namespace(key, &size)[0] == 't' && size == 1);
    sekali_key_reset(key, "t");
    cr_expect_eq(sekali_key_status(key), SEKALI_OK);
}

Test(fields, errors_name_their_cause_and_keep_the_namespace)
{
    sekali_key *key = sekali_key_new("t");
    sekali_key_int(key, "a", 1);
    sekali_key_int(key, "b", 1);
    sekali_key_int(key, "a", 1);
    sekali_key_reject(key, "later");
    expect_invalid(key, "\"a\" is used twice");
    sekali_key_reject(key, "a socket");
    expect_invalid(key, "a socket");
    sekali_key_list(key, "v");
    expect_invalid(key, "lacks sekali_key_end");
    sekali_key_end(key);
    expect_invalid(key, "no group open");
    sekali_key_map(key, "v");
    sekali_key_null(key, NULL);
    sekali_key_end(key);
    expect_invalid(key, "no value");
    for (int depth = 0; depth < 65; depth++)
        sekali_key_list(key, "v");
    expect_invalid(key, "64 deep");
    sekali_key_list(key, "v");
    sekali_key_file(key, NULL, "x");
    expect_invalid(key, "inside a group");
    sekali_key_glob(key, "v", "{1..9}.csv");
    expect_invalid(key, "range");
    sekali_key_free(key);
    cr_expect_eq(sekali_key_status(NULL), SEKALI_NO_MEMORY);
}
