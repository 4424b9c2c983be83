/* Seeded traffic with known right answers. With SEKALI_TEST_SEEDS set, it prints how often the
 * right finding was missed and how often a wrong one was given. */
#include "rig.h"

#include <criterion/criterion.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LOOKS = 100 }; /* at the findings, in each run */

TestSuite(rates, .fini = rig_stop);

__attribute__((format(printf, 1, 2))) static void set_text(const char *format, ...)
{
    char text[100];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    sekali_key_reset(rig.key, "test");
    sekali_key_str(rig.key, "key", text);
}

static void mouse(int number)
{
    static struct counter counter;
    if (number == 0)
        counter = (struct counter){.extra = "mouse", .sites = 3, .furthest = 100};
    serve(&counter, 1);
}

static void time_in_a_string(int number)
{
    const int page = (int)pick(50);
    set_text("page.%d.%d", page, number);
    fetch(page, 0);
}

static void time_in_a_query(int number)
{
    const int page = (int)pick(50), sort = (int)pick(2);
    set_text("/p/%d?sort=%d&t=%d", page, sort, number);
    fetch(page, sort);
}

static void time_in_a_map(int number)
{
    const int64_t page = pick(50);
    set_key(NULL);
    sekali_key_map(rig.key, "request");
    sekali_key_str(rig.key, NULL, "page");
    sekali_key_int(rig.key, NULL, page);
    sekali_key_str(rig.key, NULL, "time");
    sekali_key_int(rig.key, NULL, number);
    sekali_key_end(rig.key);
    fetch(page, 0);
}

static void time_beside_changing_data(int number)
{
    set_key("ts", I(number), NULL);
    fetch(number / 300, 0);
}

static void new_ids(int number)
{
    set_key("id", I(number), NULL);
    fetch(number, 0);
}

static void daily_job(int number)
{
    rig.seconds = 60;
    set_key("input", I(1), "run_id", I(number), NULL);
    fetch(1, 0);
}

/* Run by hand, with no minute between the runs. */
static void job_with_a_short_result(int number)
{
    rig.seconds = 1;
    set_key("input", I(1), "run_id", I(number), NULL);
    fetch(1, 0);
}

static void daily_job_for_three_cities(int number)
{
    rig.seconds = 60;
    set_key("city", I(number % 3), "run_id", I(number / 3), NULL);
    fetch(number % 3, 0);
}

static void popular_pages(int number)
{
    const int64_t page = pick_zipf(1e5, 0.8);
    set_key("release", I(number / 2000), "page", page, NULL);
    fetch(page, 0);
}

static void urls_whose_queries_matter(int number)
{
    (void)number;
    const int page = (int)pick(300), sort = (int)pick(4);
    set_text("/p/%d?sort=%d", page, sort);
    fetch(page, sort);
}

static void daily_job_with_new_data(int number)
{
    rig.seconds = 60;
    set_key("day", I(number), NULL);
    fetch(number, 0);
}

static void slow_search(int number)
{
    (void)number;
    const int64_t word = pick(500);
    rig.seconds = 0.1;
    set_key("word", word, NULL);
    fetch(word % 2 ? word : -1, 0);
}

static void slow_search_in_a_language(int number)
{
    (void)number;
    const int64_t word = pick(500);
    rig.seconds = 0.1;
    set_key("language", I(1), "word", word, NULL);
    fetch(word % 2 ? word : -1, 0);
}

/* As Python keys a function that is edited between runs, with no effect on its results. */
static void edited_function(int number, int calls_a_run)
{
    rig.seconds = 60;
    set_key("report()", I(number / calls_a_run), "city", I(number % calls_a_run), NULL);
    fetch(number % calls_a_run, 0);
}

static void edited_job(int number)
{
    edited_function(number, 1);
}

static void edited_job_for_many_cities(int number)
{
    edited_function(number, 50);
}

/* One user in 500 gets other pages. */
static void visit_pages(int number, int64_t languages)
{
    enum { PAGES = 20 };
    const bool is_admin = number % 500 == 100;
    const int64_t page = pick(PAGES), language = pick(languages);
    set_key("user", is_admin ? 0 : 1 + pick(499), "page", page, "language", language, NULL);
    fetch(page, is_admin);
}

static void an_admin(int number)
{
    visit_pages(number, 1);
}

static void an_admin_and_a_needless_field(int number)
{
    visit_pages(number, 3);
}

static const struct traffic {
    const char *name;
    void (*request)(int number);
    int64_t requests;
    const char *right;  /* at the end; NULL if there may be any finding */
    const char *spared; /* never called needless; NULL means all but the right ones */
} traffics[] = {
#define TRAFFIC(request, ...) {#request, request, __VA_ARGS__}
    TRAFFIC(mouse, 4000, "needless_field(mouse_x,mouse_y)", NULL),
    TRAFFIC(time_in_a_string, 4000, "never_hits(key)", NULL),
    TRAFFIC(time_in_a_query, 4000, "needless_field(key?t)", NULL),
    TRAFFIC(time_in_a_map, 4000, "needless_field(request[time])", NULL),
    TRAFFIC(time_beside_changing_data, 4000, "never_hits(ts)", NULL),
    TRAFFIC(new_ids, 4000, "unique_field(id)", NULL),
    TRAFFIC(daily_job, 5, "needless_field(run_id)", NULL),
    TRAFFIC(job_with_a_short_result, 5, "never_hits(run_id)", NULL),
    TRAFFIC(daily_job_for_three_cities, 9, "needless_field(run_id)", NULL),
    TRAFFIC(popular_pages, 4000, "", NULL),
    TRAFFIC(urls_whose_queries_matter, 4000, "", NULL),
    TRAFFIC(daily_job_with_new_data, 100, "", NULL),
    TRAFFIC(edited_job, 10, "", NULL),
    TRAFFIC(edited_job_for_many_cities, 1000, "", NULL),
    TRAFFIC(slow_search, 20, "", NULL),
    TRAFFIC(slow_search_in_a_language, 20, NULL, "word"),
    TRAFFIC(an_admin, 8000, NULL, "user"),
    TRAFFIC(an_admin_and_a_needless_field, 8000, NULL, "user"),
};

static bool is_false(const struct traffic *traffic, const char *found)
{
    if (traffic->spared)
        return strstr(found, "needless_field") && strstr(found, traffic->spared);
    return *found && (!traffic->right || strcmp(found, traffic->right) != 0);
}

Test(rates, of_missed_and_false_findings)
{
    for (size_t i = 0; i < sizeof traffics / sizeof *traffics; i++) {
        const struct traffic *traffic = &traffics[i];
        uint64_t missed = 0, wrong = 0, with_findings = 0;
        FOR_EACH_SEED {
            bool was_false = false, had_finding = false;
            for (int number = 0; number < traffic->requests; number++) {
                traffic->request(number);
                if (traffic->requests <= LOOKS || number % (traffic->requests / LOOKS) == 0) {
                    const char *found = diagnose();
                    was_false |= is_false(traffic, found);
                    had_finding |= *found != 0;
                }
            }
            with_findings += had_finding;
            wrong += was_false || is_false(traffic, diagnose());
            missed += traffic->right && *traffic->right && strcmp(diagnose(), traffic->right) != 0;
        }
        if (getenv("SEKALI_TEST_SEEDS"))
            printf("%-32s missed %d, false %d, any finding %d, of %d\n", traffic->name, (int)missed,
                   (int)wrong, (int)with_findings, (int)rig_seeds());
        cr_expect_eq(missed, 0, "%s: last found \"%s\"", traffic->name, diagnose());
        cr_expect_eq(wrong, 0, "%s", traffic->name);
    }
}

Test(rates, a_search_that_first_finds_nothing_keeps_its_word)
{
    for (uint64_t seed = 1; seed <= 2; seed++) {
        rig_start(seed);
        rig.seconds = 0.1;
        for (int word = 0; word < 10; word++) {
            set_key("word", I(word), seed == 1 ? NULL : "language", I(1), NULL);
            fetch(-1, 0);
        }
        ASSERT_FINDINGS(seed == 1 ? "" : "never_hits(word)");
    }
}

Test(rates, a_field_is_never_needless_once_it_has_changed_a_result)
{
    FOR_EACH_SEED {
        const int64_t languages = 1 + (int64_t)seed % 3;
        bool has_mattered = false;
        for (int number = 0; number < 8000; number++) {
            const int64_t user = pick(500), page = pick(20);
            set_key("user", user, "page", page, "language", pick(languages), NULL);
            fetch(page, user == 0);
            has_mattered |= user == 0;
            if (has_mattered && number % 20 == 0 &&
                is_false(&(struct traffic){.spared = "user"}, diagnose()))
                cr_assert_fail("seed %d, request %d: %s", (int)seed, number, diagnose());
        }
    }
}
