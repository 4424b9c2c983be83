#include "found.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "environment.h"
#include "mentions.h"
#include "outputs.h"

sekali_inputs *found_start(const run_settings *settings)
{
    sekali_inputs *inputs = sekali_inputs_new(NULL);
    for (size_t i = 0; i < settings->ignored.count; i++)
        sekali_inputs_ignore(inputs, settings->ignored.items[i]);
    if (settings->outputs.count)
        sekali_inputs_ignore(inputs, RESTORING_PREFIX "????????????????");
    for (size_t i = 0; i < settings->outputs.count; i++)
        sekali_inputs_restored(inputs, settings->outputs.items[i]);
    return inputs;
}

/* Programs build absolute paths from the working directory, and those move with it. But if the
 * directory is also written out somewhere, a path may have come from there, and stay. */
static void anchor(sekali_inputs *inputs, const run_settings *settings)
{
    char directory[PATH_MAX];
    if (!settings->any_cwd || !getcwd(directory, sizeof directory))
        return;
    bool is_mentioned = mentions_directory(inputs, settings->common.operands, directory);
    for (char *const *variable = environ; *variable; variable++)
        is_mentioned |= strstr(*variable, directory) && environment_counts(settings, *variable);
    sekali_inputs_anchor(inputs, is_mentioned ? SEKALI_ANCHOR_BOTH : SEKALI_ANCHOR_MOVES);
}

typedef struct dated_paths {
    sekali_value examined; /* a run of paths, each with its NUL */
    void *written_in;      /* a search tree of directories */
} dated_paths;

static int compare_paths(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* Nonzero if memory runs out. */
static int sort_by_use(void *context, const sekali_input_info *input)
{
    dated_paths *paths = context;
    const char *path = input->name;
    if (!strcmp(input->kind, "output")) {
        char *parent = strndup(path, MAX((size_t)(strrchr(path, '/') - path), 1));
        char **kept = parent ? tsearch(parent, &paths->written_in, compare_paths) : NULL;
        if (!kept || *kept != parent)
            free(parent);
        return !kept; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
    }
    return input->access & SEKALI_PATH_STAT && !is_installed_path(path) &&
           sekali_value_append(&paths->examined, path, strlen(path) + 1) != SEKALI_OK;
}

/* A directory in which the command writes gets its time from the command. */
static void count_times(sekali_inputs *inputs)
{
    dated_paths paths = {SEKALI_VALUE_INIT, NULL};
    if (sekali_inputs_list(inputs, sort_by_use, &paths) != SEKALI_OK)
        sekali_inputs_reject(inputs, sekali_describe(SEKALI_NO_MEMORY));
    const char *all = paths.examined.data;
    for (size_t at = 0; at < paths.examined.size; at += strlen(all + at) + 1)
        if (!tfind(all + at, &paths.written_in, compare_paths))
            sekali_inputs_path(inputs, SEKALI_PATH_TIMES | SEKALI_PATH_NOFOLLOW, NULL, all + at);
    sekali_value_free(&paths.examined);
    tdestroy(paths.written_in, free);
}

static bool holds_host_name(const sekali_value *result)
{
    struct utsname host;
    return result->size && uname(&host) == 0 &&
           memmem(result->data, result->size, host.nodename, strlen(host.nodename));
}

void found_finish(sekali_inputs *inputs, const run_settings *settings, const sekali_value *result)
{
    unsigned mentioned = mentions_find(inputs, settings->common.operands);
    /* Shells and interpreters ask for all of these at their start. If that counted, no result would
     * serve another host. */
    if (!sekali_has_upstream())
        mentioned |= SEKALI_PROCESS_ALL;
    else if (holds_host_name(result))
        mentioned |= SEKALI_PROCESS_HOST;
    sekali_inputs_process(inputs, mentioned & SEKALI_PROCESS_ALL);
    if (mentioned & MENTIONS_TIMES)
        count_times(inputs);
    if (mentioned & MENTIONS_MACHINE)
        sekali_inputs_outside(inputs, "asks for free space or load");
    anchor(inputs, settings);
}

static const char *remedy(sekali_result status)
{
    switch (status) {
    case SEKALI_NEEDS_TTL:
        return "; say how long the result is good for with --ttl";
    case SEKALI_EDITS_INPUT:
        return "; no option makes that safe, so have it write a new file";
    case SEKALI_APPENDS:
        return "; if that is only a log, which a hit may skip, name it with --ignore";
    case SEKALI_INPUTS_UNKNOWN:
    case SEKALI_INPUT_TOO_LARGE:
        return "; to cache it, " USE_DECLARED_ONLY;
    default:
        return "";
    }
}

void found_explain(const sekali_inputs *inputs, reason *why)
{
    because(why, "%s%s", sekali_inputs_status_text(inputs), remedy(sekali_inputs_status(inputs)));
}
