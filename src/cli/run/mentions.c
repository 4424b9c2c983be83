#include "mentions.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "io.h"
#include "paths.h"

enum { SEARCHED_BYTES = 1 << 20 }; /* a script or its settings, as opposed to data */

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* docs/run.md gives examples of these. */
static const struct topic {
    unsigned bit;
    const char *const *programs, *const *words;
} topics[] = {
    {SEKALI_PROCESS_USER, LIST("id", "whoami"), LIST("getuid", "geteuid", "UID", "Uid")},
    {SEKALI_PROCESS_GROUPS, LIST("id", "groups"),
     LIST("getgid", "getegid", "getgroups", "GROUPS", "GID")},
    {SEKALI_PROCESS_LIMITS, LIST("prlimit", "getconf"), LIST("ulimit", "rlimit", "RLIMIT")},
    {SEKALI_PROCESS_HOST, LIST("hostname", "uname", "arch", "hostid"),
     LIST("hostname", "Hostname", "HOSTNAME", "$HOST", "uname", "getfqdn", "platform.")},
    {SEKALI_PROCESS_PROCESSORS, LIST("nproc", "getconf", "lscpu"),
     LIST("cpu_count", "getaffinity", "os.cpus", "NumCPU")},
    {MENTIONS_TIMES, LIST(NULL),
     LIST("mtime", "ModTime", "ST_MTIME", " -nt ", " -ot ", "-newer", "-mmin", "-printf", "nlink",
          "-links", "-M ")},
    {MENTIONS_MACHINE, LIST(NULL), LIST("disk_usage(", "statvfs(", "disk_free_space(", "loadavg(")},
};

enum { TOPIC_COUNT = sizeof topics / sizeof *topics };

static bool is_listed(const char *const *list, const char *text)
{
    while (*list && strcmp(*list, text) != 0)
        list++;
    return *list;
}

static bool has_word(const char *text, size_t size, const char *word)
{
    const char *end = text + size;
    /* "unlink" is not about the number of links. */
    for (const char *at = text; (at = memmem(at, (size_t)(end - at), word, strlen(word))); at++)
        if (at == text || at[-1] != 'u')
            return true;
    return false;
}

static unsigned topics_in(const char *text, size_t size)
{
    unsigned found = 0;
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        for (const char *const *word = topics[i].words; *word; word++)
            found |= has_word(text, size, *word) ? topics[i].bit : 0;
    return found;
}

/* Gives the start of a regular file, until the next call. */
static const char *head_of(const char *path, size_t *size)
{
    static char content[SEARCHED_BYTES];
    struct stat status;
    int file = lstat(path, &status) == 0 && S_ISREG(status.st_mode)
                   ? open(path, O_RDONLY | O_CLOEXEC)
                   : -1;
    ssize_t got = file < 0 ? 0 : read_some(file, content, sizeof content);
    close_descriptor(&file);
    *size = got < 0 ? 0 : (size_t)got;
    return content;
}

bool is_installed_path(const char *path)
{
    for (const char *const *root = LIST("/usr", "/lib", "/lib64", "/bin", "/sbin", "/etc"); *root;
         root++)
        if (path_is_within(path, *root))
            return true;
    return strstr(path, "/lib/python") || strstr(path, "/node_modules/");
}

typedef struct search {
    char *const *words;
    unsigned found;
} search;

static bool is_program(const search *state, const char *path)
{
    const char *name = basename(path), *suffix = strrchr(name, '.');
    if (!strcmp(name, "sekali"))
        return false; /* a nested run, whose own words are not the command's */
    if (suffix)
        return is_listed(LIST(".py", ".sh", ".bash", ".zsh", ".js", ".mjs", ".cjs", ".ts", ".php",
                              ".pl", ".pm", ".rb", ".lua", ".R", ".jl", ".awk", ".mk", ".out"),
                         suffix);
    for (char *const *word = state->words; *word; word++)
        if (strstr(*word, name))
            return true;
    return is_listed(LIST("Makefile", "makefile", "GNUmakefile"), name) || access(path, X_OK) == 0;
}

static int search_input(void *context, const sekali_input_info *input)
{
    search *state = context;
    size_t size;
    if (!(input->access & SEKALI_PATH_READ))
        return 0;
    for (size_t i = 0; i < TOPIC_COUNT; i++)
        state->found |= is_listed(topics[i].programs, basename(input->name)) ? topics[i].bit : 0;
    if (!is_installed_path(input->name) && is_program(state, input->name)) {
        const char *text = head_of(input->name, &size);
        state->found |= topics_in(text, size);
    }
    return 0;
}

unsigned mentions_find(sekali_inputs *inputs, char *const *words)
{
    search state = {words, 0};
    for (; *words; words++)
        state.found |= topics_in(*words, strlen(*words));
    sekali_inputs_list(inputs, search_input, &state);
    return state.found;
}

static int holds_directory(void *directory, const sekali_input_info *input)
{
    size_t size;
    if (!(input->access & SEKALI_PATH_READ) || !path_is_within(input->name, directory))
        return false;
    const char *text = head_of(input->name, &size);
    return memmem(text, size, directory, strlen(directory)) != NULL;
}

bool mentions_directory(sekali_inputs *inputs, char *const *words, const char *directory)
{
    for (; *words; words++)
        if (strstr(*words, directory))
            return true;
    return sekali_inputs_list(inputs, holds_directory, (void *)directory) != SEKALI_OK;
}
