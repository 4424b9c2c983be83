/* A descriptor that the command inherits was opened before we could see it, so its use is unknown.
 */
#include "descriptors.h"

#include <fcntl.h>
#include <unistd.h>

#include "paths.h"
#include "processes.h"

typedef struct finder {
    observer *self;
    char *const *words;
    bool has_listed;
} finder;

static bool add_inherited(void *context, int descriptor)
{
    finder *find = context;
    find->has_listed = true;
    inherited_file found = {.descriptor = descriptor};
    if (descriptor <= STDERR_FILENO || fcntl(descriptor, F_GETFD) != 0 ||
        fstat(descriptor, &found.file) != 0)
        return false;
    for (char *const *word = find->words; *word; word++)
        found.is_keyed |= descriptor_named_by(*word) == descriptor;
    if (sekali_value_append(&find->self->inherited, &found, sizeof found) != SEKALI_OK)
        observer_reject(find->self, "%s", sekali_describe(SEKALI_NO_MEMORY));
    return false;
}

void observer_find_inherited(observer *self, char *const *words)
{
    finder find = {self, words, false};
    process_any_number("/proc/self/fd", add_inherited, &find);
    if (!find.has_listed)
        observer_reject(self, "the descriptors that it inherits cannot be listed");
}

void observer_check_descriptor(observer *self, int descriptor)
{
    const inherited_file *files = self->inherited.data;
    struct stat file;
    for (size_t i = 0; i < self->inherited.size / sizeof *files; i++) {
        if (files[i].descriptor != descriptor || files[i].is_keyed)
            continue;
        if (observer_allowed(self, process_stat_descriptor(caller(self), descriptor, &file)) &&
            same_inode(&file, &files[i].file))
            observer_reject(self, "it used descriptor %d, which it inherited", descriptor);
    }
}

void observe_descriptor_call(observer *self, const call *row)
{
    int command = row->flags == NO_ARGUMENT ? F_DUPFD : (int)argument(self, row->flags);
    if (command == F_DUPFD || command == F_DUPFD_CLOEXEC)
        observer_check_descriptor(self, (int)argument(self, row->directory));
}
