#include "edits.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "paths.h"

static const uint32_t events_of[EDIT_KINDS] = {
    [EDIT_WRITE] = IN_CLOSE_WRITE,
    [EDIT_ATTRIBUTES] = IN_ATTRIB,
    [EDIT_MOVE_IN] = IN_MOVED_TO,
    [EDIT_REMOVE] = IN_DELETE | IN_MOVED_FROM,
};

/* The kernel merges an event with an equal one just before it. IN_OPEN keeps two writes apart. */
enum { ALL_EVENTS = IN_OPEN | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE | IN_DELETE };

typedef struct written_name {
    int directory; /* its watch descriptor, which follows it through renames; or minus an errno */
    const char *name; /* the end of `path` */
    unsigned expected[EDIT_KINDS];
    bool is_output, is_disturbed;
    char path[];
} written_name;

static int compare_names(const void *one, const void *other)
{
    const written_name *left = one, *right = other;
    if (left->directory != right->directory)
        return left->directory < right->directory ? -1 : 1;
    return strcmp(left->name, right->name);
}

static written_name *find(const edit_watch *self, int directory, const char *name)
{
    written_name **found =
        tfind(&(written_name){.directory = directory, .name = name}, &self->names, compare_names);
    return found ? *found : NULL;
}

static void see_event(edit_watch *self, const struct inotify_event *event)
{
    bool is_of_file = event->len && !(event->mask & IN_ISDIR);
    written_name *written = is_of_file ? find(self, event->wd, event->name) : NULL;
    if (event->mask & IN_Q_OVERFLOW)
        self->error = ENOBUFS;
    for (int kind = 0; written && kind < EDIT_KINDS; kind++) {
        if (!(event->mask & events_of[kind]))
            continue;
        if (written->expected[kind])
            written->expected[kind]--;
        else
            written->is_disturbed |= written->is_output;
    }
}

void edits_read(edit_watch *self)
{
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size;
    while (self->notifier >= 0 && (size = read(self->notifier, events, sizeof events)) > 0)
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const void *)at;
            see_event(self, event);
            at += sizeof *event + event->len;
        }
}

static int watch_directory(edit_watch *self, const char *path)
{
    if (self->notifier < 0 && (self->notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0)
        return -errno;
    int directory = inotify_add_watch(self->notifier, path, ALL_EVENTS);
    return directory < 0 ? -errno : directory;
}

/* NULL if the directory is missing, so that the call will fail, or if memory runs out. */
static written_name *find_or_add(edit_watch *self, const char *path)
{
    char parent[PATH_MAX], resolved[PATH_MAX];
    const char *name = basename(path);
    *(char *)mempcpy(parent, path, (size_t)(name - path)) = '\0';
    if (!realpath(parent, resolved))
        return NULL;
    edits_read(self); /* what has happened so far is not this call's doing */
    int directory = watch_directory(self, resolved);
    written_name *written = find(self, directory, name);
    if (written || !path_append(resolved, name))
        return written;
    written = calloc(1, sizeof *written + strlen(resolved) + 1);
    if (written) {
        written->directory = directory;
        written->name = basename(memcpy(written->path, resolved, strlen(resolved)));
        if (tsearch(written, &self->names, compare_names))
            return written; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
    }
    free(written);
    self->error = ENOMEM;
    return NULL;
}

void edits_expect(edit_watch *self, const char *path, edit_kind kind, bool in_place)
{
    written_name *written = find_or_add(self, path);
    if (!written)
        return;
    written->expected[kind]++;
    written->is_output |= !in_place;
}

void edits_expect_rename(edit_watch *self, const char *from, const char *to)
{
    written_name *source = find_or_add(self, from), *target = find_or_add(self, to);
    if (!source || !target)
        return;
    source->expected[EDIT_REMOVE]++;
    target->expected[EDIT_MOVE_IN]++;
    target->expected[EDIT_WRITE] += source->expected[EDIT_WRITE];
    source->is_output = target->is_output = true;
}

void edits_accept(edit_watch *self, const char *path)
{
    written_name *written = self->names ? find_or_add(self, path) : NULL;
    if (written)
        written->is_disturbed = false;
}

/* ---- The end ---- */

/* twalk() passes no context on. */
static void *doubtful; /* a search tree by path */

static int compare_paths(const void *one, const void *other)
{
    return strcmp(one, other);
}

static void collect_doubtful(const void *node, VISIT order, int depth)
{
    const written_name *written = *(written_name *const *)node;
    (void)depth;
    if ((order == postorder || order == leaf) && written->is_output &&
        (written->is_disturbed || written->directory < 0))
        tsearch(written->path, &doubtful, compare_paths);
}

static int blame_output(void *why, const sekali_input_info *input)
{
    const char *const *found =
        strcmp(input->kind, "output") ? NULL : tfind(input->name, &doubtful, compare_paths);
    if (!found)
        return 0;
    const written_name *written = (const void *)(*found - offsetof(written_name, path));
    if (written->directory < 0)
        because(why, "%s cannot be watched for edits by others: %s", input->name,
                strerror(-written->directory));
    else
        because(why, "another program changed %s while it ran", input->name);
    return 1;
}

static void leave(void *nothing)
{
    (void)nothing;
}

static void *close_notifier(void *notifier)
{
    close((int)(intptr_t)notifier);
    return NULL;
}

/* Closing it sleeps for some 10 ms in the kernel, in which the result can be stored. */
static void close_in_background(int notifier)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, close_notifier, (void *)(intptr_t)notifier) == 0)
        pthread_detach(thread);
    else
        close(notifier);
}

void edits_finish(edit_watch *self, sekali_inputs *inputs, reason *why)
{
    edits_read(self);
    if (self->notifier >= 0)
        close_in_background(self->notifier);
    if (self->error)
        because(why, "its outputs cannot be watched for edits by others: %s",
                strerror(self->error));
    twalk(self->names, collect_doubtful);
    /* The list leaves out what is ignored. */
    if (doubtful)
        sekali_inputs_list(inputs, blame_output, why);
    tdestroy(doubtful, leave);
    tdestroy(self->names, free);
    doubtful = self->names = NULL;
}
