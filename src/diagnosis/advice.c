/* The names of a command's fields are those that src/cli/run/command_key.c gives. */
#include "diagnosis/advice.h"

#include "diagnosis/wording.h"

#include <string.h>

#define DIGITS "0123456789"
#define SHELL_WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_./+:@" DIGITS "-"

/* A name that was cut short, or that would be taken for a pattern, is not put in a command. */
static void append_option(char advice[SEKALI_TEXT_SIZE], const char *option, const char *name)
{
    bool is_unsafe = strpbrk(name, "'*?[\\~") || name[0] == '-' || name[0] == '(';
    const char *quote = name[strspn(name, SHELL_WORD)] ? "'" : "";
    if (is_unsafe)
        wording_append(advice, "name it with %s", option);
    else
        wording_append(advice, "add %s %s%s%s", option, quote, name, quote);
}

static void append_remedy(char advice[SEKALI_TEXT_SIZE], const char *name, bool is_found)
{
    if (name[0] == '$')
        append_option(advice, "--ignore-env", name + 1);
    else if (is_found)
        append_option(advice, "--ignore", name);
    else if (!strcmp(name, "cwd"))
        wording_append(advice, "add --any-cwd");
    else if (!strncmp(name, "arg", 3) && name[3] && !name[3 + strspn(name + 3, DIGITS)])
        wording_append(advice, "keep argument %s the same", name + 3);
    else if (!strncmp(name, "stdin", strlen("stdin")))
        wording_append(advice, "give it </dev/null");
    else
        wording_append(advice, "drop the option that declares %s", name);
}

void advise_leaving_out(struct diagnosis_finding *finding, bool is_command, bool is_found)
{
    char list[WORDING_LIST_SIZE];
    wording_list(list, finding->fields, finding->field_count);
    if (!is_command || finding->field_count > DIAGNOSIS_REASON_NAMES) {
        wording_append(finding->advice,
                       "Leave %s out of the %s, if the result never depends on %s.", list,
                       is_found ? "inputs" : "key", finding->field_count > 1 ? "them" : "it");
        return;
    }
    wording_append(finding->advice, "If the result never depends on %s, ", list);
    for (size_t i = 0; i < finding->field_count; i++) {
        append_remedy(finding->advice, finding->fields[i], is_found);
        wording_append(finding->advice, i + 1 < finding->field_count ? " and " : ".");
    }
}
