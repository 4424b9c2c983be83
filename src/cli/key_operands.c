#include "key_operands.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "allocate.h"

static int64_t parse_integer(const subcommand *command, const char *field, const char *digits)
{
    char *end;
    errno = 0;
    long long number = strtoll(digits, &end, 10);
    if (end == digits || *end || isspace((unsigned char)*digits))
        usage_error(command, "'%s': ':=' needs a whole number; for text, use '='", field);
    if (errno == ERANGE)
        usage_error(command, "'%s': the number does not fit in 64 bits; for text, use '='", field);
    return number;
}

/* Cuts `field` short at the end of its name. */
static void add_field(const subcommand *command, sekali_key *key, char *field)
{
    char *equals = strchr(field, '=');
    if (!equals)
        usage_error(command, "'%s' is not a field; write NAME=VALUE or NAME:=INTEGER%s", field,
                    !strcmp(command->name, "put") || !strcmp(command->name, "add")
                        ? ", and give the value on standard input"
                        : "");
    bool is_integer = equals > field && equals[-1] == ':';
    char *name_end = equals - is_integer;
    if (name_end == field)
        usage_error(command, "the field '%s' has no name", field);
    int64_t number = is_integer ? parse_integer(command, field, equals + 1) : 0;
    *name_end = '\0';
    if (is_integer)
        sekali_key_int(key, field, number);
    else
        sekali_key_str(key, field, equals + 1);
}

sekali_key *parse_key(const subcommand *command, const arguments *given)
{
    if (!given->operand_count)
        usage_error(command, "%s needs a key: a word, or one or more NAME=VALUE", command->name);
    sekali_key *key = allocated(sekali_key_new(given->name_space ? given->name_space : "default"));
    bool is_plain = given->operand_count == 1 && !strchr(given->operands[0], '=');
    if (is_plain)
        sekali_key_str(key, "key", given->operands[0]);
    for (char **field = given->operands; *field && !is_plain; field++)
        add_field(command, key, *field);
    unsigned char digest[SEKALI_DIGEST_SIZE];
    if (sekali_key_digest(key, digest) != SEKALI_OK)
        usage_error(command, "%s", sekali_key_status_text(key));
    return key;
}
