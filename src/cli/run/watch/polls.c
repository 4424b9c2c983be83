/* A command can learn about its standard input without reading it, as `read -t 0` and
 * `[ -p /dev/stdin ]` do. stdin_watch.c sees only reads. */
#include "polls.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "paths.h"
#include "processes.h"

enum {
    LOW_DESCRIPTORS = 16, /* a copy of standard input is one of these */
    EXAMINED_EVENTS = 64  /* of a long list */
};

static bool is_stdin(observer *self, int descriptor)
{
    struct stat file;
    return descriptor >= 0 && descriptor < LOW_DESCRIPTORS &&
           process_stat_descriptor(caller(self), descriptor, &file) &&
           same_inode(&file, &self->input);
}

static bool is_polled(observer *self)
{
    struct pollfd events[EXAMINED_EVENTS];
    size_t count = MIN((unsigned)argument(self, 1), EXAMINED_EVENTS);
    if (!observer_read(self, argument(self, 0), events, count * sizeof *events))
        return false;
    /* Rust's runtime asks for no event, to learn whether the descriptor is open. */
    for (size_t i = 0; i < count; i++)
        if (events[i].events && is_stdin(self, events[i].fd))
            return true;
    return false;
}

static bool is_selected(observer *self)
{
    unsigned long readers;
    if (!argument(self, 1) || !observer_read(self, argument(self, 1), &readers, sizeof readers))
        return false;
    for (int i = 0; i < MIN((int)argument(self, 0), LOW_DESCRIPTORS); i++)
        if (readers >> i & 1 && is_stdin(self, i))
            return true;
    return false;
}

void observe_poll(observer *self, const call *row)
{
    if (!self->input_can_wait || self->has_examined_input)
        return;
    if (row->kind == CALL_POLL)
        self->has_examined_input = is_polled(self);
    else if (row->kind == CALL_SELECT)
        self->has_examined_input = is_selected(self);
    else
        self->has_examined_input = is_stdin(self, (int)argument(self, row->directory));
}

void observe_stat_of_stdin(observer *self, const char *path)
{
    if (!strcmp(path, "/dev/stdin") || descriptor_named_by(path) == STDIN_FILENO)
        self->has_examined_input |= is_stdin(self, STDIN_FILENO);
}
