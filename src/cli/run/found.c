#include "found.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "environment.h"
#include "io.h"
#include "outputs.h"

enum { SEARCHED_FILE_BYTES = 1 << 20 }; /* a script or its settings, as opposed to data */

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

static int file_mentions(void *directory, const sekali_input_info *input)
{
    static char content[SEARCHED_FILE_BYTES];
    struct stat status;
    if (!(input->access & SEKALI_PATH_READ) || !path_is_within(input->name, directory) ||
        lstat(input->name, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int file = open(input->name, O_RDONLY | O_CLOEXEC);
    ssize_t size = read_some(file, content, sizeof content);
    close(file);
    return size > 0 && memmem(content, (size_t)size, directory, strlen(directory));
}

/* Programs build absolute paths from the working directory, and those move with it. But if the
 * directory is also written out somewhere, a path may have come from there, and stay. */
void found_anchor(sekali_inputs *inputs, const run_settings *settings)
{
    char directory[PATH_MAX];
    if (!settings->any_cwd || !getcwd(directory, sizeof directory))
        return;
    bool is_mentioned = sekali_inputs_list(inputs, file_mentions, directory) != SEKALI_OK;
    for (char *const *word = settings->common.operands; *word; word++)
        is_mentioned |= strstr(*word, directory) != NULL;
    for (char *const *variable = environ; *variable; variable++)
        is_mentioned |= strstr(*variable, directory) && environment_counts(settings, *variable);
    sekali_inputs_anchor(inputs, is_mentioned ? SEKALI_ANCHOR_BOTH : SEKALI_ANCHOR_MOVES);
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
        return "; to cache it, declare all its inputs and use --declared-only";
    default:
        return "";
    }
}

void found_explain(const sekali_inputs *inputs, reason *why)
{
    because(why, "%s%s", sekali_inputs_status_text(inputs), remedy(sekali_inputs_status(inputs)));
}
