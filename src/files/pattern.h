/* Glob patterns, matched one directory level at a time. Touches no file. */
#ifndef SEKALI_KEY_PATTERN_H
#define SEKALI_KEY_PATTERN_H

#include "key/layout.h"

enum { PATTERN_MAX_PARTS = 62, PATTERN_MAX_ALTERNATIVES = 1024 };

/* A pattern without braces: a literal root, then a part for each level below it. */
struct pattern {
    const char *root;
    const char *parts[PATTERN_MAX_PARTS];
    unsigned part_count;
};

/* Bit N is set where part N may match the next name. Zero: nothing further down can match. */
typedef uint64_t pattern_state;
#define PATTERN_MATCHED (UINT64_C(1) << 63)

/* Appends the patterns that the braces of `text` stand for, each NUL-terminated. */
bool pattern_expand_braces(const char *text, struct buffer *alternatives, struct key_error *error);

/* Cuts `text` up in place, and points into it. */
bool pattern_parse(struct pattern *pattern, char *text, struct key_error *error);

/* The state at the root, and that of a name in a directory. Either may be PATTERN_MATCHED. */
pattern_state pattern_start(const struct pattern *pattern);
pattern_state pattern_step(const struct pattern *pattern, pattern_state state, const char *name);

#endif
