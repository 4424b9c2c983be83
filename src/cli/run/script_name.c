/* A namespace is stored and shown, and other arguments may be secret. So a word is taken for the
 * script only if all that comes before it is known to be an option with no value. */
#include "script_name.h"

#include <stdbool.h>
#include <string.h>

static const struct {
    char name[sizeof "Rscript"];
    char flags[sizeof "bBEIOPqsSu"];
} interpreters[] = {
    {"python", "bBEIOPqsSu"},
    {"pypy", "bBEIOPqsSu"},
    {"sh", "euvx"},
    {"bash", "euvx"},
    {"dash", "euvx"},
    {"zsh", "euvx"},
    {"perl", "Tw"},
    {"ruby", "w"},
    {"php", "fnq"},
    {"node", ""},
    {"lua", ""},
    {"Rscript", ""},
    {"julia", ""},
};

/* NULL unless it is an interpreter, with or without a version in its name. */
static const char *flags_of(const char *program)
{
    size_t size = strcspn(program, "0123456789");
    for (size_t i = 0; i < sizeof interpreters / sizeof *interpreters; i++)
        if (!strncmp(program, interpreters[i].name, size) && !interpreters[i].name[size])
            return interpreters[i].flags;
    return NULL;
}

const char *script_name(char *const *words, char buffer[SCRIPT_NAME_SIZE])
{
    const char *program = basename(*words++), *flags = flags_of(program);
    if (!flags)
        return program;
    while (*words && (*words)[0] == '-' && (*words)[1] && !(*words)[1 + strspn(*words + 1, flags)])
        words++;
    bool is_module = *words && !strncmp(program, "py", 2) && !strcmp(*words, "-m");
    const char *script = words[is_module], *separator = is_module ? " -m " : " ";
    if (!script || script[0] == '-' || !*(script = basename(script)) ||
        strlen(program) + strlen(separator) + strlen(script) >= SCRIPT_NAME_SIZE)
        return program;
    stpcpy(stpcpy(stpcpy(buffer, program), separator), script);
    return buffer;
}
