/* The shell's glob syntax. A pattern that misses an input gives stale results without a sound, and
 * one that matches too much only gives a miss; so doubt is settled by matching, or by an error. */
#include "files/pattern.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char any_depth[] = "**";

/* The next "," or "}" that belongs to the braces that `at` is in; NULL if they never close. */
static const char *end_of_choice(const char *at)
{
    for (unsigned depth = 0; *at; at++) {
        if (*at == '\\' && at[1])
            at++;
        else if (*at == '{')
            depth++;
        else if (depth == 0 && (*at == ',' || *at == '}'))
            return at;
        else if (*at == '}')
            depth--;
    }
    return NULL;
}

/* Finds the first braces that are not plain text, as "{}" and "{a}" are. */
static const char *find_braces(const char *at, const char **close)
{
    for (; *at; at++) {
        if (*at == '\\' && at[1]) {
            at++;
        } else if (*at == '{') {
            const char *first = end_of_choice(at + 1);
            for (*close = first; *close && **close == ',';)
                *close = end_of_choice(*close + 1);
            if (*close && (*first == ',' || memmem(at, (size_t)(first - at), "..", 2)))
                return at;
        }
    }
    return NULL;
}

static bool expand(const char *text, struct buffer *out, unsigned *room, struct key_error *error)
{
    const char *close, *open = find_braces(text, &close);
    if (!open) {
        if ((*room)-- == 0)
            return key_fail(error, SEKALI_INVALID, "a pattern has more than %d alternatives",
                            PATTERN_MAX_ALTERNATIVES);
        return buffer_append(out, text, strlen(text) + 1) || key_fail_memory(error);
    }
    if (end_of_choice(open + 1) == close)
        return key_fail(error, SEKALI_INVALID, "a pattern cannot have a range such as %.*s",
                        (int)(close + 1 - open), open);
    bool expanded = true;
    for (const char *choice = open + 1; expanded && choice <= close;) {
        const char *end = end_of_choice(choice);
        char *chosen;
        if (asprintf(&chosen, "%.*s%.*s%s", (int)(open - text), text, (int)(end - choice), choice,
                     close + 1) < 0)
            return key_fail_memory(error);
        expanded = expand(chosen, out, room, error);
        free(chosen);
        choice = end + 1;
    }
    return expanded;
}

bool pattern_expand_braces(const char *text, struct buffer *alternatives, struct key_error *error)
{
    unsigned room = PATTERN_MAX_ALTERNATIVES;
    if (strlen(text) >= PATH_MAX)
        return key_fail(error, SEKALI_INVALID, "a pattern is longer than %d bytes", PATH_MAX - 1);
    return expand(text, alternatives, &room, error);
}

static bool add_part(struct pattern *pattern, const char *part, struct key_error *error)
{
    unsigned count = pattern->part_count;
    if (part == any_depth && count > 0 && pattern->parts[count - 1] == any_depth)
        return true;
    if (count == PATTERN_MAX_PARTS)
        return key_fail(error, SEKALI_INVALID, "a pattern has more than %d levels of wildcards",
                        PATTERN_MAX_PARTS);
    pattern->parts[pattern->part_count++] = part;
    return true;
}

bool pattern_parse(struct pattern *pattern, char *text, struct key_error *error)
{
    pattern->root = text;
    pattern->part_count = 0;
    char *wildcard = strpbrk(text, "*?[\\");
    if (!wildcard)
        return true;
    char *slash = memrchr(text, '/', (size_t)(wildcard - text));
    char *rest = slash ? slash + 1 : text;
    if (slash && slash > text)
        *slash = '\0';
    else
        pattern->root = slash ? "/" : "";

    for (const char *part; (part = strsep(&rest, "/"));) {
        if (strcmp(part, "..") == 0)
            return key_fail(error, SEKALI_INVALID, "a pattern cannot have \"..\" after a wildcard");
        /* "**.c" is taken to mean any ".c" file at any depth. */
        if (strncmp(part, any_depth, 2) == 0 && !add_part(pattern, any_depth, error))
            return false;
        if (*part && strcmp(part, ".") != 0 && strcmp(part, any_depth) != 0 &&
            !add_part(pattern, part, error))
            return false;
    }
    /* A matched directory brings its whole tree, so a final "**" need not go down. */
    if (pattern->parts[pattern->part_count - 1] == any_depth)
        pattern->parts[pattern->part_count - 1] = "*";
    return true;
}

/* Cuts each UTF-8 character to its first byte. False if that changes nothing. */
static bool narrow(const char *text, char out[NAME_MAX + 1])
{
    size_t size = 0;
    bool cut = false;
    for (; *text && size < NAME_MAX; text++) {
        if ((*text & 0xc0) == 0x80)
            cut = true;
        else
            out[size++] = *text;
    }
    out[size] = '\0';
    return cut;
}

static bool part_matches(const char *part, const char *name)
{
    if (fnmatch(part, name, FNM_PERIOD) == 0 || strcmp(part, name) == 0)
        return true;
    /* In the C locale "?" and "[...]" take one byte, yet "caf?" is meant to match an accent. */
    char narrow_part[NAME_MAX + 1], narrow_name[NAME_MAX + 1];
    if (!strpbrk(part, "?[") || !narrow(name, narrow_name))
        return false;
    narrow(part, narrow_part);
    return fnmatch(narrow_part, narrow_name, FNM_PERIOD) == 0;
}

static pattern_state state_before(const struct pattern *pattern, unsigned part)
{
    if (part == pattern->part_count)
        return PATTERN_MATCHED;
    return (pattern->parts[part] == any_depth ? UINT64_C(3) : UINT64_C(1)) << part;
}

pattern_state pattern_start(const struct pattern *pattern)
{
    return state_before(pattern, 0);
}

pattern_state pattern_step(const struct pattern *pattern, pattern_state state, const char *name)
{
    pattern_state next = 0;
    for (; state; state &= state - 1) {
        unsigned part = (unsigned)__builtin_ctzll(state);
        if (pattern->parts[part] == any_depth)
            next |= name[0] == '.' ? 0 : state_before(pattern, part);
        else if (part_matches(pattern->parts[part], name))
            next |= state_before(pattern, part + 1);
    }
    return next & PATTERN_MATCHED ? PATTERN_MATCHED : next;
}
