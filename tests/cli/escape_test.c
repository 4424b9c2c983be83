/* Escaping: examples, and properties of random bytes checked against the C library's decoder. */
#include <criterion/criterion.h>
#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "escape.h"

enum { ROUNDS = 20000, MOST_PIECES = 8, TEXT_BYTES = 64 };

Test(escape, examples)
{
    static const struct {
        escape_keep keep;
        const char *text, *expected;
    } cases[] = {
        {KEEP_PRINTABLE, "App\\Model \"é\" 日本 😀", "App\\Model \"é\" 日本 😀"},
        {KEEP_PRINTABLE, "a\033[2J\n\177", "a\\x1b[2J\\x0a\\x7f"},
        {KEEP_PRINTABLE, "\xc2\x9b", "\\xc2\\x9b"},
        // NOLINTNEXTLINE(misc-misleading-bidirectional): that is what it tests
        {KEEP_PRINTABLE, "\xe2\x80\xae", "\\xe2\\x80\\xae"},
        {KEEP_LINES, "a\n\r", "a\n\\x0d"},
        {KEEP_ASCII, "é", "\\xc3\\xa9"},
        {KEEP_UNICODE, "\033\xff\\xff", "\033\\xff\\x5cxff"},
        {KEEP_UNICODE, "\xc0\xaf", "\\xc0\\xaf"},
        {KEEP_UNICODE, "\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {KEEP_UNICODE, "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char out[TEXT_BYTES];
        escape_text(cases[i].text, cases[i].keep, out, sizeof out);
        cr_expect_str_eq(out, cases[i].expected, "case %zu", i);
    }
}

Test(escape, cuts_between_characters)
{
    char out[4];
    cr_expect_str_eq(escape_text("éé", KEEP_PRINTABLE, out, sizeof out), "é");
    cr_expect_str_eq(escape_text("a\n", KEEP_PRINTABLE, out, sizeof out), "a");
}

static void random_text(unsigned *seed, char *text)
{
    static const char *const pieces[] = {"\\", "\\x", "x", "5c", "f", "é", "😀", "\xe2\x80", "\n"};
    const int piece_count = sizeof pieces / sizeof *pieces;
    for (int left = rand_r(seed) % MOST_PIECES; left > 0; left--) {
        if (rand_r(seed) % 2)
            text = stpcpy(text, pieces[rand_r(seed) % piece_count]);
        else
            *text++ = (char)(1 + rand_r(seed) % 255);
    }
    *text = '\0';
}

static void unescape(const char *in, char *out)
{
    while (*in) {
        if (in[0] == '\\' && in[1] == 'x' && isxdigit(in[2]) && isxdigit(in[3])) {
            *out++ = (char)strtol((char[]){in[2], in[3], '\0'}, NULL, 16);
            in += 4;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

static bool is_safe(const char *text, escape_keep keep)
{
    wchar_t wide[ESCAPED_SIZE(TEXT_BYTES)];
    size_t count = mbstowcs(wide, text, sizeof wide / sizeof *wide);
    if (count == (size_t)-1)
        return false;
    for (size_t i = 0; i < count && keep != KEEP_UNICODE; i++)
        if (iswcntrl(wide[i]) && !(keep == KEEP_LINES && wide[i] == '\n'))
            return false;
    return keep != KEEP_ASCII || count == strlen(text);
}

Test(escape, is_safe_and_reversible)
{
    cr_assert_not_null(setlocale(LC_CTYPE, "C.UTF-8"));
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        char text[TEXT_BYTES], out[ESCAPED_SIZE(TEXT_BYTES)], back[sizeof out];
        escape_keep keep = round % (KEEP_UNICODE + 1);
        random_text(&seed, text);
        unescape(escape_text(text, keep, out, sizeof out), back);
        if (strcmp(back, text) != 0 || !is_safe(out, keep))
            cr_assert_fail("round %d gave %s", round, out);
    }
}
