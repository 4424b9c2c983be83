/* Scores candidates by edit distance, ignoring letter case. A swap of neighbours is one edit. */
#include "spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_WORD = 64, LETTERS_PER_EDIT = 3, SHORTEST_PREFIX = 2 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    unsigned char edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            if (!i || !j) {
                edits[i][j] = i + j;
                continue;
            }
            int least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            least = MIN(least, edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = least;
        }
    }
    return edits[a_size][b_size];
}

void spelling_consider(spelling *guess, const char *candidate)
{
    size_t size = strlen(candidate);
    if (size > LONGEST_WORD || guess->typed_size > LONGEST_WORD)
        return;
    size_t distance = edit_distance(guess->typed, guess->typed_size, candidate, size);
    size_t shared = MIN(size, guess->typed_size);
    bool is_prefix = shared >= SHORTEST_PREFIX && !strncasecmp(guess->typed, candidate, shared);
    bool is_close = is_prefix || distance * LETTERS_PER_EDIT <= MAX(size, guess->typed_size);
    /* Of two that are as near, the one that the word begins wins. */
    distance = 2 * distance + !is_prefix;
    if (is_close && (!guess->best || distance < guess->best_distance)) {
        guess->best = candidate;
        guess->best_distance = distance;
    }
}
