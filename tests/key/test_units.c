/* Sizes and durations: what is accepted, refused and shown. */
#include "sekali.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct example {
    const char *text;
    uint64_t amount;
};

Test(units, sizes)
{
    const struct example good[] = {
        {"0", 0},          {"512K", 512 << 10},    {" 16 MB\r\n", 16 << 20},
        {"1.5g", 3 << 29}, {"16MiB", 16 << 20},    {".5k", 512},
        {"0.1k", 103},     {"3\xc2\xa0 bytes", 3}, {"18446744073709551615", UINT64_MAX}};
    const char *bad[] = {"",    "M",   "-1",   "1,5G",  "1.5", "1.",
                         "16E", "1e3", "1M1K", "1 000", NULL,  "18446744073709551616"};
    uint64_t bytes;
    for (size_t at = 0; at < COUNT(good); at++)
        cr_expect(sekali_parse_size(good[at].text, &bytes) == SEKALI_OK && bytes == good[at].amount,
                  "%s", good[at].text);
    for (size_t at = 0; at < COUNT(bad); at++)
        cr_expect_eq(sekali_parse_size(bad[at], &bytes), SEKALI_INVALID, "row %zu", at);
}

Test(units, durations)
{
    const struct example good[] = {
        {"0", 0},         {"1.5", 1500}, {"250ms", 250},        {"1h 30M", 5400000},
        {"5min", 300000}, {"0.1ms", 1},  {"2 days", 172800000}, {"Forever", SEKALI_FOREVER}};
    const char *bad[] = {"",   "h",   "-1s",  "1h30",       "30m1h",       "1s1s",
                         NULL, "1mo", "1,5s", "forever 1s", "9999999999y", "9223372036854775807ms"};
    int64_t ms;
    for (size_t at = 0; at < COUNT(good); at++)
        cr_expect(sekali_parse_duration(good[at].text, &ms) == SEKALI_OK &&
                      (uint64_t)ms == good[at].amount,
                  "%s", good[at].text);
    for (size_t at = 0; at < COUNT(bad); at++)
        cr_expect_eq(sekali_parse_duration(bad[at], &ms), SEKALI_INVALID, "row %zu", at);
}

Test(units, rounding_carries_into_the_next_unit)
{
    char text[SEKALI_UNIT_TEXT_SIZE];
    cr_expect_str_eq(sekali_format_size(3 << 19, text), "1.5 MiB");
    cr_expect_str_eq(sekali_format_size((1 << 20) - 1, text), "1 MiB");
    cr_expect_str_eq(sekali_format_size(UINT64_MAX, text), "16 EiB");
    cr_expect_str_eq(sekali_format_duration(125, text), "2m05s");
    cr_expect_str_eq(sekali_format_duration(3599.9, text), "1h");
    cr_expect_str_eq(sekali_format_duration(NAN, text), "0s");
    cr_expect_str_eq(sekali_format_duration(INFINITY, text), "forever");
}

static bool is_near(double shown, double amount)
{
    return shown >= amount * 0.95 && shown <= amount * 1.05;
}

Test(units, fuzzed_text_is_refused_or_survives_being_shown)
{
    static const char alphabet[] = "0011599..  ,-kKmMsshdib\xc2\xa0";
    unsigned seed = 1, accepted = 0;
    for (int round = 0; round < 200000; round++) {
        char text[10] = {0}, shown[SEKALI_UNIT_TEXT_SIZE];
        for (int at = rand_r(&seed) % 10; at-- > 0;)
            text[at] = alphabet[rand_r(&seed) % (sizeof alphabet - 1)];
        uint64_t bytes, bytes_again;
        int64_t ms, ms_again;
        accepted += sekali_parse_size(text, &bytes) == SEKALI_OK;
        if (sekali_parse_size(text, &bytes) == SEKALI_OK &&
            (strpbrk(text, ",-") ||
             sekali_parse_size(sekali_format_size(bytes, shown), &bytes_again) ||
             !is_near((double)bytes_again, (double)bytes)))
            cr_assert_fail("size %s", text);
        if (sekali_parse_duration(text, &ms) == SEKALI_OK &&
            (strpbrk(text, ",-") ||
             sekali_parse_duration(sekali_format_duration((double)ms / 1000, shown), &ms_again) ||
             !is_near((double)ms_again, (double)ms)))
            cr_assert_fail("duration %s", text);
    }
    cr_assert_gt(accepted, 1000);
}
