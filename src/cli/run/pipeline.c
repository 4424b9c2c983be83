/* Follows pipes from process to process through /proc. */
#include "pipeline.h"

#include <sys/stat.h>
#include <unistd.h>

#include "processes.h"
#include "sekali.h"

/* The inodes of a process's pipes, or 0. */
typedef struct stage {
    ino_t input, output;
} stage;

static ino_t pipe_of(pid_t process, int descriptor)
{
    struct stat file;
    return process_stat_descriptor(process, descriptor, &file) && S_ISFIFO(file.st_mode)
               ? file.st_ino
               : 0;
}

static stage stage_of(pid_t process)
{
    return (stage){pipe_of(process, STDIN_FILENO), pipe_of(process, STDOUT_FILENO)};
}

static bool add_filter(void *filters, int process)
{
    stage filter = stage_of(process);
    if (filter.input && filter.output)
        sekali_value_append(filters, &filter, sizeof filter);
    return false;
}

/* Uses up the filters that it passes, so that a ring of pipes ends. */
static bool leads(ino_t from, ino_t to, stage *filters, size_t count)
{
    if (from == to)
        return true;
    for (size_t i = 0; i < count; i++) {
        if (filters[i].input != from)
            continue;
        filters[i].input = 0;
        if (leads(filters[i].output, to, filters, count))
            return true;
    }
    return false;
}

static bool feeds(stage producer, stage consumer)
{
    if (!producer.output || !consumer.input)
        return false;
    sekali_value filters = SEKALI_VALUE_INIT;
    process_any_number("/proc", add_filter, &filters);
    bool found = leads(producer.output, consumer.input, filters.data, filters.size / sizeof(stage));
    sekali_value_free(&filters);
    return found;
}

bool shares_pipeline_with(pid_t other)
{
    stage ours = stage_of(getpid()), theirs = stage_of(other);
    return feeds(ours, theirs) || feeds(theirs, ours);
}
