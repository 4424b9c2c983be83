/* What is drawn, at every size and whatever the names, numbers and keys. */
#include "samples.h"

#include "input.h"
#include "view.h"
#include "view_parts.h"

#include <criterion/criterion.h>
#include <locale.h>
#include <string.h>
#include <wctype.h>

static struct monitor monitor;
static char *screen;

static void start(void)
{
    cr_assert(setlocale(LC_CTYPE, "C.UTF-8"));
    monitor_init(&monitor, "/store", NULL);
}

static void stop(void)
{
    monitor_free(&monitor);
    free(screen);
}

TestSuite(view, .init = start, .fini = stop);

static bool line_is_sound(const struct canvas *canvas, int y)
{
    int width = 0;
    for (int x = 0; x < canvas->width; x++) {
        for (const wchar_t *c = canvas_cell(canvas, x, y)->text; *c; c++) {
            if (!iswprint(*c) || (!canvas->unicode && *c > '~'))
                return false;
            width += wcwidth(*c);
        }
    }
    return width == canvas->width;
}

static void capture(struct canvas canvas)
{
    for (int y = 0; y < canvas.height; y++)
        if (!line_is_sound(&canvas, y))
            cr_assert_fail("line %d of %dx%d", y, canvas.width, canvas.height);
    free(screen);
    size_t size;
    FILE *file = open_memstream(&screen, &size);
    canvas_print(&canvas, file);
    fclose(file);
    canvas_free(&canvas);
}

static void draw(int width, int height)
{
    struct canvas canvas = canvas_new(width, height);
    view_screen(&canvas, &monitor);
    capture(canvas);
}

static void expect_text(const char *text)
{
    cr_assert(strstr(screen, text), "no \"%s\" in\n%s", text, screen);
}

static void observe_many(int namespaces, int findings)
{
    struct sample sample = sample_at(0);
    for (int i = 0; i < namespaces; i++) {
        char name[sizeof "n-2147483648"];
        snprintf(name, sizeof name, "n%03d", i);
        add_namespace(&sample, name, 1000 - i, 1);
        if (i < findings)
            add_finding(&sample, name, "The field session never repeats, so that nothing hits.");
    }
    monitor_update(&monitor, sample);
}

Test(view, findings_stay_in_sight_beside_a_long_table)
{
    observe_many(200, 1);
    draw(80, 24);
    expect_text("so that nothing hits.");
    draw(40, 12);
    expect_text("Leave it out of the key.");
    expect_text("RAM [");
    expect_text(" unique");
    observe_many(200, 50);
    draw(80, 24);
    expect_text("more findings");
    expect_text("Leave it out of the key.");
}

Test(view, a_small_screen_labels_its_numbers_and_cuts_none_short)
{
    observe_many(200, 50);
    draw(40, 12);
    expect_text("LOOKUPS 1001  HIT% 99.9%");
    type_keys(&monitor, L"\r");
    draw(40, 40);
    expect_text(" 1001\n");
    type_keys(&monitor, L"\t\t\t");
    draw(40, 12);
    expect_text("WAITERS");
}

Test(view, joined_emoji_are_drawn_apart_since_terminals_disagree_on_their_width)
{
    struct sample sample = sample_at(0);
    add_namespace(&sample, "👩\u200d👧", 1, 1);
    monitor_update(&monitor, sample);
    draw(80, 24);
    expect_text("👩👧");
}

Test(view, the_graph_stacks_hits_and_both_kinds_of_misses_on_one_scale)
{
    for (uint64_t second = 0; second < 2; second++) {
        struct sample sample = sample_at((double)second);
        add_namespace(&sample, "pages", 100 * second, 200 * second);
        sample.namespaces[0].counters[SEKALI_MISSES_UNIQUE] /= 2;
        monitor_update(&monitor, sample);
    }
    struct canvas canvas = canvas_new(12, 4);
    struct pen pen = canvas_pen(&canvas, 0, 4);
    view_graphs(&pen, &monitor.model, &monitor.model.total, 4);
    capture(canvas);
    expect_text("  300┤     ▒\n     │     ▓\n    0┤     █\n");
}

Test(view, the_cursor_is_in_sight_at_every_height)
{
    observe_many(200, 200);
    for (int tab = 0; tab < 2; tab++) {
        type_keys(&monitor, L"G");
        for (int height = 60; height >= 1; height--) {
            draw(80, height);
            expect_text(">!n199");
        }
        type_keys(&monitor, L"\t");
    }
}

Test(view, the_sorted_column_is_shown_however_low_its_rank)
{
    observe_many(3, 0);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        type_keys(&monitor, L">");
        draw(30, 24);
        expect_text(table_columns[monitor.sort_column].title);
    }
}

Test(view, the_help_has_every_binding)
{
    observe_many(1, 0);
    type_keys(&monitor, L"?");
    draw(200, 60);
    for (size_t i = 0; i < binding_count; i++)
        expect_text(bindings[i].help);
}

Test(view, a_long_name_keeps_both_ends_and_is_whole_in_a_snapshot)
{
    const char *name = "reports.quarterly.売上売上売上売上売上売上売上売上売上売上.by_city";
    struct sample sample = sample_at(0);
    add_namespace(&sample, name, 1, 1);
    monitor_update(&monitor, sample);
    draw(80, 24);
    expect_text("reports.");
    expect_text("…");
    expect_text(".by_city");
    capture(view_snapshot(&monitor));
    expect_text(name);
}

static void make_random_text(char *text, size_t size)
{
    static const char *const pieces[] = {"a",    "word ",     "  ",       "売",
                                         "😀",   "e\xcc\x81", "\xcc\x81", "\x1b[2J",
                                         "\n",   "\xff",      "\xc2\x9b", "\xe2\x80\x8f",
                                         "%s%n", "\\",        "\t",       "\xf3\xa0\x87\xb0"};
    size_t used = 0, wanted = (size_t)lrand48() % (size - 8);
    for (text[0] = 0; used < wanted;)
        used += snprintf(text + used, size - used, "%s",
                         pieces[(size_t)lrand48() % (sizeof pieces / sizeof *pieces)]);
}

static uint64_t random_count(void)
{
    return ((uint64_t)mrand48() << 32 ^ (uint64_t)lrand48()) >> lrand48() % 64;
}

static void observe_at_random(double seconds)
{
    struct sample sample = sample_at(seconds);
    char name[80], message[400];
    add_namespace(&sample, "steady", random_count(), random_count());
    for (long i = lrand48() % 12; i > 0; i--) {
        make_random_text(name, sizeof name);
        make_random_text(message, sizeof message);
        add_namespace(&sample, name, random_count(), random_count());
        if (lrand48() % 2)
            add_finding(&sample, name, message);
        if (lrand48() % 2)
            add_flight(&sample, name, (double)random_count());
        sample_add_miss(&sample, &(sekali_miss_info){name, message, (double)i, (double)i - 5, 0});
        if (monitor.opened)
            sample_add_field(&monitor.fields, &(sekali_field_info){name, random_count(), i % 5});
    }
    sample.size_bytes = random_count();
    sample.max_size_bytes = random_count();
    monitor_update(&monitor, sample);
}

static void press_at_random(void)
{
    const struct binding *binding = &bindings[(size_t)lrand48() % binding_count];
    input_press(&monitor, binding->keys[0]);
    input_click(&monitor, (int)(lrand48() % 60), (int)(lrand48() % 30));
}

Test(view, no_name_key_or_size_puts_a_control_character_or_a_torn_line_on_the_screen)
{
    srand48(1);
    for (int step = 0; step < 2000; step++) {
        if (step == 1500) {
            setlocale(LC_CTYPE, "C");
            monitor.filter[0] = 0;
        }
        if (step % 4 == 0)
            observe_at_random(step);
        if (step % 100 == 0)
            capture(view_snapshot(&monitor));
        press_at_random();
        draw(1 + (int)(lrand48() % (step % 2 ? 20 : 220)), 1 + (int)(lrand48() % 50));
    }
}
