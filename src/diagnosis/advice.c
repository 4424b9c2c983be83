/* Equal results so far cannot prove that an input never matters, so each advice begins with the
 * check that the user must make. The names of a command's fields are those that
 * src/cli/run/command_key.c gives. */
#include "diagnosis/advice.h"

#include "diagnosis/wording.h"

#include <fnmatch.h>
#include <string.h>

#define DIGITS "0123456789"
#define SHELL_WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_./+:@" DIGITS "-"

/* Unlike sekali_format_word(), it leaves UTF-8 as it is, since the name is part of a sentence. */
static void append_shell_word(char advice[SEKALI_TEXT_SIZE], const char *word)
{
    const char *quote = word[strspn(word, SHELL_WORD)] ? "'" : "";
    wording_append(advice, "%s", quote);
    for (; *word; word++)
        wording_append(advice, "%s%c", *word == '\'' ? "'\\'" : "", *word);
    wording_append(advice, "%s", quote);
}

/* A placeholder, a name that was cut short ("~") and one that would be taken for a pattern are not
 * put in a command. */
static void append_option(char advice[SEKALI_TEXT_SIZE], const char *option, const char *name)
{
    if (strpbrk(name, "*?[\\~") || name[0] == '(') {
        wording_append(advice, "name it with %s", option);
        return;
    }
    wording_append(advice, "add %s%c", option, name[0] == '-' ? '=' : ' ');
    append_shell_word(advice, name);
}

/* Such a variable chooses which programs and libraries run. If it were ignored, a hit would check
 * the files that an earlier value had led to. */
static bool chooses_code(const char *name)
{
    return fnmatch("$*PATH", name, 0) == 0 || fnmatch("$LD_*", name, 0) == 0;
}

static void append_for_command(char advice[SEKALI_TEXT_SIZE], const char *name, bool is_found)
{
    if (is_found)
        append_option(advice, "--ignore", name);
    else if (chooses_code(name))
        wording_append(advice, "keep %s the same", name);
    else if (name[0] == '$')
        append_option(advice, "--ignore-env", name + 1);
    else if (!strcmp(name, "cwd"))
        wording_append(advice, "add --any-cwd");
    else if (!strncmp(name, "arg", 3) && name[3] && !name[3 + strspn(name + 3, DIGITS)])
        wording_append(advice, "keep argument %s the same", name + 3);
    else if (!strncmp(name, "stdin", strlen("stdin")))
        wording_append(advice, "give the command </dev/null");
    else
        wording_append(advice, "drop the option that declares %s", name);
}

static const char *step_for_library(const struct diagnosis_finding *finding, bool is_found)
{
    if (!is_found)
        return finding->field_count > 1 ? "leave them out of the key" : "leave it out of the key";
    return finding->fields[0][0] == '$' ? "stop reading it in the computation"
                                        : "ignore that file (ignore_files in Python)";
}

void advise_leaving_out(struct diagnosis_finding *finding, bool is_command, bool is_found)
{
    char list[WORDING_LIST_SIZE];
    wording_list(list, finding->fields, finding->field_count);
    wording_append(finding->advice, "Check that %s can never change the result. Only then, ", list);
    if (!is_command || finding->field_count > DIAGNOSIS_REASON_NAMES) {
        wording_append(finding->advice, "%s.", step_for_library(finding, is_found));
        return;
    }
    for (size_t i = 0; i < finding->field_count; i++) {
        append_for_command(finding->advice, finding->fields[i], is_found);
        wording_append(finding->advice, i + 1 < finding->field_count ? " and " : ".");
    }
}
