/* The pool of field names. A name lies, with its NUL, at one of a few places that its id picks.
 *
 * There is no index to keep right: the id is the text's hash, so a reader knows a torn or
 * overwritten name when it sees one, and namespaces write theirs again from time to time. */
#include "diagnosis/names.h"

#include <stdio.h>
#include <string.h>

#include <xxhash.h>

enum {
    WORD_BYTES = sizeof(uint64_t),
    LONGEST_WORDS = DIAGNOSIS_NAME_SIZE / WORD_BYTES,
    PLACES = 12,
    SUFFIX_SIZE = sizeof "~12345678",
};

union name {
    char text[DIAGNOSIS_NAME_SIZE];
    uint64_t words[LONGEST_WORDS];
};

static uint32_t hash_text(const char *text, size_t size)
{
    const uint32_t hash = (uint32_t)XXH3_64bits(text, size);
    return hash ? hash : 1;
}

void names_shorten(const char *name, size_t size, char text[DIAGNOSIS_NAME_SIZE])
{
    if (size < DIAGNOSIS_NAME_SIZE) {
        memcpy(text, name, size);
        text[size] = '\0';
        return;
    }
    size_t kept = DIAGNOSIS_NAME_SIZE - SUFFIX_SIZE;
    while (kept > 0 && (name[kept] & 0xc0) == 0x80) /* inside a UTF-8 character */
        kept--;
    memcpy(text, name, kept);
    (void)snprintf(text + kept, SUFFIX_SIZE, "~%08x", hash_text(name, size));
}

static uint32_t long_name_id(const char *name, size_t size)
{
    char text[DIAGNOSIS_NAME_SIZE];
    names_shorten(name, size, text);
    return hash_text(text, strlen(text));
}

uint32_t names_id(const char *name, size_t size)
{
    return size < DIAGNOSIS_NAME_SIZE ? hash_text(name, size) : long_name_id(name, size);
}

static _Atomic uint64_t *place_of(struct block *block, uint32_t id, unsigned attempt)
{
    return &block->names[mix(id, attempt) % (NAME_WORDS - LONGEST_WORDS)];
}

/* Whether the place holds `words`, or is free if that is NULL. */
static bool holds(_Atomic uint64_t *place, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (LOAD(place[i]) != (words ? words[i] : 0))
            return false;
    return true;
}

void names_keep(struct block *block, const char *name, size_t size, bool insist)
{
    union name kept = {{0}};
    names_shorten(name, size, kept.text);
    const size_t length = strlen(kept.text);
    const size_t count = length / WORD_BYTES + 1;
    const uint32_t id = hash_text(kept.text, length);
    /* A last word of zeroes would look free. */
    if (length % WORD_BYTES == 0)
        kept.text[length + 1] = 1;

    _Atomic uint64_t *target = NULL;
    for (unsigned attempt = 0; attempt < PLACES && !target; attempt++) {
        _Atomic uint64_t *place = place_of(block, id, attempt);
        if (holds(place, kept.words, count))
            return;
        if (holds(place, NULL, count))
            target = place;
    }
    /* Choosing by the present occupant keeps two names from fighting over one place for ever. */
    if (!target && insist)
        target = place_of(block, id, mix(LOAD(*place_of(block, id, 0)), id) % PLACES);
    for (size_t i = 0; target && i < count; i++)
        STORE(target[i], kept.words[i]);
}

bool names_read(struct block *block, uint32_t id, char text[DIAGNOSIS_NAME_SIZE])
{
    for (unsigned attempt = 0; attempt < PLACES; attempt++) {
        _Atomic uint64_t *place = place_of(block, id, attempt);
        union name found;
        for (size_t i = 0; i < LONGEST_WORDS; i++)
            found.words[i] = LOAD(place[i]);
        const size_t length = strnlen(found.text, DIAGNOSIS_NAME_SIZE - 1);
        if (hash_text(found.text, length) == id) {
            names_shorten(found.text, length, text);
            return true;
        }
    }
    (void)snprintf(text, DIAGNOSIS_NAME_SIZE, "(field %08x)", id);
    return false;
}
