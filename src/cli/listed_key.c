#include "listed_key.h"

#include <string.h>

#include "message.h"

enum { SHORTEST_KEY_DIGITS = 12 };

typedef struct search {
    const char *hex;
    bool is_found;
    sekali_entry_info entry;
} search;

char *format_digest(const unsigned char *digest, char text[DIGEST_TEXT_SIZE])
{
    static const char hex[] = "0123456789abcdef";
    for (size_t i = 0; i < SEKALI_DIGEST_SIZE; i++) {
        text[2 * i] = hex[digest[i] >> 4];
        text[2 * i + 1] = hex[digest[i] & 0xf];
    }
    text[DIGEST_TEXT_SIZE - 1] = '\0';
    return text;
}

void check_listed_key(const subcommand *command, const char *hex)
{
    size_t digits = strspn(hex, "0123456789abcdefABCDEF");
    if (hex[digits] || digits < SHORTEST_KEY_DIGITS || digits >= DIGEST_TEXT_SIZE)
        usage_error(command, "--key: '%s' is not %d to %d hexadecimal digits, as 'sekali ls' shows",
                    hex, SHORTEST_KEY_DIGITS, DIGEST_TEXT_SIZE - 1);
}

/* A listing can show one entry twice. */
static int consider(void *context, const sekali_entry_info *entry)
{
    search *state = context;
    char text[DIGEST_TEXT_SIZE];
    if (strncasecmp(format_digest(entry->digest, text), state->hex, strlen(state->hex)) != 0)
        return 0;
    if (state->is_found && memcmp(entry->digest, state->entry.digest, SEKALI_DIGEST_SIZE) != 0) {
        say("several keys start with %s; ls shows them whole with --json", state->hex);
        return 1;
    }
    state->is_found = true;
    state->entry = *entry;
    return 0;
}

sekali_result remove_listed_key(sekali *cache, const char *name_space, const char *hex)
{
    search state = {.hex = hex};
    sekali_result result = sekali_list_entries(cache, name_space, consider, &state);
    if (result != SEKALI_OK && result != SEKALI_NO_STORE)
        return result;
    if (!state.is_found && sekali_has_upstream()) {
        say("this host lists no key %s, so it cannot be removed from the upstream; use a host that "
            "lists it, or give the key's fields",
            hex);
        return SEKALI_INTERRUPTED;
    }
    /* With no match this removes nothing, and tells of another user's store as any removal does. */
    return sekali_remove_listed(cache, &state.entry);
}
